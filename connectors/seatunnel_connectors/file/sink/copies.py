"""The sink's binary format: puts the pieces of files back together, under their own names."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path, PurePath

import pyarrow.compute as pc

from seatunnel_connectors.file.filesystems.base import FileSystem
from seatunnel_connectors.formats.files.binary import COLUMNS
from seatunnel_core.api import BadValueError, Batch, ConfigError, Json, SinkWriter, Table, WriterContext
from seatunnel_core.kit.arrays import row_numbers
from seatunnel_core.kit.text import text_bytes


def check_pieces(table: Table) -> None:
    """Raise ConfigError unless the table's first columns are those of a binary source."""
    if [column.type for column in table.columns[:3]] != [column.type for column in COLUMNS]:
        reason = "binary files are made from the columns data, relativePath and partIndex of a binary source."
        raise ConfigError(f"{reason} Choose another format.", option="file_format_type")


class CopyWriter(SinkWriter):
    """Stages one subtask's binary files, appending each piece to the file that it belongs to."""

    def __init__(
        self, context: WriterContext, system: FileSystem, folder_of: Callable[[Table], PurePath]
    ) -> None:
        self._system = system
        self._staging = system.staging(context.name)
        self._folder_of = folder_of
        self._files: dict[PurePath, tuple[Path, int]] = {}
        """By target: where it is staged, and the number of its next piece."""
        self._unsealed_bytes = 0
        self._sealed: list[Json] = []

    def write(self, batch: Batch) -> None:
        data, names, numbers = batch.data.columns[:3]
        folder = self._folder_of(batch.table)
        start = 0
        runs = pc.run_end_encode(names)
        for name, stop in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            target = _inside(self._system, folder, name, start, batch.table.names[1])
            if target not in self._files and self._unsealed_bytes > self._staging.room:
                self._seal()
            staged, first = self._files.get(target) or (self._staging.new_file(folder), 0)
            in_order = pc.equal(numbers[start:stop], pc.add(row_numbers(stop - start), first))
            is_sound = pc.and_(in_order, data[start:stop].is_valid()).fill_null(False)
            if (index := is_sound.index(False).as_py()) >= 0:
                reason = (
                    "a piece of a file is missing, repeated or out of order. Pass on all the source's rows."
                )
                raise BadValueError(reason, start + index, batch.table.names[2], fatal=True)
            with staged.open("ab") as stream:
                self._unsealed_bytes += stream.write(text_bytes(data[start:stop]))
            self._files[target] = (staged, first + stop - start)
            start = stop

    def prepare_commit(self) -> Json:
        self._seal()
        self._staging.finish()
        return self._sealed

    def _seal(self) -> None:
        for target, (staged, _) in self._files.items():
            self._sealed.append(self._staging.seal(staged.open("ab"), staged) | {"target": str(target)})
        self._files = {}
        self._unsealed_bytes = 0

    def abort_prepare(self) -> None:
        self._staging.remove()


def _inside(system: FileSystem, folder: PurePath, name: str | None, row: int, column: str) -> PurePath:
    parts = (name or "").split("/")
    is_plain = all(part and part[0] != "." and "\\" not in part and "\0" not in part for part in parts)
    if (
        not is_plain
        or any(len(part.encode()) > 255 for part in parts)
        or system.leads_out(folder.joinpath(*parts).parent, folder)
    ):
        reason = (
            "the name is hidden, too long, or leads out of the sink's folder. Give a plain relative path."
        )
        raise BadValueError(reason, row, column, fatal=True)
    return folder.joinpath(*parts)
