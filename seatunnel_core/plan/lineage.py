"""Follows tables and columns through a plan."""

from __future__ import annotations

from typing import Any

from seatunnel_core.api import Dataset, Source, Table, TableId, Transform
from seatunnel_core.plan.plan import datasets_of
from seatunnel_core.plan.step import SourceStep, Step


def source_tables(step: Step[Any], table_id: TableId) -> list[tuple[SourceStep, Table]]:
    """The tables of sources whose rows reach the given table of `step`."""
    if isinstance(step.plugin, Source):
        return [(step, table) for table in step.output_tables if table.id == table_id]
    links = (link for link in step.links if link.output == table_id)
    found = {(s, t.id): (s, t) for link in links for s, t in source_tables(link.producer, link.table.id)}
    return list(found.values())


def origins(step: Step[Any], table_id: TableId) -> list[Dataset]:
    """The datasets whose rows reach the given table of `step`."""
    return [
        dataset for source, table in source_tables(step, table_id) for dataset in datasets_of(source, table)
    ]


def column_origins(step: Step[Any], table_id: TableId, column: str) -> set[tuple[SourceStep, TableId, str]]:
    """The columns of sources that feed a column of the given table of `step`."""
    if isinstance(step.plugin, Source):
        return {(step, table_id, column)}
    return {
        origin
        for link in step.links
        if link.output == table_id
        for name in link.columns.get(column, ())
        for origin in column_origins(link.producer, link.table.id, name)
    }


def varying_columns(step: Step[Any], table_id: TableId) -> set[str]:
    """The columns of the given table of `step` that may differ each time that the same row is loaded."""
    varying: set[str] = set()
    for link in (link for link in step.links if link.output == table_id):
        arriving = varying_columns(link.producer, link.table.id)
        varying.update(name for name, feeding in link.columns.items() if arriving.intersection(feeding))
        if isinstance(step.plugin, Transform) and link.table.columns:
            varying.update(step.plugin.get_varying_columns(link.table))
    return varying


def feeding_columns(step: Step[Any], table_id: TableId) -> dict[str, list[str]]:
    """For each column of the given table of `step`, the columns of its inputs that feed it."""
    feeding: dict[str, dict[str, None]] = {}
    for link in (link for link in step.links if link.output == table_id):
        for column, names in link.columns.items():
            feeding.setdefault(column, {}).update(dict.fromkeys(names))
    return {column: list(names) for column, names in feeding.items()}


def descendants(step: Step[Any], table_id: TableId) -> set[TableId]:
    """The id of a table of `step`, and those of the tables that its rows go into."""
    ids = {table_id}
    for consumer in step.consumers:
        for link in consumer.links:
            if link.producer is step and link.table.id == table_id:
                ids |= descendants(consumer, link.output)
    return ids
