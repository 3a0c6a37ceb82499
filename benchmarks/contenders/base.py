"""What a contender is."""

import os
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from benchmarks.support.ground import Ground
from benchmarks.support.measure import Usage, measure
from benchmarks.support.routes import Route
from tests.servers.base import INSTALLED

_ENV = {"TZ": "UTC", "AWS_EC2_METADATA_DISABLED": "true", "DO_NOT_TRACK": "1"}


class Contender(ABC):
    title: str
    env: Mapping[str, str] = MappingProxyType({})
    slow_on: tuple[str, ...] = ()
    """The paths on which it gets a tenth of the rows."""

    def obstacle(self, route: Route) -> str | None:
        """Why it has no way to take this path."""
        return None

    @abstractmethod
    def command(self, route: Route, ground: Ground) -> list[object]:
        """Writes the files that the command needs, in `ground.work`."""

    def run(self, route: Route, ground: Ground, timeout: float | None = None) -> Usage:
        """On a new target. Call `ground.fault` next."""
        ground.reset(route)
        command = self.command(route, ground)
        os.sync()  # or it would wait for what was written before it
        env = {**_ENV, "HOME": str(ground.work), **self.env}
        before = ground.server_cpu_seconds(route)
        usage = measure(command, env=env, cwd=ground.work, timeout=timeout)
        return replace(usage, server_cpu_seconds=ground.server_cpu_seconds(route) - before)


class Peer(Contender):
    """Another tool, in an environment of its own. It runs only where there is no network but loopback."""

    requirements: tuple[str, ...] = ()

    @property
    def home(self) -> Path:
        return INSTALLED.resolve() / "peers" / self.title.lower().replace(" ", "-")

    @property
    def is_installed(self) -> bool:
        return (self.home / "installed").exists()

    def install(self) -> None:
        shutil.rmtree(self.home, ignore_errors=True)
        self.home.mkdir(parents=True)
        self.fetch()
        (self.home / "installed").touch()

    def fetch(self) -> None:
        subprocess.run([sys.executable, "-m", "venv", self.home], check=True)
        subprocess.run([self.home / "bin/pip", "install", "--quiet", *self.requirements], check=True)
