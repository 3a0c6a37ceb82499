"""What `schema_save_mode` and `data_save_mode` mean, for every sink that has them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from seatunnel_core.api import ConfigError, DataSaveMode, Options, SchemaSaveMode, TableId, Transaction


@dataclass(frozen=True)
class SaveModes:
    """A sink's two save modes, as they apply to one epoch. Only a first load removes or refuses old rows."""

    schema: SchemaSaveMode
    data: DataSaveMode
    first_load: bool

    @classmethod
    def of(cls, options: Options, *, first_load: bool) -> Self:
        """The modes in these options. A sink that lacks one of the two options has its default."""
        schema = getattr(options, "schema_save_mode", SchemaSaveMode.CREATE_SCHEMA_WHEN_NOT_EXIST)
        if getattr(options, "table_mode", None):  # which decides by itself which rows go
            return cls(schema, DataSaveMode.APPEND_DATA, first_load=False)
        return cls(schema, getattr(options, "data_save_mode", DataSaveMode.APPEND_DATA), first_load)

    @classmethod
    def of_table(cls, options: Options, transaction: Transaction, table: TableId) -> Self:
        """The modes for one table, in a sink that keeps a mirror of a whole read by overwriting it."""
        modes = cls.of(options, first_load=transaction.starts(table))
        if getattr(options, "table_mode", None) and str(table) in transaction.whole:
            return cls(modes.schema, DataSaveMode.DROP_DATA, first_load=True)
        return modes

    @property
    def may_create(self) -> bool:
        """Whether the sink may create a target that is missing."""
        return self.schema in (SchemaSaveMode.CREATE_SCHEMA_WHEN_NOT_EXIST, SchemaSaveMode.RECREATE_SCHEMA)

    @property
    def recreates(self) -> bool:
        """Whether the commit puts a new target in the place of the old one."""
        return self.first_load and self.schema is SchemaSaveMode.RECREATE_SCHEMA

    @property
    def overwrites(self) -> bool:
        """Whether the commit takes the old rows away, by emptying the target or by recreating it."""
        return self.recreates or (self.first_load and self.data is DataSaveMode.DROP_DATA)

    def check_missing(self, target: str, *, appears_by_itself: bool = False) -> None:
        """Raise unless the load may go on though its target is missing. `target` reads like "table orders".

        IGNORE means that the sink neither looks nor creates. That is enough only for a target that
        `appears_by_itself` at the first write, as a folder or an index does.
        """
        if not (self.may_create or (appears_by_itself and self.schema is SchemaSaveMode.IGNORE)):
            message = f"there is no {target}. Create it, or change schema_save_mode."
            raise ConfigError(message, option="schema_save_mode")

    def check_existing(self, target: str, has_rows: Callable[[], bool]) -> None:
        """Raise if the target, which exists, must be empty and is not. `has_rows` is asked only then."""
        must_be_empty = self.first_load and self.data is DataSaveMode.ERROR_WHEN_DATA_EXISTS
        if must_be_empty and not self.recreates and has_rows():
            message = f"the {target} already holds data. Empty it, or change data_save_mode."
            raise ConfigError(message, option="data_save_mode")
