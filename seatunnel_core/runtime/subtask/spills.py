"""Keeps the input of a blocking operator on disk until all of it has been read."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from seatunnel_core.api import Batch, TableId, Transaction
from seatunnel_core.kit.staging import ArrowFile, leftovers, read_arrow_file
from seatunnel_core.plan.step import Step
from seatunnel_core.runtime.context import EpochContext


class Spills:
    """One attempt's files: one for each input of each blocking step. They do not outlive the epoch."""

    def __init__(self, epoch: EpochContext, subtask: int, attempt: int) -> None:
        self._epoch = epoch
        self._name = f"{subtask}_{attempt}"
        self._files: dict[tuple[Step[Any], Step[Any], TableId], ArrowFile] = {}
        self._listed: list[tuple[str, int, str]] = []

    def write(self, step: Step[Any], producer: Step[Any], batch: Batch) -> None:
        """Keep a batch that `producer` has emitted for a blocking step."""
        key = (step, producer, batch.table.id)
        if key not in self._files:
            number = [(other, table.id) for other, table in step.arriving()].index((producer, batch.table.id))
            path = spill_folder(step, self._epoch) / f"{self._name}_{number}.arrows"
            self._files[key] = ArrowFile(path, batch.data.schema)
            self._listed.append((step.id, number, str(path)))
        self._files[key].write(batch.data)

    def finish(self) -> list[tuple[str, int, str]]:
        """Close the files, and list them for `SubtaskResult.spools`."""
        for file in self._files.values():
            file.finish()
        return self._listed

    def close(self) -> None:
        """Let go of the files, whether or not they were finished."""
        for file in self._files.values():
            file.close()


def spill_folder(step: Step[Any], epoch: EpochContext) -> Path:
    """Make the folder for a blocking step's files in this epoch."""
    folder: Path = step.plugin.job.storage / epoch.transactions[step.id].name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def read_spills(step: Step[Any], epoch: EpochContext, number: int) -> Iterator[pa.RecordBatch]:
    """The rows of one input of a blocking step, from every subtask."""
    for result in epoch.results:
        for step_id, input_number, path in result.spools:
            if (step_id, input_number) == (step.id, number):
                yield from read_arrow_file(Path(path))


def discard_spills(step: Step[Any], transaction: Transaction) -> None:
    """Remove what this run and older ones have spilled for a step."""
    storage = step.plugin.job.storage
    for name in leftovers(transaction, (folder.name for folder in storage.glob("*"))):
        shutil.rmtree(storage / name, ignore_errors=True)
