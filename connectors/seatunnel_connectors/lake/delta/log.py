"""What a Delta table's log says at one version, as deltalake reads it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import deltalake
import numpy as np
import pyarrow as pa
from pyarrow import fs

from seatunnel_connectors.lake.delta.options import access_to, for_deltalake
from seatunnel_connectors.lake.delta.schemas import KEY_SETTING, to_arrow
from seatunnel_connectors.lake.paths import local_path
from seatunnel_connectors.lake.storage import S3Access
from seatunnel_connectors.lake.table import NO_POSITIONS, DataFile, Positions

_FACTS = ("path", "size_bytes", "num_records", "partition", "deletion_vector")


class Log:
    """A version's settings, columns and files. With no number, it is the latest."""

    def __init__(self, location: str, storage: Mapping[str, str], number: int | None = None) -> None:
        self.location = location
        self.storage = dict(storage)
        self.access = access_to(location, storage)
        self.delta = deltalake.DeltaTable(location, number, for_deltalake(location, storage))
        self.number = self.delta.version()
        self.settings = self.delta.metadata().configuration
        self.partition_by = self.delta.metadata().partition_columns
        self.maps_columns = self.settings.get("delta.columnMapping.mode", "none") != "none"
        self.schema = to_arrow(self.delta.schema())
        self.fields = {one["name"]: one for one in json.loads(self.delta.schema().to_json())["fields"]}
        """Each column as the log spells it."""
        key = json.loads(self.settings.get(KEY_SETTING, "[]"))
        self.key: tuple[str, ...] = tuple(key) if set(key) <= self.fields.keys() else ()

    def is_set(self, setting: str) -> bool:
        """Whether one of the table's settings is true."""
        return self.settings.get(setting, "").lower() == "true"

    @cached_property
    def filesystem(self) -> fs.FileSystem:
        """The table's files, by their paths within it."""
        if local_path(self.location):
            return fs.SubTreeFileSystem(self.location, fs.LocalFileSystem())
        if isinstance(self.access, S3Access):
            given = {**vars(self.access), "force_virtual_addressing": bool(self.access.vendor)}
            store = fs.S3FileSystem(endpoint_override=given.pop("endpoint"), **given)
        else:
            from seatunnel_connectors.lake.clouds import CloudFiles

            store = CloudFiles(self.location, self.access).filesystem()
        return fs.SubTreeFileSystem(self.location.partition("://")[2], store)

    @cached_property
    def _adds(self) -> pa.Table:
        adds = pa.table(self.delta.get_add_actions())
        return adds.sort_by([("modification_time", "ascending"), ("path", "ascending")])

    def list_files(self) -> list[DataFile]:
        """The data files, the oldest first. One whose statistics are missing has -1 for its rows."""
        files = []
        facts = self._adds.select([name for name in _FACTS if name in self._adds.column_names])
        for number, add in enumerate(facts.to_pylist()):
            partition, vector = (tuple((add.get(name) or {}).values()) for name in _FACTS[-2:])
            rows = -1 if add["num_records"] is None else add["num_records"]
            files.append(
                DataFile(
                    add["path"], rows, add["size_bytes"], partition, vector or None, add | {"number": number}
                )
            )
        return files

    def partition_values(self, file: DataFile) -> dict[str, Any]:
        """A file's value for each column that the table is partitioned by."""
        assert isinstance(file.partition, tuple)
        return dict(zip(self.partition_by, file.partition, strict=True))

    def bounds(self, file: DataFile, stored_name: str) -> tuple[Any, Any] | None:
        """The least and the greatest value of a column in a file, if the log has them."""
        if "min" not in self._adds.column_names:
            return None
        found = (self._adds[side][file.entry["number"]].get(stored_name) for side in ("min", "max"))
        least, greatest = (None if bound is None else bound.as_py() for bound in found)
        return None if least is None or greatest is None else (least, greatest)

    def deleted_rows(self, file: DataFile) -> Positions:
        """The rows that a file's deletion vector removes."""
        return self._vectors[_plain(file.path)] if file.deletes else NO_POSITIONS

    @cached_property
    def _vectors(self) -> dict[str, Positions]:
        found = {}
        for batch in pa.RecordBatchReader.from_stream(self.delta.deletion_vectors()):
            for path, live in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
                name = _plain(path).removeprefix(f"{_plain(self.delta.table_uri).rstrip('/')}/")
                found[name] = np.flatnonzero(~live.values.to_numpy(zero_copy_only=False))
        return found


def _plain(path: str) -> str:
    """A path with no escapes, of which deltalake and Spark have different ideas."""
    while (unescaped := unquote(path)) != path:
        path = unescaped
    return path
