"""Makes an existing table's columns follow those of its input, with no schema change to go by."""

from __future__ import annotations

from seatunnel_connectors.jdbc import widening
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn
from seatunnel_connectors.jdbc.sink.staged import Alteration
from seatunnel_connectors.jdbc.sink.targets import alterations
from seatunnel_connectors.jdbc.sink.targets.target import Target, cased, find_column, keys_of
from seatunnel_core.api import Column, ConfigError, Table, Transaction
from seatunnel_core.kit import TableMode
from seatunnel_core.kit.tables.modes import DELETED_AT, dropped_columns, retyped_columns


def follow_input(
    dialect: Dialect, connection: Connection, target: Target, table: Table, transaction: Transaction
) -> None:
    """Plan the target's `alterations`, and give them to its `shape`.

    Only a column that an earlier commit wrote can be dropped, so one that a user has added stays.
    """
    if not (target.modes.may_create and dialect.ddl.alters_columns):
        return

    def stored_as(name: str) -> StoredColumn | None:
        return find_column(target.shape.columns, cased(target.options, name), table.names)

    def alter(alteration: Alteration | None) -> None:
        if alteration:
            target.alterations.append(alteration)
            target.shape = alterations.altered(target.shape, alteration)

    retyped = retyped_columns(table, transaction)
    key = keys_of(target.options, table)
    for column in table.columns:
        stored = stored_as(column.name)
        if stored and _may_have_grown(dialect, target, column, stored, is_retyped=column.name in retyped):
            key_size = len(key) if column.name in key else 0
            wider = alterations.grown(
                dialect, connection, target, column, stored, key_size, to_any_family=column.name in retyped
            )
            alter(Alteration(stored.name, wider) if wider else None)
    # That one new file lacks a column says nothing of the rows that earlier files gave.
    is_gone_for_good = target.is_whole or any(column.native_type for column in table.columns)
    written = {stored_as(name) for name in table.names}
    lost = dropped_columns(table, target.mode, transaction) if target.mode else []
    if DELETED_AT in lost and target.mode is TableMode.mirror and not target.is_whole:
        raise ConfigError(
            f"{target.id} still has the rows that soft_delete kept. "
            f"Run with `--full-refresh --table {table.id}`.",
            option="table_mode",
        )
    for name in lost:
        if (stored := stored_as(name)) and stored not in written:
            alter(alterations.retire(dialect, connection, target, stored, keeps_values=not is_gone_for_good))


def _may_have_grown(
    dialect: Dialect, target: Target, column: Column, stored: StoredColumn, *, is_retyped: bool
) -> bool:
    """A file's type is often a guess, and so counts only once it changes. Labels follow in any mode."""
    if column.sink_type or column.native_type == (dialect.types.kind, stored.native):
        return False
    if stored.name in target.shape.computed:
        return False
    if target.mode:
        return bool(column.native_type or is_retyped)
    own = column.native_type[1] if column.native_type and dialect.types.is_own(column) else ""
    return widening.has_labels(own) and widening.has_labels(stored.native)
