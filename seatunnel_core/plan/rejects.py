"""`env.bad_rows`: one more sink, so that the rows set aside commit with their epoch."""

from __future__ import annotations

import pyarrow as pa

from seatunnel_core.api import Column, Table, TableId
from seatunnel_core.config.block import Block
from seatunnel_core.config.description import PluginBlock

STEP_ID = "bad_rows"
REJECTS = Table(
    TableId("bad_rows"),
    tuple(Column(name, pa.string()) for name in ("table", "step", "origin", "column", "reason", "raw")),
)


def rejects_block(path: str, env: Block) -> PluginBlock:
    options = Block(env.locate(["bad_rows.path"]))
    for key, value in (("path", path), ("file_format_type", "json")):
        options.put(key, value, options.location)
    return PluginBlock("sink", "LocalFile", options)
