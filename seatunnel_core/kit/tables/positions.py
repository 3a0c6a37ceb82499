"""What a source implements so that each of its tables has a position of its own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence

from seatunnel_core.api import ConfigError, Json, SourceSplit, TableId


class TablePositions(ABC):
    """An incremental source whose tables can be added, removed and read again one at a time.

    `state` and `splits` are a stored position, and tables go by their ids as text. A table that has no
    position is read from its beginning. Every method is called after `prepare`.
    """

    @abstractmethod
    def positioned_tables(self, state: Json, splits: Sequence[SourceSplit]) -> Collection[str]:
        """The tables that go on from where an earlier epoch has left them."""

    @abstractmethod
    def forget_tables(
        self, state: Json, splits: Sequence[SourceSplit], tables: Collection[str]
    ) -> tuple[Json, list[SourceSplit]]:
        """The position as it would be had these tables never been read."""

    @abstractmethod
    def reads_whole_in_one_epoch(self, *, has_position: bool) -> bool:
        """Whether the next epoch has every row of a table with no position, however early it is ended.

        A table mode then removes the rows that the epoch lacks. `has_position` is about the source.
        """

    def keeps_position(self, table: TableId) -> bool:
        """Whether the table gets a position. If not, it is read whole on every run."""
        return True

    def has_cursor(self, table: TableId) -> bool:
        """Whether a changed row comes again as an insert, so that only a key can tell what it replaces."""
        return False

    def find_outdated(self, state: Json) -> Mapping[str, str]:
        """The tables whose rows may have changed behind their positions, each with the cause."""
        return {}

    def set_cursor(self, state: Json, table: TableId, value: str) -> Json:
        """The state with this table to be read again from a value on. Raises ConfigError for a wrong one."""
        raise ConfigError(f"table {table} has no cursor. Load it again with --full-refresh --table.")
