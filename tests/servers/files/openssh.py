"""A real OpenSSH server that serves only SFTP, to the user who runs the tests, by a key with a passphrase."""

import getpass
import os
import shutil
from importlib.util import find_spec

import pytest

from tests.servers.base import INSTALLED, need
from tests.servers.files.base import DiskServer

_PATH = os.pathsep.join([str(INSTALLED / "openssh/bin"), "/usr/sbin", os.environ["PATH"]])
# So that the files' rights bind root as they do any other user.
_UNDER_RIGHTS = ("setpriv", "--bounding-set=-dac_override,-dac_read_search") if os.geteuid() == 0 else ()


class OpenSsh(DiskServer):
    program = shutil.which("sshd", path=_PATH)
    plugin = "SftpFile"

    def __init__(self, *, refusing=""):
        """`refusing` names requests of the protocol, as a lesser server would lack them."""
        need(self.program, "OpenSSH's server", "make servers")
        need(find_spec("paramiko"), "paramiko", "make setup")
        super().__init__()
        self.refusing = refusing and f"-P {refusing}"

    def install(self):
        (self.folder / "files").mkdir()
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        for name, phrase in (("host", ""), ("locked", self.password)):
            self.run(
                shutil.which("ssh-keygen", path=_PATH),
                "-q",
                "-t",
                "ed25519",
                "-a",
                "1",
                "-N",
                phrase,
                "-f",
                name,
            )
        self.host_key = (self.folder / "host.pub").read_text()
        (self.folder / "known_hosts").write_text(f"[{self.host}]:{self.port} {self.host_key}")

    def command(self):
        settings = {
            "ListenAddress": f"{self.host}:{self.port}",
            "AuthorizedKeysFile": f"{self.folder}/locked.pub",
            "Subsystem": "sftp internal-sftp",
            "ForceCommand": f"internal-sftp -d {self.folder}/files {self.refusing}",
            "PidFile": "none",
            **dict.fromkeys(
                ("StrictModes", "UsePAM", "PasswordAuthentication", "KbdInteractiveAuthentication"), "no"
            ),
        }
        options = [f"-o{name}={value}" for name, value in settings.items()]
        return [
            *_UNDER_RIGHTS,
            self.program,
            "-D",
            "-e",
            "-f",
            "/dev/null",
            "-h",
            self.folder / "host",
            *options,
        ]

    def new_folder(self):
        """From the folder in which the user arrives."""
        return super().new_folder()[1:]

    def on_disk(self, path):
        return self.folder / "files" / path

    def options(self):
        key = {"keyfile": str(self.folder / "locked"), "keyfile_passphrase": self.password}
        known = {"known_hosts_path": str(self.folder / "known_hosts")}
        return {"host": self.host, "port": self.port, "user": getpass.getuser(), **key, **known}


@pytest.fixture(scope="session")
def openssh():
    with OpenSsh().running() as server:
        yield server
