"""What the source needs of a queue's client: runs of messages that can be read again from a position."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from seatunnel_connectors.queues.options import TableOptions
from seatunnel_core.api import Json

TableT = TypeVar("TableT", bound=TableOptions)

PATIENCE_SECONDS = 30
"""How long a broker may stay silent."""
START_AGAIN = "To start again from the start mode, run `seatunnel state reset`."


@dataclass(frozen=True)
class Page:
    """The messages of one fetch, which may be none."""

    values: Sequence[bytes]
    position: Json
    """Where the next fetch starts."""
    is_caught_up: bool
    """Whether nothing more is waiting before the end."""
    where: Callable[[int], str] = str
    """Puts the place of a message, given by its index, in words."""


class Partition(ABC):
    """One ordered run of messages, as one table reads it. Its positions are plain data."""

    @abstractmethod
    def first(self) -> Json:
        """The position of the oldest message."""

    @abstractmethod
    def start(self) -> Json:
        """Where a job with no position starts, by the table's options."""

    @abstractmethod
    def end(self) -> Json:
        """Where a bounded read that begins now stops. It is never None."""

    @abstractmethod
    def count_after(self, position: Json) -> int:
        """How much waits after a position. Raises if messages after it are gone. It changes nothing."""

    def hold(self, position: Json) -> None:
        """Make whatever keeps the messages from this position on. Only a run calls it, before it reads."""

    @abstractmethod
    def fetch(self, position: Json, end: Json, limit: int) -> Page:
        """Up to `limit` messages, within a moment. Each call goes on from the last one's position."""

    @abstractmethod
    def release(self, position: Json) -> None:
        """Let go of the messages before a committed position. A later call makes up for a lost one."""


class Broker(ABC, Generic[TableT]):
    """One user's connections to a queue's servers, which are opened when they are first needed."""

    @abstractmethod
    def find_partitions(self, table: TableT) -> Sequence[str]:
        """The names of the partitions that a table reads. Raises ConfigError for a missing topic or queue."""

    @abstractmethod
    def partition(self, name: str, table: TableT) -> Partition:
        """One of those. Making it opens no connection."""

    @abstractmethod
    def close(self) -> None:
        """Close the connections."""
