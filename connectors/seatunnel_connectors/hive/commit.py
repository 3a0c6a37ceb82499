"""Publishes a load: first the files, and then what the metastore must know. Each step is safe to repeat."""

from __future__ import annotations

import base64
import copy
import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any, TypeAlias

from hive_metastore import ttypes
from thrift import TSerialization

from seatunnel_connectors.file.filesystems.base import FileSystem
from seatunnel_connectors.file.sink.commit import FileCommitter
from seatunnel_connectors.hive.metastore import Metastore
from seatunnel_connectors.hive.options import HiveOptions
from seatunnel_connectors.hive.stores import Stores
from seatunnel_connectors.hive.tables import partition_name, storage_of
from seatunnel_connectors.hive.targets import Target
from seatunnel_core.api import (
    ConfigError,
    DataError,
    Json,
    SinkAggregatedCommitter,
    TableId,
    Transaction,
    TransientError,
)

CREATED_BY = "seatunnel.created.by"
"""The property of a table that we create. It holds the name of the transaction."""


class Overwrite(enum.Enum):
    """What a commit takes away."""

    NOTHING = enum.auto()
    WRITTEN_PARTITIONS = enum.auto()
    """A table with no partitions counts as one."""
    EVERYTHING = enum.auto()


CommitPlan: TypeAlias = Callable[[], Iterable[tuple[Target, list[TableId], Overwrite]]]
"""Gives each target as it is now, with the inputs that go there. Only `combine` calls it."""


def shape_of(record: Any) -> Json:
    """All about a table that its staged files depend on."""
    fields = [[field.name, field.type] for field in (*record.sd.cols, *(record.partitionKeys or ()))]
    storage = storage_of(record, record.sd, record.tableName)
    return {"fields": fields, "format": storage.format, "settings": storage.settings}


class HiveCommitter(SinkAggregatedCommitter):
    """Commits the tables of one sink, one after another."""

    def __init__(
        self,
        options: HiveOptions,
        stores: Stores,
        transaction: Transaction,
        plan: CommitPlan,
    ) -> None:
        self._options, self._stores, self._transaction, self._plan = options, stores, transaction, plan
        self._metastore = Metastore(options)

    def combine(self, infos: Sequence[Json]) -> Json:
        loads = []
        for target, inputs, overwrite in self._plan():
            own = [load for info in infos for load in info if load["table"] == str(target.id)]
            loads.append(self._combine(target, inputs, overwrite, own))
        return {"servers": [list(server) for server in self._options.servers()], "tables": loads}

    def _combine(
        self, target: Target, inputs: list[TableId], overwrite: Overwrite, staged: list[Json]
    ) -> Json:
        partitions = {name: place for load in staged for name, place in load["partitions"].items()}
        now = target.find({name: place["values"] for name, place in partitions.items()})
        shape = shape_of(target.record)
        if any(load["shape"] != shape or load["folder"] != str(target.folder) for load in staged) or any(
            place["folder"] != str(now[name].folder) for name, place in partitions.items()
        ):
            raise TransientError(f"the Hive table {target.id} was altered while its rows were written.")
        folders = {place.folder for place in now.values()}
        touched = dict.fromkeys(tuple(place["values"]) for place in partitions.values())
        parts: set[PurePath] | None = None
        if overwrite is Overwrite.WRITTEN_PARTITIONS and target.keys:
            alike = [partition for _, partition in target.registered(partitions)]
            parts = folders | set(map(target.folder_of, alike))
            touched |= dict.fromkeys(tuple(partition.values) for partition in alike)
        elif overwrite is not Overwrite.NOTHING and target.keys and not target.is_new:
            every = self._metastore.partitions(target.id, self._metastore.partition_names(target.id))
            parts = folders | set(map(target.folder_of, every))
        files = self._files(target.system, dict.fromkeys(inputs, target.folder), overwrite, parts)
        load = {
            "table": str(target.id),
            "location": target.record.sd.location,
            "shape": shape,
            "partitions": list(map(list, touched)),
            "files": files.combine([load["files"] for load in staged]),
            "empties_all": parts is not None and overwrite is Overwrite.EVERYTHING,
        }
        if target.is_new:
            record = copy.deepcopy(target.record)
            record.parameters[CREATED_BY] = self._transaction.name
            record.owner = self._options.remote_user
            load["create"] = base64.b64encode(TSerialization.serialize(record)).decode()
            old = self._metastore.table(target.id)
            load["replaces"] = _identity(old) if old and overwrite is Overwrite.EVERYTHING else None
        return load

    def _files(
        self,
        system: FileSystem,
        folders: Mapping[TableId, PurePath],
        overwrite: Overwrite,
        parts: set[PurePath] | None,
    ) -> FileCommitter:
        overwritten = set() if overwrite is Overwrite.NOTHING else set(folders.values())
        return FileCommitter(
            system,
            self._transaction,
            folders,
            overwritten=overwritten,
            empty_files=lambda written: [],
            merger=None,
            parts=parts,
        )

    def commit(self, info: Json) -> None:
        if not any(tuple(server) in self._options.servers() for server in info["servers"]):
            host, port = info["servers"][0]
            message = f"a load waits to be published in the metastore {host}:{port}. Name that until it is."
            raise ConfigError(message, option="metastore_uri")
        for load in info["tables"]:
            table = TableId.parse(load["table"])
            record = self._metastore.table(table)
            is_replaced = record is not None and _identity(record) == load.get("replaces")
            if not is_replaced and (record or "create" not in load):
                self._check_unchanged(record, load)
            system, _ = self._stores.at(load["location"])
            self._files(system, {}, Overwrite.NOTHING, None).commit(load["files"])
            if is_replaced:
                self._metastore.forget_table(table)
            if is_replaced or record is None:
                new = TSerialization.deserialize(ttypes.Table(), base64.b64decode(load["create"]))
                self._metastore.create_table(new)
            self._register(table, load)

    def _check_unchanged(self, record: Any, load: Json) -> None:
        """Columns may have been added since the decision. Anything else would misplace or garble the rows."""
        if record and self._stores.at(record.sd.location) == self._stores.at(load["location"]):
            now, then = shape_of(record), load["shape"]
            keys = len(record.partitionKeys or ())
            kept = now["fields"][: len(then["fields"]) - keys] + now["fields"][len(now["fields"]) - keys :]
            if now | {"fields": kept} == then:
                return
        raise DataError(f"the Hive table {load['table']} was dropped or altered since its rows were staged.")

    def _register(self, table: TableId, load: Json) -> None:
        if not (load["files"]["publish"] or load["files"]["remove"]):
            return
        metastore, record = self._metastore, self._metastore.table(table)
        self._check_unchanged(record, load)
        keys = [key.name for key in record.partitionKeys or ()]
        wanted = {partition_name(keys, values): values for values in load["partitions"]}
        touched = metastore.partition_names(table) if load["empties_all"] else list(wanted)
        existing = list(metastore.partitions(table, touched))
        metastore.drop_statistics(table, record, existing)
        known = {partition_name(keys, partition.values) for partition in existing}
        added = []
        for name in (name for name in wanted if name not in known):
            descriptor = copy.copy(record.sd)
            descriptor.location = f"{record.sd.location.rstrip('/')}/{name}"
            added.append(ttypes.Partition(wanted[name], table.database, table.name, 0, 0, descriptor, {}))
        metastore.add_partitions(table, added)


def _identity(record: Any) -> Json:
    """What tells a table from a later one of its name, so that a stale run cannot drop that."""
    return [record.createTime, (record.parameters or {}).get(CREATED_BY)]
