"""What a source may implement to help `seatunnel verify`. See docs/verify.md."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from seatunnel_core.api import Batch, Source, SourceSplit, TableId


class ServerTables(ABC):
    """A source whose server can sum up a table's rows, and pick some out. Methods are called after `prepare`.

    A range is a number for all the keys whose hashes fall together. Unlike a span of the keys' own order, it
    does not depend on a collation, and needs no index.
    """

    @abstractmethod
    def get_checksum_kind(self) -> str | None:
        """A name that it shares with the sources whose checksums mean the same. None if it has none."""

    @abstractmethod
    def sum_ranges(
        self, table: TableId, key: Sequence[str], columns: Sequence[str]
    ) -> Mapping[int, tuple[int, int]]:
        """For each range that has rows, their count and a checksum of these columns."""

    @abstractmethod
    def keep_ranges(self, table: TableId, key: Sequence[str], ranges: Collection[int]) -> None:
        """From now on, read only the table's rows in these ranges."""

    @abstractmethod
    def keep_numbers(self, table: TableId, column: str, numbers: Collection[int]) -> None:
        """From now on, read only the table's rows that have one of these numbers in an integer column."""


class FollowsLog(ABC):
    """A source of changes, whose log only a run may consume. Methods are called after `prepare`."""

    @abstractmethod
    def create_plain_source(self) -> Source[Any]:
        """A prepared source of the same tables' rows as they are now, which leaves the log alone."""

    @abstractmethod
    def find_log_end(self) -> int:
        """Where the log ends now."""

    @abstractmethod
    def has_reached(self, splits: Sequence[SourceSplit], offset: int) -> bool:
        """Whether a stored position is at or after an offset from `find_log_end`."""

    @abstractmethod
    def peek(self, splits: Sequence[SourceSplit], receive: Callable[[Batch], None]) -> bool:
        """Pass on the changes that wait after a stored position. Returns whether those were all."""
