"""Finds where each input table goes, and checks that against the database as it is now."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from graphlib import CycleError, TopologicalSorter

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.stored import StoredTable
from seatunnel_connectors.jdbc.options import JdbcSinkOptions
from seatunnel_connectors.jdbc.sink.targets.mapping import add_mapping
from seatunnel_connectors.jdbc.sink.targets.target import Target, has_rows, locate_target
from seatunnel_core.api import (
    ConfigError,
    Table,
    TableId,
    Transaction,
    about_table,
)
from seatunnel_core.kit.save_modes import SaveModes


def plan_targets(
    dialect: Dialect,
    connection: Connection,
    inputs: Sequence[tuple[Table, JdbcSinkOptions]],
    every_input: Collection[TableId],
    transaction: Transaction,
    *,
    may_share: bool,
) -> list[Target]:
    """Look at each input's target, and check that it can be loaded. It changes nothing.

    A table comes before those that refer to it. Unless the inputs `may_share`, two with one target are an
    error.
    """
    targets: dict[TableId, Target] = {}
    located_ids = [
        locate_target(dialect, connection, table, options, every_input) for table, options in inputs
    ]
    identities = list(map(dialect.catalog.fold_table, located_ids))
    inputs_of = Counter(identities)
    stored = dialect.catalog.find_tables(connection, {table for table in located_ids if table.name})
    for (table, options), located, same in zip(inputs, located_ids, identities, strict=True):
        if inputs_of[same] > 1:
            table = replace(table, keys=())  # each input's key tells only its own rows apart
        with about_table(table.id):
            if same not in targets:
                targets[same] = _look_at(
                    dialect, connection, located, stored.get(located), options, transaction.starts(table.id)
                )
                targets[same].is_whole = bool(options.table_mode) and str(table.id) in transaction.whole
            elif not may_share:
                raise ConfigError(
                    f"the tables {targets[same].first_input} and {table.id} would both go to "
                    f"{located}. Put ${{schema_name}} or ${{database_name}} in the name, or give one fixed "
                    "name to merge them.",
                    option="table",
                )
            add_mapping(dialect, connection, targets[same], table, options, transaction)
    for target in targets.values():
        if target.recreates and target.found and not target.shape.columns:
            # With no columns known there is nothing to create it from.
            target.recreates = False
            target.empties = True
            target.shape = target.found
        if target.is_whole and target.found and not (target.mappings[0].keys or target.keeps_removed_rows):
            target.empties = True  # a mirror with no key can only be replaced
        with about_table(target.first_input):
            _check_referrers(dialect, target, targets)
    order: TopologicalSorter[TableId] = TopologicalSorter(dict.fromkeys(targets, ()))
    for name, target in targets.items():
        for referrer in target.referrers.keys() & targets.keys():
            order.add(referrer, name)
    try:
        return [targets[name] for name in order.static_order()]
    except CycleError:
        return list(targets.values())


def _look_at(
    dialect: Dialect,
    connection: Connection,
    table: TableId,
    found: StoredTable | None,
    options: JdbcSinkOptions,
    first_load: bool,
) -> Target:
    modes = SaveModes.of(options, first_load=first_load)
    recreates = modes.recreates and not options.query
    if found and found.unwritable and not recreates:
        raise ConfigError(f"a load into {table.name!r} could not be undone: {found.unwritable}.")
    if options.query:
        return Target(table, options, modes, starts=first_load)
    if "${" in str(table):
        raise ConfigError(
            f"the name {str(table)!r} has a variable with no value. Pass it with -i.", option="table"
        )
    if not found:
        modes.check_missing(f"table {table.name!r}")
    if not found or recreates:
        return Target(table, options, modes, found, recreates=recreates, starts=first_load)
    modes.check_existing(f"table {table.name!r}", partial(has_rows, dialect, connection, table))
    return Target(table, options, modes, found, empties=modes.overwrites, shape=found, starts=first_load)


def _check_referrers(dialect: Dialect, target: Target, targets: Mapping[TableId, Target]) -> None:
    for referrer, cascades in target.referrers.items():
        also_emptied = referrer in targets and (targets[referrer].empties or targets[referrer].recreates)
        if (target.empties and cascades and not also_emptied) or (
            target.recreates and dialect.staging.renames_tables
        ):
            raise ConfigError(
                f"to overwrite {target.id} would also change {referrer}, which has a foreign key to it. "
                "Upsert with primary_keys instead, or drop the foreign key.",
                option="data_save_mode" if target.empties else "schema_save_mode",
            )
