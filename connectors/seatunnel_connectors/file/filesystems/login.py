"""What SFTP and FTP share: an account on a host, and a rename that may refuse to replace a file."""

from __future__ import annotations

import posixpath
from abc import abstractmethod
from pathlib import PurePath, PurePosixPath
from urllib.parse import quote

from pydantic import SecretStr

from seatunnel_connectors.file.filesystems.base import Stamp
from seatunnel_connectors.file.filesystems.pool import ConnectionT
from seatunnel_connectors.file.filesystems.remote import RequestDeniedError, required
from seatunnel_connectors.file.filesystems.tree import TreeFileSystem
from seatunnel_core.api import ConfigError, JobContext, Options, option


class LoginOptions(Options):
    """A host, and an account on it."""

    host: str | None = option(None, pattern=r"^[\w.:%-]+$", doc="Required. The server's name or address.")
    port: int = option(ge=1, le=65535, doc="Its port.")
    user: str | None = option(None, min_length=1, doc="Required. The account.")
    password: SecretStr | None = option(None, doc="Its password.")
    timeout_seconds: float = option(60, gt=0, doc="How long the server may be silent.")


class LoginFileSystem(TreeFileSystem[ConnectionT]):
    """A server with folders on which a user logs in."""

    clock_step = 1

    def __init__(self, options: LoginOptions, job: JobContext) -> None:
        super().__init__(options, job)
        self._host, self._user = required(options.host, "host"), required(options.user, "user")
        self._password = options.password.get_secret_value() if options.password else None
        host = f"[{self._host}]" if ":" in self._host else self._host
        # Each account may see a tree of its own, so the user is a part of a dataset's identity.
        self.address = f"{self.technology}://{quote(self._user, safe='')}@{host.lower()}:{options.port}"
        self.key = (self._host, self._user)

    @abstractmethod
    def _rename(self, old: PurePath, new: PurePath, *, replace: bool) -> None: ...

    def _normal(self, text: str) -> PurePath:
        """A relative path starts at the folder in which the user arrives."""
        if text.startswith("/"):
            return super()._normal(text)
        return PurePosixPath(posixpath.normpath(f"{text}/".removeprefix("~/").lstrip("/")))

    def _denied(self, error: object, options: str) -> ConfigError:
        return ConfigError(f"{self.address} refused the login ({error}). Correct {options}.", option="user")

    def publish(self, staged: PurePath, stamp: Stamp, target: PurePath, *, replace: bool) -> None:
        try:
            self._rename(staged, target, replace=replace)
        except RequestDeniedError:
            if not (replace and self.is_taken(target) and self.is_taken(staged)):
                raise
            # After a crash between these two, the file is still staged and its name is free.
            self.remove(target)
            self._rename(staged, target, replace=False)

    def remove(self, path: PurePath) -> None:
        try:
            self._remove_file(path)
        except RequestDeniedError:
            if self.is_taken(path):
                raise

    @abstractmethod
    def _remove_file(self, path: PurePath) -> None: ...
