"""Gets one target's staged rows into it, in steps that can each be repeated after a crash.

The staging table is the record of progress: a part leaves it as it is published, and the table itself
stays until the whole commit is stored as done. So an empty one means published, and a missing one lost.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from seatunnel_connectors.clickhouse.server import Server, literal, quoted
from seatunnel_connectors.clickhouse.target import CHUNK, CHUNK_ROWS, KIND, ROW, Target, find
from seatunnel_connectors.clickhouse.writer import insert_settings
from seatunnel_core.api import ConfigError, DataError, RowKind

_CLEARED = "the target is cleared"
# A repeated insert is recognised block by block, so a chunk has to make the same one block each time.
_AS_ONE_BLOCK = {"max_threads": 1, "min_insert_block_size_rows": 1 << 40, "min_insert_block_size_bytes": 0}


@dataclass
class Load:
    """Plain data, for the commit info."""

    database: str
    table: str
    stage: str
    swap: str | None = None
    """The stage's UUID, if it takes the table's place."""
    create: str | None = None
    clear: str | None = None
    """A statement that removes what the new rows replace."""
    copied: list[str] | None = None
    """The columns, if rows are copied, not moved."""
    deduplicates: bool = False


def prepare(server: Server, target: Target, name: str, stages: Sequence[str]) -> Load:
    """Gathers the writers' stages in one table, called `name`."""
    options, columns = target.options, ", ".join(map(quoted, target.types))
    load = Load(options.database, options.table, name, deduplicates=target.window > 0)
    target.create_stage(server, name, as_log=not target.takes_parts)
    if options.primary_key and stages:
        changes = target.beside(stages[0])
        for stage in stages[1:]:
            _move(server, target.beside(stage), changes)
        load.clear = _reduce(server, target, changes, target.beside(name))
    else:
        for stage in stages:
            _move(server, target.beside(stage), target.beside(name))
    if not target.takes_parts:
        load.copied = list(target.types)
        if options.is_exactly_once:
            _check_window(server, target, target.beside(name))
        if target.found and " CONSTRAINT " in target.found.statement:
            trial = target.beside(f"{name}_trial")
            server.run(f"CREATE TABLE {trial} {target.shape} ENGINE = Null")
            server.run(f"INSERT INTO {trial} ({columns}) SELECT {columns} FROM {target.beside(name)}")
    staged = find(server, options.database, name)
    if target.overwrites and target.takes_parts and staged and staged.uuid.strip("0-"):
        load.swap = staged.uuid
    elif target.found is None:
        load.create = f"CREATE TABLE IF NOT EXISTS {target.name} {target.shape}"
    elif target.overwrites:
        load.clear = f"TRUNCATE TABLE {target.name}"
    return load


def _check_window(server: Server, target: Target, stage: str) -> None:
    """A chunk counts as one insert for each partition that it reaches, and all must be remembered."""
    options = target.options
    where = f"database = {literal(options.database)} AND table = {literal(options.table)}"
    used = {
        name
        for (name,) in server.rows(f"SELECT name FROM system.columns WHERE {where} AND is_in_partition_key")
    }
    if not (target.found and used and used <= target.types.keys()):
        return
    counts = f"SELECT uniqExact({target.found.partition_key}) AS n FROM {stage} GROUP BY {CHUNK}"
    if (reached := int(server.rows(f"SELECT max(n) FROM ({counts})")[0][0])) > target.window:
        raise ConfigError(
            f"one insert would reach {reached} partitions of {options.database}.{options.table}, which "
            f"remembers {target.window}, so a crash could repeat rows. "
            f"Raise its {target.found.window_setting}.",
            option="table",
        )


def _reduce(server: Server, target: Target, changes: str, ready: str) -> str | None:
    """Keeps the last row of each key. Returns the statement that deletes the old ones, if there are any."""
    options = target.options
    key, columns = ", ".join(map(quoted, options.primary_key)), ", ".join(map(quoted, target.types))
    last = f"SELECT {columns}, {KIND} FROM {changes} ORDER BY {CHUNK} DESC, {ROW} DESC LIMIT 1 BY {key}"
    rows = f"SELECT {columns} FROM ({last}) WHERE {KIND} IN ({RowKind.INSERT:d}, {RowKind.UPDATE_AFTER:d})"
    if not target.takes_parts:
        rows = f"SELECT *, intDiv(rowNumberInAllBlocks() AS {ROW}, {CHUNK_ROWS}), {ROW} FROM ({rows})"
        columns += f", {CHUNK}, {ROW}"
    server.run(f"INSERT INTO {ready} ({columns}) {rows}", **insert_settings())
    replacing = "" if options.support_upsert else f" WHERE {KIND} != {RowKind.INSERT:d}"
    replaced = f"WHERE ({key}) IN (SELECT {key} FROM {changes}{replacing})"
    if target.overwrites or not (
        target.found and server.rows(f"SELECT 1 FROM {target.name} {replaced} LIMIT 1")
    ):
        return None
    if options.allow_experimental_lightweight_delete:
        return f"DELETE FROM {target.name} {replaced}"
    return f"ALTER TABLE {target.name} DELETE {replaced}"


def publish(server: Server, load: Load) -> None:
    table, stage = quoted(load.database, load.table), quoted(load.database, load.stage)
    staged = find(server, load.database, load.stage)
    found = find(server, load.database, load.table) if load.swap else None
    if found and found.uuid == load.swap:
        return
    if not staged or (load.swap and staged.uuid != load.swap):
        raise DataError(
            f"the rows for {load.database}.{load.table} were staged in {load.stage}, and are gone. "
            "Run `seatunnel state recover --abandon` to load them again."
        )
    if load.swap:
        server.run(f"EXCHANGE TABLES {stage} AND {table}" if found else f"RENAME TABLE {stage} TO {table}")
        return
    if load.create:
        server.run(load.create)
    if load.clear and staged.comment != _CLEARED:
        server.remove(load.clear, mutations_sync=2, alter_sync=2, allow_nondeterministic_mutations=1)
        server.run(f"ALTER TABLE {stage} MODIFY COMMENT {literal(_CLEARED)}")
    if load.copied is None:
        _move(server, stage, table)
        return
    columns = ", ".join(map(quoted, load.copied))
    for chunk in sorted(_partitions(server, stage), key=int):
        server.run(
            f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {stage} "
            f"WHERE {CHUNK} = {chunk} ORDER BY {ROW}",
            # Behind another engine, a second try may spread its rows in another way. It gets a new token.
            **insert_settings(f"{load.stage}_{chunk}" if load.deduplicates else None),
            **_AS_ONE_BLOCK,
            insert_deduplicate=1,
            insert_distributed_sync=1,
            deduplicate_blocks_in_dependent_materialized_views=1,
        )
        server.run(f"ALTER TABLE {stage} DROP PARTITION ID {literal(chunk)}")


def _move(server: Server, stage: str, table: str) -> None:
    for partition in _partitions(server, stage):
        server.run(f"ALTER TABLE {stage} MOVE PARTITION ID {literal(partition)} TO TABLE {table}")


def _partitions(server: Server, table: str) -> list[str]:
    return [partition for (partition,) in server.rows(f"SELECT DISTINCT _partition_id FROM {table}")]
