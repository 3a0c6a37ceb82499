"""Looks at the sink's targets, for the check that they continue from the job's last commit."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

from seatunnel_connectors.jdbc.client import Connection, suppress_refusal
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.options import JdbcSinkOptions
from seatunnel_connectors.jdbc.sink import markers
from seatunnel_connectors.jdbc.sink.target import keys_of, locate_target
from seatunnel_core.api import Table, TableId, Transaction, about_table
from seatunnel_core.kit.continuity import Contents, Marker, TargetStatus

_MERGES = re.compile(r"(?i)\bon\s+(conflict|duplicate)\b|^\s*(replace|merge|update|insert\s+(or|ignore))\b")


def inspect(
    dialect: Dialect,
    connection: Connection,
    inputs: Sequence[tuple[Table, JdbcSinkOptions]],
    transaction: Transaction,
) -> dict[TableId, TargetStatus]:
    @cache
    def markers_in(table: TableId) -> list[Marker]:
        return markers.read(dialect, connection, table, transaction)

    places = [locate_target(dialect, connection, table, options) for table, options in inputs]
    inputs_of, statuses = Counter(places), {}
    for (table, options), place in zip(inputs, places, strict=True):
        with about_table(table.id):
            home, former = markers.beside(dialect.location_for(place)), markers.beside(place)
            found = markers_in(home)
            if former != home:  # where they were before `staging_schema` was set, unless it is another user's
                with suppress_refusal():
                    found = found + markers_in(former)
            if options.query:
                is_keyed = bool(_MERGES.search(options.query))
            else:
                has_key = keys_of(options, table) and (options.primary_keys or inputs_of[place] == 1)
                is_keyed = bool(has_key and options.enable_upsert)
            statuses[table.id] = TargetStatus(
                name=f"the table {place}" if place.name else dialect.url,
                contents=_contents(dialect, connection, place) if transaction.lineage else Contents.ROWS,
                markers=found,
                identity=dialect.identify(connection, place, home) if transaction.lineage else None,
                is_keyed=is_keyed,
                applies_deletes=not options.query and options.primary_keys != [],
            )
    return statuses


def _contents(dialect: Dialect, connection: Connection, table: TableId) -> Contents:
    if not table.name:
        return Contents.ROWS
    with suppress_refusal():
        one_row = dialect.limited(f"SELECT 1 FROM {dialect.quote_table(table)}", 1)
        return Contents.ROWS if connection.rows(one_row) else Contents.EMPTY
    # A user who may only insert cannot tell whether it is empty.
    return Contents.ROWS if dialect.find_table(connection, table) else Contents.MISSING
