"""A real FTP server, pyftpdlib. `ftp_program.py` says what its ports are."""

from pathlib import Path

import pytest

from tests.servers.base import INSTALLED, free_port, need
from tests.servers.files.base import DiskServer
from tests.support.certificates import write_certificates


class Ftp(DiskServer):
    python = INSTALLED / "ftp/bin/python"
    plugin = "FtpFile"

    def __init__(self):
        need(self.python.exists(), "pyftpdlib", "make servers")
        super().__init__()
        self.tls_port, self.old_port = free_port(), free_port()

    def install(self):
        (self.folder / "files").mkdir()
        self.authority, _ = write_certificates(self.folder)

    def command(self):
        ports = map(str, (self.tls_port, self.old_port, self.port))
        return [self.python, "-I", Path(__file__).with_name("ftp_program.py"), self.password, *ports]

    def options(self):
        return {"host": self.host, "port": self.port, "user": "tester", "password": self.password}


@pytest.fixture(scope="session")
def ftp():
    with Ftp().running() as server:
        yield server
