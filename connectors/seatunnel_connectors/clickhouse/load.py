"""Gets one target's staged rows into it, in steps that can each be repeated after a crash.

The staging table is the record of progress: a part leaves it as it is published, and the table itself
stays until the whole commit is stored as done. So an empty one means published, and a missing one lost.
Its comment says that publishing has begun, and which chunk is being copied.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass

from seatunnel_connectors.clickhouse import claims
from seatunnel_connectors.clickhouse.client import Client, insert_settings, literal, quoted
from seatunnel_connectors.clickhouse.copies import Copier, Gauge
from seatunnel_connectors.clickhouse.target import (
    BEGUN,
    CHUNK,
    CHUNK_ROWS,
    KIND,
    ROW,
    Route,
    TableInfo,
    find,
)
from seatunnel_core.api import ConfigError, DataError, RowKind, TransientError
from seatunnel_core.kit.staging import StagingLostError
from seatunnel_core.kit.table_sink import Staged


@dataclass
class Publication:
    """How one stage gets into its table, as plain data for the commit info."""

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
    partitions: dict[str, int] | None = None
    """The stage's rows in each, as they were before the decision."""
    may_repeat: bool = False


def prepare(route: Route, name: str, stages: Sequence[Staged]) -> Publication:
    """Gather the writers' stages in one table, called `name`, and work out how it is published."""
    client, options, target = route.client, route.options, route.target
    load = Publication(options.database, options.table, name, deduplicates=route.window > 0)
    load.may_repeat = not options.is_exactly_once
    route.create_stage(name, as_log=not route.moves_parts)
    gathered = stages[0].name if stages and target.key else name
    for stage in stages:
        if stage.name != gathered:
            _move(client, route.beside(stage.name), route.beside(gathered))
    load.partitions = _partitions(client, route.beside(gathered))
    if all(stage.details is not None for stage in stages):  # version 1 has no counts
        sent = sum(stage.details for stage in stages)
        _check_count(load, _find(client, load, gathered), sum(load.partitions.values()), sent)
    if gathered != name:
        load.clear = _reduce(route, route.beside(gathered), route.beside(name))
        load.partitions = _partitions(client, route.beside(name))
    if route.found and not route.moves_parts:
        load.copied = list(target.types)
        if options.is_exactly_once:
            _check_window(route, route.found, route.beside(name))
        if stages and " CONSTRAINT " in route.found.statement:
            trial, columns = route.beside(f"{name}_trial"), ", ".join(map(quoted, target.types))
            client.run(f"CREATE TABLE {trial} {route.shape} ENGINE = Null")
            client.run(f"INSERT INTO {trial} ({columns}) SELECT {columns} FROM {route.beside(name)}")
    staged = find(client, options.database, name)
    if target.modes.overwrites and route.moves_parts and staged and staged.uuid.strip("0-"):
        load.swap = staged.uuid
        return load
    if route.found is None:
        load.create = f"CREATE TABLE IF NOT EXISTS {route.name} {route.shape}"
    if target.modes.overwrites:
        load.clear = f"TRUNCATE TABLE {route.name}"
    return load


def _check_count(load: Publication, stage: TableInfo, held: int, sent: int) -> None:
    """Raise unless a stage holds the rows that were sent, as far as an engine that folds rows can show."""
    keeps_some = "Replacing" in stage.engine and " TTL " not in stage.statement
    if held > sent or (held < sent and (stage.keeps_every_row or (keeps_some and not held))):
        raise TransientError(
            f"{sent} rows were staged for {load.database}.{load.table}, but the server shows {held}, so none "
            "is published. Check that `host` is one server, and that no row policy hides them."
        )


def _check_window(route: Route, found: TableInfo, stage: str) -> None:
    """Raise unless the table remembers a whole chunk, which is one insert for each of its partitions."""
    where = f"database = {literal(route.options.database)} AND table = {literal(route.options.table)}"
    used = route.client.rows(f"SELECT name FROM system.columns WHERE {where} AND is_in_partition_key")
    if not (used and all(name in route.target.types for (name,) in used)):
        return
    counts = f"SELECT uniqExact({found.partition_key}) AS n FROM {stage} GROUP BY {CHUNK}"
    if (reached := int(route.client.rows(f"SELECT max(n) FROM ({counts})")[0][0])) > route.window:
        raise ConfigError(
            f"one insert would reach {reached} partitions of {route.target.id}, which remembers "
            f"{route.window}, so a crash could repeat rows. Raise its {found.window_setting}.",
            option="table",
        )


def _reduce(route: Route, changes: str, ready: str) -> str | None:
    """Keep the last row of each key. Returns the statement that deletes the old ones, if there are any."""
    key, columns = ", ".join(map(quoted, route.target.key)), ", ".join(map(quoted, route.target.types))
    last = f"SELECT {columns}, {KIND} FROM {changes} ORDER BY {CHUNK} DESC, {ROW} DESC LIMIT 1 BY {key}"
    rows = f"SELECT {columns} FROM ({last}) WHERE {KIND} IN ({RowKind.INSERT:d}, {RowKind.UPDATE_AFTER:d})"
    if not route.moves_parts:
        rows = f"SELECT *, intDiv(rowNumberInAllBlocks() AS {ROW}, {CHUNK_ROWS}), {ROW} FROM ({rows})"
        columns += f", {CHUNK}, {ROW}"
    route.client.run(f"INSERT INTO {ready} ({columns}) {rows}", **insert_settings())
    replacing = "" if route.options.upserts else f" WHERE {KIND} != {RowKind.INSERT:d}"
    replaced = f"WHERE ({key}) IN (SELECT {key} FROM {changes}{replacing})"
    keeps_old_rows = route.found and not route.target.modes.overwrites
    if not (keeps_old_rows and route.client.rows(f"SELECT 1 FROM {route.name} {replaced} LIMIT 1")):
        return None
    if route.options.allow_experimental_lightweight_delete:
        return f"DELETE FROM {route.name} {replaced}"
    return f"ALTER TABLE {route.name} DELETE {replaced}"


def publish(client: Client, load: Publication) -> None:
    """Take the stage's rows into the table, going on from wherever an earlier try has stopped."""
    found = find(client, load.database, load.table)
    if found and found.uuid == load.swap:
        return
    staged, stage = _find(client, load, load.stage), quoted(load.database, load.stage)
    if load.swap and staged.uuid != load.swap:
        return  # it was exchanged, and another load has replaced it since
    replaces = (load.clear or "").startswith("TRUNCATE")
    held = _partitions(client, stage)
    if load.swap or not staged.comment.startswith(BEGUN):
        if load.partitions is not None:
            _check_count(load, staged, sum(held.values()), sum(load.partitions.values()))
        if load.swap:
            _exchange(client, load, exists=found is not None)
            return
        if replaces:
            claims.take(client, load.database, load.table, load.stage)
        if load.create:
            client.run(load.create)
        if load.clear:
            clear = _allowed(client, load, load.clear, found)
            client.remove(clear, mutations_sync=2, alter_sync=2, allow_nondeterministic_mutations=1)
        _note(client, load)
    if load.copied is None:
        _move(client, stage, quoted(load.database, load.table), [*(load.partitions or held)])
    elif held:
        _copy(client, load, held, staged.comment)
    if left := sum(_partitions(client, stage).values()):
        raise TransientError(
            f"{left} rows for {load.database}.{load.table} are still in {load.stage} after the commit. "
            "Check that `host` is one server."
        )
    if replaces:
        claims.release(client, load.database, load.table, load.stage)


def _find(client: Client, load: Publication, stage: str) -> TableInfo:
    if not (found := find(client, load.database, stage)):
        raise StagingLostError(f"{load.database}.{load.table}", stage)
    return found


def _exchange(client: Client, load: Publication, *, exists: bool) -> None:
    """Swap the stage and the table. A rename would fail after a rival, and leave no sign that it was done."""
    table, stage = quoted(load.database, load.table), quoted(load.database, load.stage)
    if not exists:
        client.run(f"CREATE TABLE IF NOT EXISTS {table} AS {stage}")
    client.run(f"EXCHANGE TABLES {stage} AND {table}")


def _allowed(client: Client, load: Publication, clear: str, found: TableInfo | None) -> str:
    """The statement that clears old rows, as a mutation if a projection forbids a lightweight delete."""
    table = quoted(load.database, load.table)
    if not (found and " PROJECTION " in found.statement and clear.startswith(f"DELETE FROM {table} ")):
        return clear
    if found.setting(client, "lightweight_mutation_projection_mode") in ("drop", "rebuild"):
        return clear
    return f"ALTER TABLE {table} DELETE{clear.removeprefix(f'DELETE FROM {table}')}"


def _copy(client: Client, load: Publication, held: Mapping[str, int], comment: str) -> None:
    if not (found := find(client, load.database, load.table)):
        raise DataError(f"{load.database}.{load.table} is gone. Create it again.")
    copier = Copier(client, load.database, load.table, found, load.stage, load.copied or ())
    progress = comment.removeprefix(BEGUN).split() if comment.startswith(BEGUN) else []
    for chunk in sorted(held, key=int):
        rows = (load.partitions or held)[chunk]
        if progress[:1] == [chunk]:
            copier.check_repeat(chunk, rows, Gauge(*map(int, progress[1:])))
        elif load.deduplicates and not load.may_repeat:
            _note(client, load, chunk, *astuple(copier.gauge()))
        copier.copy(chunk, rows, deduplicates=load.deduplicates)
        client.run(f"ALTER TABLE {quoted(load.database, load.stage)} DROP PARTITION ID {literal(chunk)}")


def _note(client: Client, load: Publication, *progress: object) -> None:
    """Record in the stage's comment how far publishing has got."""
    comment = " ".join(map(str, (BEGUN, *progress)))
    client.run(f"ALTER TABLE {quoted(load.database, load.stage)} MODIFY COMMENT {literal(comment)}")


def _move(client: Client, stage: str, table: str, partitions: Sequence[str] = ()) -> None:
    for partition in partitions or _partitions(client, stage):
        client.run(f"ALTER TABLE {stage} MOVE PARTITION ID {literal(partition)} TO TABLE {table}")


def _partitions(client: Client, table: str) -> dict[str, int]:
    """The number of rows in each partition."""
    query = f"SELECT _partition_id, count() FROM {table} GROUP BY _partition_id"
    return {partition: int(rows) for partition, rows in client.rows(query)}
