"""Looks at the sink's targets, for the check that they continue from the job's last commit."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache

from seatunnel_connectors.jdbc import sql_text
from seatunnel_connectors.jdbc.client import Connection, suppress_refusal
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.options import JdbcSinkOptions
from seatunnel_connectors.jdbc.sink import markers
from seatunnel_connectors.jdbc.sink.targets.target import has_rows, keys_of, locate_target
from seatunnel_core.api import Table, TableId, Transaction, about_table
from seatunnel_core.kit.continuity import Contents, Marker, TargetStatus

_MERGES = re.compile(r"(?i)\bon\s+(conflict|duplicate)\b|^\s*(replace|merge|update|insert\s+(or|ignore))\b")


def inspect(
    dialect: Dialect,
    connection: Connection,
    inputs: Sequence[tuple[Table, JdbcSinkOptions]],
    every_input: Collection[TableId],
    transaction: Transaction,
) -> dict[TableId, TargetStatus]:
    """The status of each input table's target: its markers, whether it has rows, and how it is written."""

    @cache
    def markers_in(table: TableId) -> list[Marker]:
        return markers.read(dialect, connection, table, transaction)

    targets = [locate_target(dialect, connection, table, options, every_input) for table, options in inputs]
    inputs_of = Counter(targets)
    statuses = {}
    for (table, options), target in zip(inputs, targets, strict=True):
        with about_table(table.id):
            marker_table = markers.table_for(dialect, target)
            former = markers.beside(target)  # before `staging_schema` was set. It may be another user's
            found = markers_in(marker_table)
            if former != marker_table:
                with suppress_refusal():
                    found = found + markers_in(former)
            if options.query:
                is_keyed = bool(_MERGES.search(sql_text.one_statement(dialect, options.query, "query")))
            else:
                has_key = keys_of(options, table) and (options.primary_keys or inputs_of[target] == 1)
                is_keyed = bool(has_key and (options.enable_upsert or options.table_mode))
            statuses[table.id] = TargetStatus(
                name=f"the table {target}" if target.name else dialect.client.url,
                contents=_contents(dialect, connection, target) if transaction.lineage else Contents.ROWS,
                markers=found,
                identity=dialect.catalog.identify(connection, target, marker_table)
                if transaction.lineage
                else None,
                is_keyed=is_keyed,
                applies_deletes=bool(options.table_mode) or not (options.query or options.primary_keys == []),
                shares_markers=True,
            )
    return statuses


def _contents(dialect: Dialect, connection: Connection, table: TableId) -> Contents:
    if not table.name:
        return Contents.ROWS
    with suppress_refusal():
        return Contents.ROWS if has_rows(dialect, connection, table) else Contents.EMPTY
    # A user who may only insert cannot tell whether it is empty.
    return Contents.ROWS if dialect.catalog.find_table(connection, table) else Contents.MISSING
