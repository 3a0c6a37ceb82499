"""Refuses a table mode that a sink, or one of its tables, cannot have."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from seatunnel_core.api import ConfigError, SchemaSaveMode, Table, about_table
from seatunnel_core.kit import TableMode
from seatunnel_core.kit.messages import warn_about_job
from seatunnel_core.kit.tables.modes import mode_columns
from seatunnel_core.kit.tables.positions import TablePositions
from seatunnel_core.plan.step import SinkStep


def has_table_modes(sink: SinkStep) -> bool:
    """Whether the options give any of a sink's tables a mode."""
    return next(_given_modes(sink), None) is not None


def check_table_modes(sink: SinkStep) -> None:
    """Raise ConfigError unless the sink can keep each table as its mode says."""
    if not has_table_modes(sink):
        return
    _check_the_sink(sink)
    origins = sink.origins_by_table()
    has_cursor = False
    owners: dict[str, Table] = {}
    for table in sink.input_tables:
        mode = sink.plugin.get_table_mode(table)
        for dataset in () if table.id.is_pattern else sink.datasets(table):
            other = owners.setdefault(dataset.uri, table)
            if other is not table and (mode or sink.plugin.get_table_mode(other)):
                raise ConfigError(
                    f"the tables {other.id} and {table.id} would share a target, and a table mode keeps it "
                    "equal to one. Put ${schema_name} or ${table_name} in its name, or use TableMerge.",
                    option="table_mode",
                )
        if mode and table.columns:
            by_cursor = any(
                isinstance(source.plugin, TablePositions) and source.plugin.has_cursor(origin)
                for source, origin in origins.get(table.id, ())
            )
            with about_table(table.id):
                _check_table(sink, table, mode, by_cursor=by_cursor)
            has_cursor |= by_cursor
    for step in sink.upstream() if has_cursor else ():
        if step.block.role == "transform" and step.plugin.get_row_filter():
            message = (
                f"a row that changes so that {step.label} leaves it out stays in the target as it was. "
                "If that can happen, filter by the source's where_condition, with detect_deletes."
            )
            warn_about_job(ConfigError(message, option="table_mode"))


def _given_modes(sink: SinkStep) -> Iterator[tuple[str, str]]:
    """Each mode in the job file, with its option. A sink that knows of none has not parsed them."""
    block = sink.block.options
    entries: Any = block.get("per_table") or []
    blocks = {"table_mode": block}
    for number, entry in enumerate(entries if isinstance(entries, list) else [entries]):
        blocks[f"per_table.{number}.table_mode"] = entry
    for option, one in blocks.items():
        if isinstance(one, dict) and (mode := one.get("table_mode")):
            yield option, str(mode).lower()


def _check_the_sink(sink: SinkStep) -> None:
    possible = sorted(sink.plugin.get_capabilities().table_modes)
    for option, mode in _given_modes(sink):
        if mode not in possible:
            instead = f"Choose {' or '.join(possible)}" if possible else "Use data_save_mode"
            raise ConfigError(f"it has no table mode {mode}. {instead}, or another sink.", option=option)
        if sink.plugin.job.window:
            raise ConfigError("a partition is only part of a table. Remove the mode.", option=option)
    if getattr(sink.plugin.options, "schema_save_mode", None) is SchemaSaveMode.RECREATE_SCHEMA:
        raise ConfigError("a table mode keeps its target. Remove this option.", option="schema_save_mode")


def _check_table(sink: SinkStep, table: Table, mode: TableMode, *, by_cursor: bool) -> None:
    for column in mode_columns(mode):
        if column.name in map(str.lower, table.names):
            raise ConfigError(
                f"table {table.id} has a column {column.name!r}, and {mode} adds one. Rename it.",
                option="table_mode",
            )
    if sink.plugin.get_key(table) or (mode is TableMode.mirror and not by_cursor):
        return
    if mode is TableMode.mirror:
        need, otherwise = "a mirror of a cursor", "`cursor_column = null` in the source's, to read it whole"
    else:
        need, otherwise = mode, "`table_mode = mirror` in the sink's"
    raise ConfigError(
        f"table {table.id} has no key, which {need} needs. Give it one with "
        f'`per_table = [{{ table = "{table.id.name}", primary_keys = [...] }}]`, or set {otherwise}.',
        option="table_mode",
    )
