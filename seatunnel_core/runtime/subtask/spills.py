"""Keeps the input of a stage on disk until all of it has been read."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from seatunnel_core.api import Batch, TableId, Transaction
from seatunnel_core.plan.step import Step
from seatunnel_core.runtime.context import Work


class Spools:
    """One attempt's files: one for each input of each stage. They do not outlive the epoch."""

    def __init__(self, work: Work, subtask: int, attempt: int) -> None:
        self._work = work
        self._name = f"{subtask}_{attempt}"
        self._open = ExitStack()
        self._writers: dict[tuple[Step[Any], Step[Any], TableId], Any] = {}
        self._files: list[tuple[str, int, str]] = []

    def write(self, stage: Step[Any], producer: Step[Any], batch: Batch) -> None:
        key = (stage, producer, batch.table.id)
        if key not in self._writers:
            position = [(step, table.id) for step, table in stage.arriving()].index(key[1:])
            path = str(spool_folder(stage, self._work) / f"{self._name}_{position}.arrows")
            file = self._open.enter_context(pa.OSFile(path, "wb"))
            self._writers[key] = self._open.enter_context(pa.ipc.new_stream(file, batch.data.schema))
            self._files.append((stage.id, position, path))
        self._writers[key].write_batch(batch.data)

    def finish(self) -> list[tuple[str, int, str]]:
        self._open.close()
        return self._files

    def close(self) -> None:
        with suppress(OSError):
            self._open.close()


def spool_folder(stage: Step[Any], work: Work) -> Path:
    folder: Path = stage.plugin.job.storage / work.transactions[stage.id].name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def read_spools(stage: Step[Any], work: Work, position: int) -> Iterator[pa.RecordBatch]:
    for *key, path in (spool for result in work.results for spool in result.spools):
        if key == [stage.id, position]:
            with pa.OSFile(path) as file:
                yield from pa.ipc.open_stream(file)


def discard_spools(stage: Step[Any], transaction: Transaction) -> None:
    for folder in stage.plugin.job.storage.glob("*"):
        if transaction.covers(folder.name):
            shutil.rmtree(folder, ignore_errors=True)
