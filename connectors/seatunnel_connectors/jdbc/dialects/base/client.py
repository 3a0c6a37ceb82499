"""The part of a dialect that knows where its database is, and opens connections to it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, Self, TypeAlias

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.options import ConnectionOptions
from seatunnel_core.api import Dataset, JobContext, Reach, TableId

Purpose: TypeAlias = Literal["read", "describe", "follow", "inspect", "stage", "rehearse", "commit", "probe"]
"""What a connection is for, which decides its settings.

The source's `read` and `describe` only read. `follow` streams the log. The sink looks with `inspect`, writes
its stages with `stage`, runs a load before the decision with `rehearse` and after it with `commit`. With
`probe` a watchdog asks about another connection.
"""
EVERY_TABLE = "*"
"""Stands for the tables that a pattern will match."""


class Client(ABC):
    """Understands the URL, and connects. Nothing but `connect` may reach the database."""

    reach: ClassVar[Reach] = Reach.ANY_HOST
    """How far apart the subtasks that share the database may run."""

    def __init__(self, options: ConnectionOptions, job: JobContext) -> None:
        self.options = options
        self.job = job

    @property
    @abstractmethod
    def url(self) -> str:
        """A URL with no secret in it, that names the same database from any folder."""

    def check_url(self) -> None:
        """Raise ConfigError if the URL is malformed, and warn of what it asks for in vain."""
        _ = self.url

    def copy_access(self, other: Self) -> None:
        """Take the credentials and parameters of another client, since a stored `url` has none."""

    @abstractmethod
    def dataset(self, table: TableId) -> Dataset:
        """The dataset that stands for a table. For EVERY_TABLE, it is the schema or the database."""

    @abstractmethod
    def connect(self, purpose: Purpose) -> Connection:
        """Open a new connection. For `read` and `describe`, its `begin` starts a read-only snapshot."""
