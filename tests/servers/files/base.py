"""What the file servers share: each hands out empty folders, and reaches them without our connector."""

import signal
import socket
from pathlib import PurePosixPath

from tests.servers.process import ServerProcess


class FileServer(ServerProcess):
    crash_signal = signal.SIGKILL

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0

    def new_folder(self):
        """A path at which there is nothing yet."""
        return f"/t{next(self._numbers)}"


class DiskServer(FileServer):
    """It keeps plain files, so the disk is the independent client."""

    def on_disk(self, path):
        return self.folder / "files" / PurePosixPath(path).relative_to("/")

    def put(self, path, content):
        (file := self.on_disk(path)).parent.mkdir(parents=True, exist_ok=True)
        (hidden := file.with_name(".arriving")).write_bytes(content)
        hidden.rename(file)

    def delete(self, path):
        self.on_disk(path).unlink()

    def read(self, folder):
        """Every file under `folder`, hidden ones too, by its path from there."""
        root = self.on_disk(folder)
        return {str(file.relative_to(root)): file.read_bytes() for file in root.rglob("*") if file.is_file()}
