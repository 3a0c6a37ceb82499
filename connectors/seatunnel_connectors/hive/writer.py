"""Stages one subtask's files for Hive tables."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from seatunnel_connectors.file.sink.writer import FileWriter
from seatunnel_connectors.hive.commit import shape_of
from seatunnel_connectors.hive.targets import Place, Target
from seatunnel_core.api import Batch, Json, SinkWriter, Table, TableId, WriterContext


@dataclass
class _Load:
    """What a subtask has for one table of the metastore."""

    target: Target
    places: dict[str, Place] = field(default_factory=dict)


class HiveWriter(SinkWriter):
    """Divides rows among partitions, and hands them to the file sink's writer of their filesystem."""

    def __init__(self, context: WriterContext, target_of: Callable[[Table], Target]) -> None:
        self._context, self._target_of = context, target_of
        self._by_input: dict[TableId, _Load] = {}
        self._loads: dict[TableId, _Load] = {}
        self._writers: dict[str, FileWriter] = {}

    def write(self, batch: Batch) -> None:
        if batch.table.id not in self._by_input:
            target = self._target_of(batch.table)
            self._by_input[batch.table.id] = self._loads.setdefault(target.id, _Load(target))
        load = self._by_input[batch.table.id]
        parts, system = load.target.divide(batch.data, load.places), load.target.system
        if system.address not in self._writers:
            # Files wait for their upload in a local folder of this name, so each filesystem needs its own.
            staging = system.staging(f"{self._context.name}_{len(self._writers)}")
            self._writers[system.address] = FileWriter(self._context, staging, lambda _: load.target.layout)
        self._writers[system.address].add(parts)

    def prepare_commit(self) -> Json:
        files = [file for writer in self._writers.values() for file in writer.prepare_commit()]
        return [
            {
                "table": str(table),
                "folder": str(load.target.folder),
                "shape": shape_of(load.target.record),
                "partitions": {
                    n: {"values": p.values, "folder": str(p.folder)} for n, p in load.places.items()
                },
                "files": [file for file in files if file["table"] == str(table)],
            }
            for table, load in self._loads.items()
        ]

    def abort_prepare(self) -> None:
        for writer in self._writers.values():
            writer.abort_prepare()
