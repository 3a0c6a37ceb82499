"""Gets one target's staged rows into it, in steps that can each be repeated after a crash.

The staging table is the record of progress: a part leaves it as it is published, and the table itself
stays until the whole commit is stored as done. So an empty one means published, and a missing one lost.
Its comment says that publishing has begun, and which chunk is being copied.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass

from seatunnel_connectors.clickhouse import claims
from seatunnel_connectors.clickhouse.client import Server, literal, quoted
from seatunnel_connectors.clickhouse.copies import Copier, Gauge
from seatunnel_connectors.clickhouse.stage import insert_settings
from seatunnel_connectors.clickhouse.target import (
    BEGUN,
    CHUNK,
    CHUNK_ROWS,
    KIND,
    ROW,
    Found,
    Target,
    find,
    setting_of,
)
from seatunnel_core.api import ConfigError, DataError, RowKind, TransientError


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
    partitions: dict[str, int] | None = None
    """The stage's rows in each, as they were before the decision."""
    may_repeat: bool = False


def prepare(server: Server, target: Target, name: str, stages: Mapping[str, int | None]) -> Load:
    """Gathers the writers' stages in one table, called `name`. Each comes with the rows sent to it."""
    options, columns = target.options, ", ".join(map(quoted, target.types))
    load = Load(options.database, options.table, name, deduplicates=target.window > 0)
    load.may_repeat = not options.is_exactly_once
    target.create_stage(server, name, as_log=not target.takes_parts)
    gathered = next(iter(stages), name) if options.primary_key else name
    for stage in (stage for stage in stages if stage != gathered):
        _move(server, target.beside(stage), target.beside(gathered))
    load.partitions = _partitions(server, target.beside(gathered))
    if None not in stages.values():
        sent = sum(rows or 0 for rows in stages.values())
        _check_count(load, _find(server, load, gathered), sum(load.partitions.values()), sent)
    if gathered != name:
        load.clear = _reduce(server, target, target.beside(gathered), target.beside(name))
        load.partitions = _partitions(server, target.beside(name))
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
        return load
    if target.found is None:
        load.create = f"CREATE TABLE IF NOT EXISTS {target.name} {target.shape}"
    if target.overwrites:
        load.clear = f"TRUNCATE TABLE {target.name}"
    return load


def _check_count(load: Load, stage: Found, held: int, sent: int) -> None:
    """An engine that folds rows together leaves fewer. Only some of them can leave none."""
    keeps_some = "Replacing" in stage.engine and " TTL " not in stage.statement
    if held > sent or (held < sent and (stage.keeps_every_row or (keeps_some and not held))):
        raise TransientError(
            f"{sent} rows were staged for {load.database}.{load.table}, but the server shows {held}, so none "
            "is published. Check that `host` is one server, and that no row policy hides them."
        )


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
    found = find(server, load.database, load.table)
    if found and found.uuid == load.swap:
        return
    staged, stage = _find(server, load, load.stage), quoted(load.database, load.stage)
    if load.swap and staged.uuid != load.swap:
        return  # it was exchanged, and another load has replaced it since
    replaces = (load.clear or "").startswith("TRUNCATE")
    held = _partitions(server, stage)
    if load.swap or not staged.comment.startswith(BEGUN):
        if load.partitions is not None:
            _check_count(load, staged, sum(held.values()), sum(load.partitions.values()))
        if load.swap:
            _exchange(server, load, exists=found is not None)
            return
        if replaces:
            claims.take(server, load.database, load.table, load.stage)
        if load.create:
            server.run(load.create)
        if load.clear:
            clear = _allowed(server, load, load.clear, found)
            server.remove(clear, mutations_sync=2, alter_sync=2, allow_nondeterministic_mutations=1)
        _note(server, load)
    if load.copied is None:
        _move(server, stage, quoted(load.database, load.table), [*(load.partitions or held)])
    elif held:
        _copy(server, load, held, staged.comment)
    if left := sum(_partitions(server, stage).values()):
        raise TransientError(
            f"{left} rows for {load.database}.{load.table} are still in {load.stage} after the commit. "
            "Check that `host` is one server."
        )
    if replaces:
        claims.release(server, load.database, load.table, load.stage)


def _find(server: Server, load: Load, stage: str) -> Found:
    if not (found := find(server, load.database, stage)):
        raise DataError(
            f"the rows for {load.database}.{load.table} were staged in {stage}, and are gone. "
            "Run `seatunnel state recover --abandon` to load them again."
        )
    return found


def _exchange(server: Server, load: Load, *, exists: bool) -> None:
    """Never a rename: that fails if a rival was quicker, and leaves no stage to say that it was done."""
    table, stage = quoted(load.database, load.table), quoted(load.database, load.stage)
    if not exists:
        server.run(f"CREATE TABLE IF NOT EXISTS {table} AS {stage}")
    server.run(f"EXCHANGE TABLES {stage} AND {table}")


def _allowed(server: Server, load: Load, clear: str, found: Found | None) -> str:
    """By default a table with a projection refuses a lightweight delete. It takes a mutation."""
    table = quoted(load.database, load.table)
    if not (found and " PROJECTION " in found.statement and clear.startswith(f"DELETE FROM {table} ")):
        return clear
    if setting_of(server, found, "lightweight_mutation_projection_mode") in ("drop", "rebuild"):
        return clear
    return f"ALTER TABLE {table} DELETE{clear.removeprefix(f'DELETE FROM {table}')}"


def _copy(server: Server, load: Load, held: Mapping[str, int], comment: str) -> None:
    if not (found := find(server, load.database, load.table)):
        raise DataError(f"{load.database}.{load.table} is gone. Create it again.")
    copier = Copier(server, load.database, load.table, found, load.stage, load.copied or ())
    progress = comment.removeprefix(BEGUN).split() if comment.startswith(BEGUN) else []
    for chunk in sorted(held, key=int):
        rows = (load.partitions or held)[chunk]
        if progress[:1] == [chunk]:
            copier.check_repeat(chunk, rows, Gauge(*map(int, progress[1:])))
        elif load.deduplicates and not load.may_repeat:
            _note(server, load, chunk, *astuple(copier.gauge()))
        copier.copy(chunk, rows, deduplicates=load.deduplicates)
        server.run(f"ALTER TABLE {quoted(load.database, load.stage)} DROP PARTITION ID {literal(chunk)}")


def _note(server: Server, load: Load, *progress: object) -> None:
    comment = " ".join(map(str, (BEGUN, *progress)))
    server.run(f"ALTER TABLE {quoted(load.database, load.stage)} MODIFY COMMENT {literal(comment)}")


def _move(server: Server, stage: str, table: str, partitions: Sequence[str] = ()) -> None:
    for partition in partitions or _partitions(server, stage):
        server.run(f"ALTER TABLE {stage} MOVE PARTITION ID {literal(partition)} TO TABLE {table}")


def _partitions(server: Server, table: str) -> dict[str, int]:
    """The rows in each."""
    query = f"SELECT _partition_id, count() FROM {table} GROUP BY _partition_id"
    return {partition: int(rows) for partition, rows in server.rows(query)}
