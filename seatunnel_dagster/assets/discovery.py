"""The tables that sources have, found once with a connection and kept as text."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, TypeAlias

import pyarrow as pa

from seatunnel_core.api import Column, Key, Table, TableId
from seatunnel_core.service import Plan

FORMAT_VERSION = 1

Discovered: TypeAlias = Mapping[str, Sequence[Table]]
"""By source."""


def discover(plan: Plan) -> Discovered:
    """Connect to the sources that have a table pattern, and list their tables."""
    found = {}
    for source in plan.sources:
        if any(table.id.is_pattern for table in source.output_tables):
            with source.blamed():
                source.plugin.prepare()
                found[source.id] = source.plugin.get_tables()
    return found


def dumps(jobs: Mapping[str, Discovered]) -> str:
    """Each job's discovered tables, as text to store."""
    plain = {
        job: {source: [*map(_plain, tables)] for source, tables in found.items()}
        for job, found in jobs.items()
    }
    return json.dumps({"format": FORMAT_VERSION, "jobs": plain}, indent=1)


def loads(text: str) -> dict[str, Discovered]:
    """Read what `dumps` wrote. A later format gives nothing, so its tables count as not discovered."""
    stored = json.loads(text)
    jobs = stored["jobs"] if stored["format"] <= FORMAT_VERSION else {}
    return {
        job: {source: [*map(_table, tables)] for source, tables in found.items()}
        for job, found in jobs.items()
    }


def _plain(table: Table) -> dict[str, Any]:
    return {
        "id": asdict(table.id),
        "schema": base64.b64encode(table.arrow_schema.serialize()).decode(),
        "columns": [{"nullable": column.nullable, "comment": column.comment} for column in table.columns],
        "key": table.key(),
        "comment": table.comment,
    }


def _table(plain: Mapping[str, Any]) -> Table:
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(plain["schema"])))
    columns = tuple(Column(f.name, f.type, **more) for f, more in zip(schema, plain["columns"], strict=True))
    keys = (Key("primary_key", tuple(plain["key"])),) if plain["key"] else ()
    return Table(TableId(**plain["id"]), columns, keys, plain["comment"])
