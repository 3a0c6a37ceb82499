"""A table's target, and the checks that it fits the job."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Generic

from seatunnel_core.api import ConfigError, Table, TableId, Transaction
from seatunnel_core.api.plugin import OptionsT
from seatunnel_core.kit.messages import suggest
from seatunnel_core.kit.save_modes import SaveModes
from seatunnel_core.kit.table_sink.types import TypeMap


@dataclass(frozen=True)
class Target(Generic[OptionsT]):
    """Where one input table goes in one epoch, as the system and the save modes have it now."""

    id: TableId
    table: Table
    """The input, with only the columns that are written."""
    options: OptionsT
    """The sink's options, with `${table_name}` and the like filled in for this table."""
    key: tuple[str, ...]
    types: Mapping[str, str]
    """The native type of each column of `table`, in that order. Empty if the destination has no TypeMap."""
    exists: bool
    transaction: Transaction

    @property
    def modes(self) -> SaveModes:
        """The save modes, as they apply to this epoch."""
        return SaveModes.of_table(self.options, self.transaction, self.table.id)

    @property
    def creates(self) -> bool:
        """Whether the commit creates the target, because it is missing or is to be recreated."""
        # An input with no columns gives nothing to create it from, and can only empty it.
        return bool(self.table.columns) and (self.modes.recreates or not self.exists)


def types_to_create(type_map: TypeMap, table: Table, key: tuple[str, ...]) -> dict[str, str]:
    """The native types of a new target for this table. A type that the job has chosen comes first."""
    types = {}
    for column in table.columns:
        required = replace(column, nullable=False) if column.name in key else column
        types[column.name] = column.sink_type or type_map.to_native(required)
        if type_map.to_arrow(types[column.name]) is None:
            raise ConfigError(
                f"the column {column.name!r} cannot be written as {types[column.name]}. Use another type."
            )
    return types


def types_to_write(
    type_map: TypeMap, table: Table, target: TableId, found: Mapping[str, str]
) -> dict[str, str]:
    """The native types that this table's columns have in an existing target, whose columns are `found`."""
    for name in table.names:
        if name not in found:
            raise ConfigError(
                f"{target} has no column {name!r} that can be written.{suggest(name, found)} "
                "Add it, or leave it out of the job."
            )
        if type_map.to_arrow(found[name]) is None:
            raise ConfigError(
                f"the column {name!r} of {target} is a {found[name]}, which this sink cannot write. "
                "Give it another type, or write a text column and compute this one from it."
            )
    return {name: found[name] for name in table.names}
