"""The filesystems that tables' locations name."""

from __future__ import annotations

import threading
from pathlib import PurePath

from pydantic import ValidationError

from seatunnel_connectors.file.filesystems.base import FileSystem
from seatunnel_connectors.file.filesystems.urls import split_url, system_class
from seatunnel_connectors.hive.options import CONF, HiveOptions
from seatunnel_core.api import ConfigError, JobContext


class Stores:
    """Opens each filesystem once, with its credentials from Hadoop's settings."""

    def __init__(self, options: HiveOptions, job: JobContext) -> None:
        self._options, self._job = options, job
        self._settings = options.settings(job)
        self._systems: dict[str, FileSystem] = {}
        self._lock = threading.Lock()

    def qualified(self, location: str) -> str:
        """A location with its scheme."""
        if location.startswith("/"):
            location = self._settings.get("fs.defaultFS", "file:").rstrip("/") + location
        return location.rstrip("/")

    def at(self, location: str) -> tuple[FileSystem, PurePath]:
        """The filesystem of a location, and its path there."""
        name, named, path = split_url(self.qualified(location))
        with self._lock:
            if (key := f"{name} {named}") not in self._systems:
                self._systems[key] = self._open(name, named, location)
        return self._systems[key], self._systems[key].path(path)

    def _open(self, name: str, named: dict[str, str], location: str) -> FileSystem:
        kind, options, settings = system_class(name), self._options, self._settings
        # Each filesystem's options take what they know. Azure's settings end with the account's host.
        account = f".{named.get('account_name', '/')}."
        own = {key.partition(account)[0]: value for key, value in settings.items() if account in key}
        block = {**settings, **own, **named, "timeout_seconds": options.timeout_seconds}
        block |= {"remote_user": options.remote_user, "hdfs_properties": settings}
        block |= {"hadoop_gcs_properties": settings}
        try:
            return kind(kind.options_class.model_validate(block), self._job)
        except ValidationError as error:  # its text quotes the values
            problem = f"{'.'.join(map(str, error.errors()[0]['loc']))} is not valid."
        except ConfigError as error:
            problem = error.message
        raise ConfigError(f"for {location}, {CONF} is not right: {problem}", option=CONF)
