"""Makes the next version of a Delta table, by writing its file in the log.

deltalake's own calls will not do. They cannot put rows, new columns and a change feed in one commit. And they
spell a path anew when they remove a file, so that one which Spark has named `city=Zürich/...` stays in the
table beside its successor. Nor can Spark open a table that they create with a key and a timestamp.
"""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from seatunnel_connectors.lake.delta.layout import DeltaLayout, file_statistics, partition_text
from seatunnel_connectors.lake.delta.log import Log
from seatunnel_connectors.lake.delta.markers import marker_actions
from seatunnel_connectors.lake.delta.protocol import next_protocol
from seatunnel_connectors.lake.delta.schemas import KEY_SETTING, described_fields
from seatunnel_connectors.lake.paths import local_path, partition_folder
from seatunnel_connectors.lake.storage import Access, create_exclusively, place_locally, upload
from seatunnel_connectors.lake.table import Commit, ConflictError, DataFile, NewFile

_ENGINE = "seatunnel-dagster"


def create_table(location: str, layout: DeltaLayout, settings: Mapping[str, str], access: Access) -> None:
    """Write the first version, which has no rows, unless another writer just has."""
    now = int(time.time() * 1000)
    actions = [
        {"commitInfo": {"timestamp": now, "operation": "CREATE TABLE", "engineInfo": _ENGINE}},
        {"protocol": next_protocol(None, layout.shape.schema, settings)},
        {"metaData": {"id": str(uuid.uuid4()), "createdTime": now, **_definition(layout, settings, None)}},
    ]
    _write_version(location, 0, actions, access)


def _write_version(location: str, number: int, actions: Iterable[Any], access: Access) -> bool:
    lines = "".join(f"{json.dumps(action)}\n" for action in actions)
    return create_exclusively(f"{location}/_delta_log/{number:020}.json", lines.encode(), access)


def _definition(layout: DeltaLayout, settings: Mapping[str, str], log: Log | None) -> dict[str, Any]:
    """What the log's metadata says of a table's columns, partitions and settings."""
    names = {origin: name for name, origin in layout.shape.origins.items()}
    key = layout.anew.key if layout.anew else [names.get(name, name) for name in (log.key if log else ())]
    declared = {KEY_SETTING: json.dumps(list(key))} if key or KEY_SETTING in settings else {}
    fields = described_fields(layout.shape, log.schema if log else pa.schema([]), log.fields if log else {})
    return {
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": layout.partition_by,
        "configuration": {**settings, **declared},
    }


class VersionWriter:
    """One try at one commit."""

    def __init__(self, log: Log, commit: Commit) -> None:
        assert isinstance(commit.layout, DeltaLayout)
        self._log, self._commit, self._layout = log, commit, commit.layout
        self._now = int(time.time() * 1000)
        self._changes_rows = commit.marker is not None

    def commit(self, gone: list[DataFile]) -> None:
        """Raises ConflictError if the next version exists."""
        log, number = self._log, self._log.number + 1
        if not _write_version(log.location, number, self._actions(gone), log.access):
            raise ConflictError(f"version {number} exists")

    def _actions(self, gone: list[DataFile]) -> Iterator[dict[str, Any]]:
        commit = self._commit
        operation = "MERGE" if commit.dropped else "WRITE"
        facts = {
            "timestamp": self._now,
            "operation": operation if self._changes_rows else "OPTIMIZE",
            "operationParameters": {"mode": "Overwrite" if commit.empties else "Append"},
            "readVersion": self._log.number,
            "isBlindAppend": not (gone or commit.identity),
            "engineInfo": _ENGINE,
        }
        yield {"commitInfo": facts}
        if self._layout.anew or self._layout.shape.schema != self._log.schema:
            yield from self._alterations()
        if commit.marker:
            yield from marker_actions(commit.marker, self._log.number + 1, self._now)
        for old in gone:
            yield {"remove": self._removal(old)}
        for file in commit.added:
            statistics = file_statistics(file.local, self._layout)
            added = {"modificationTime": self._now, "dataChange": self._changes_rows, "stats": statistics}
            yield {"add": self._place(file, "", "part") | added}
        for file in commit.feed:
            yield {"cdc": self._place(file, "_change_data/", "cdc") | {"dataChange": False}}

    def _alterations(self) -> Iterator[dict[str, Any]]:
        log, old = self._log, self._log.delta.metadata()
        if protocol := next_protocol(log.delta.protocol(), self._layout.shape.schema, log.settings):
            yield {"protocol": protocol}
        same = {
            "id": old.id,
            "name": old.name,
            "description": old.description,
            "createdTime": old.created_time,
        }
        yield {"metaData": same | _definition(self._layout, log.settings, log)}

    def _place(self, file: NewFile, folder: str, prefix: str) -> dict[str, Any]:
        values = dict(zip(self._layout.partition_by, map(partition_text, file.partition), strict=True))
        if file.placed is None:
            path = f"{folder}{partition_folder(values)}{prefix}-{uuid.uuid4()}.parquet"
            if root := local_path(self._log.location):
                place_locally(file.local, root / path)
            else:
                upload(file.local, self._log.filesystem.open_output_stream(path))
            file.placed = path
        return {"path": file.placed, "partitionValues": values, "size": file.local.stat().st_size}

    def _removal(self, file: DataFile) -> dict[str, Any]:
        values = {name: partition_text(value) for name, value in self._log.partition_values(file).items()}
        action = {"path": file.path, "deletionTimestamp": self._now, "dataChange": self._changes_rows}
        action |= {"extendedFileMetadata": True, "partitionValues": values, "size": file.size}
        if vector := file.entry.get("deletion_vector"):  # a file goes by its path and its vector together
            action["deletionVector"] = {name: value for name, value in vector.items() if value is not None}
        return action
