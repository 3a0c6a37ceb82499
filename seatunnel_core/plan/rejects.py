"""`env.bad_rows`: one more sink, so that the rows set aside commit with their epoch."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from seatunnel_core.api import Column, Sink, Table, TableId
from seatunnel_core.config.block import Block
from seatunnel_core.config.description import PluginBlock
from seatunnel_core.kit import entry_points

STEP_ID = "bad_rows"
REJECTS = Table(
    TableId("bad_rows"),
    tuple(Column(name, pa.string()) for name in ("table", "step", "origin", "column", "reason", "raw")),
)


def rejects_block(path: str, env: Block) -> PluginBlock:
    """The block of that sink, as if the job file had it."""
    options = Block(env.locate(["bad_rows.path"]))
    options.put("path", path, options.location)
    return PluginBlock("sink", STEP_ID, options)


def rejects_class() -> type[Sink[Any]]:
    """The sink that a connector has registered for bad rows. Its one option is `env.bad_rows.path`."""
    sink: type[Sink[Any]] = entry_points.load(entry_points.registered("seatunnel.defaults")[STEP_ID], "sink")
    return sink
