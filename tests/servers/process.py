"""A server as a child process, with its data in a temporary folder."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.servers.base import free_port
from tests.support.project import wait_until


class ServerProcess:
    host = "127.0.0.1"
    password = "s3cr3t-of-the-tests"

    def __init__(self):
        self.port = free_port()
        # Not pytest's folder, which another user cannot enter and whose name is too long for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="seatunnel-db-"))
        self.run_as = {}
        self.process = None
        self._numbers = itertools.count()

    def drop_root(self):
        if os.geteuid() == 0:
            shutil.chown(self.folder, "nobody")
            self.run_as = {"user": "nobody"}

    def run(self, *command):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self.run_as)
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self):
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, stdout=log, stderr=log, **self.run_as
            )
        wait_until(lambda: self.process.poll() is not None or self.is_ready(), 120)
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def crash(self):
        """Stops with no clean shutdown, so that the next start has to recover."""
        if self.process:
            self.process.send_signal(self.crash_signal)
            self.process.wait(60)

    def restart(self):
        self.crash()
        self.start()

    def create_database(self):
        """Returns the name of a new, empty database."""
        name = f"db{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        return name

    @contextmanager
    def running(self):
        try:
            self.install()
            self.start()
            yield self
        finally:
            self.crash()
            shutil.rmtree(self.folder, ignore_errors=True)
