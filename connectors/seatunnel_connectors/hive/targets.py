"""One table of the Hive sink, and how rows become its files."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.file.options import FileSinkOptions
from seatunnel_connectors.file.partitions import NULL_PARTITION, group_rows
from seatunnel_connectors.file.sink.writer import Layout, Part
from seatunnel_connectors.formats.files.base import FormatWriter
from seatunnel_connectors.hive.formats import create_writer, encoding_of
from seatunnel_connectors.hive.metastore import Metastore
from seatunnel_connectors.hive.stores import Stores
from seatunnel_connectors.hive.tables import (
    Storage,
    check_readable,
    check_writable,
    columns_of,
    id_of,
    partition_name,
    storage_of,
)
from seatunnel_connectors.hive.text import render_scalar
from seatunnel_connectors.hive.types import as_hive_sees
from seatunnel_core.api import BadValueError, Column, ConfigError, Table, convert
from seatunnel_core.kit.bad_rows import refuse_rows

_CODECS = {
    "text": {"none": "txt", "gzip": "txt.gz", "bzip2": "txt.bz2", "zstd": "txt.zst", "lzo": "txt.lzo"},
    "parquet": dict.fromkeys(("none", "snappy", "gzip", "zstd"), "parquet"),
    "orc": dict.fromkeys(("none", "snappy", "zlib", "lz4", "zstd"), "orc"),
}
"""Those that Hive reads, each with its extension, by which Hive knows the codec of text."""
_CODEC_SETTINGS = {"parquet": "parquet.compression", "orc": "orc.compress"}
_MAX_NAME_BYTES = 255


class _HiveLayout(Layout):
    """How rows become the files of one kind of storage. They are staged under the table's folder."""

    def __init__(self, storage: Storage, options: FileSinkOptions, table: Table, folder: PurePath) -> None:
        self._storage = storage
        super().__init__(options, table, folder)

    def create_format(self, table: Table) -> FormatWriter:
        return create_writer(self._storage, self.options, table)


class Place(NamedTuple):
    """A partition that rows go to."""

    values: list[str]
    folder: PurePath
    layout: Layout


class Target:
    """A table that exists, or that the commit will create."""

    def __init__(
        self,
        record: Any,
        metastore: Metastore,
        stores: Stores,
        *,
        is_new: bool,
        codec: str | None,
        int96: bool,
    ) -> None:
        self.record, self.id, self.is_new = record, id_of(record), is_new
        check_readable(record)
        check_writable(record, record.sd, str(self.id))
        self._metastore, self._stores, self._codec, self._int96 = metastore, stores, codec, int96
        self.system, self.folder = stores.at(record.sd.location)
        self._stored = Table(self.id, columns_of(record, record.sd.cols))
        self.keys = columns_of(record, record.partitionKeys)
        self._layouts: dict[str, Layout] = {}
        self.layout = self._layout(record.sd, str(self.id))

    def check_input(self, table: Table) -> None:
        """Raise ConfigError unless each of the input's columns has a place, and the partitions are known."""
        given = [name.lower() for name in table.names]
        known = [column.name for column in (*self._stored.columns, *self.keys)]
        for name in given:
            if name not in known or given.count(name) > 1:
                raise ConfigError(
                    f"the Hive table {self.id} has no column of its own for {name!r}. Add it there, or leave "
                    f"it out with a Filter. It has: {', '.join(known)}."
                )
        if lacking := [key.name for key in self.keys if key.name not in given]:
            raise ConfigError(f"the Hive table {self.id} is partitioned by {lacking[0]!r}. Add that column.")

    def divide(self, data: pa.RecordBatch, places: dict[str, Place]) -> list[Part]:
        """Encode rows, and divide them among their folders. `places` gains the partitions that they go to."""
        stored = pa.record_batch([_fitted(data, c) for c in self._stored.columns], self._stored.arrow_schema)
        if not self.keys:
            return self.layout.divide(stored)
        groups = {}
        for values, rows in group_rows([_partition_text(data, key) for key in self.keys]):
            spelled = [NULL_PARTITION if value is None else value for value in values]
            groups[self._name(spelled, rows[0].as_py())] = spelled, rows
        found = self.find({name: values for name, (values, _) in groups.items() if name not in places})
        chosen = {name: places.get(name) or found[name] for name in groups}
        encoded = {layout: layout.format.encode(stored) for layout in {p.layout for p in chosen.values()}}
        places |= found
        return [(p.layout, str(p.folder), encoded[p.layout].take(groups[n][1])) for n, p in chosen.items()]

    def _name(self, values: Sequence[str], row: int) -> str:
        name = partition_name([key.name for key in self.keys], values)
        for key, part in zip(self.keys, name.split("/"), strict=True):
            if len(part.encode()) > _MAX_NAME_BYTES:
                raise BadValueError("the value is too long for a partition. Shorten it.", row, key.name)
        return name

    def find(self, wanted: dict[str, list[str]]) -> dict[str, Place]:
        """Where the rows of these partitions go, which are given by name with their values."""
        places = {name: Place(values, self.folder / name, self.layout) for name, values in wanted.items()}
        for partition in () if self.is_new else self._metastore.partitions(self.id, list(wanted)):
            name = partition_name([key.name for key in self.keys], partition.values)
            label = f"{self.id} in its partition {name}"
            check_writable(self.record, partition.sd, label)
            places[name] = Place(
                partition.values, self.folder_of(partition), self._layout(partition.sd, label)
            )
        return places

    def folder_of(self, partition: Any) -> PurePath:
        """The folder of a partition's record."""
        system, folder = self._stores.at(partition.sd.location)
        if system is not self.system:
            raise ConfigError(
                f"a partition of the Hive table {self.id} is at {partition.sd.location}, on another "
                "filesystem than the table. It cannot be written. Move it."
            )
        return folder

    def _layout(self, descriptor: Any, name: str) -> Layout:
        storage = storage_of(self.record, descriptor, name)
        if (key := repr(storage)) not in self._layouts:
            codecs = _CODECS[storage.format]
            own = storage.settings.get(_CODEC_SETTINGS.get(storage.format, ""), "").lower()
            codec = self._codec or (own if own in codecs else "none")
            if codec not in codecs:
                message = f"Hive's {storage.format} files may use {', '.join(codecs)}. Choose one of those."
                raise ConfigError(message, option="compress_codec")
            options = {"path": "-", "file_format_type": storage.format, "encoding": encoding_of(storage)}
            options |= {"compress_codec": codec, "filename_extension": codecs[codec]}
            chosen = FileSinkOptions.model_validate(
                {**options, "parquet_avro_write_timestamp_as_int96": self._int96}
            )
            self._layouts[key] = _HiveLayout(storage, chosen, self._stored, self.folder)
        return self._layouts[key]


def _fitted(data: pa.RecordBatch, column: Column) -> pa.Array:
    """The input's values for one of the table's columns, in its type."""
    name = next((name for name in data.schema.names if name.lower() == column.name), None)
    if name is None:
        return pa.nulls(len(data), column.type)
    array = data[name] if pa.types.is_string(column.type) else as_hive_sees(data[name])
    array = convert(array, Column(name, column.type))
    if column.length:
        reason = f"Hive would cut the value to {column.length} characters. Widen the column."
        refuse_rows(pc.greater(pc.utf8_length(array), column.length), reason, name)
    return array


def _partition_text(data: pa.RecordBatch, key: Column) -> pa.StringArray:
    array = _fitted(data, key)
    try:
        text = render_scalar(array)
    except BadValueError as error:
        raise BadValueError(error.message, error.index, key.name) from None
    is_lost = pc.match_substring_regex(text, f"^(|{NULL_PARTITION})$|\\x00")
    refuse_rows(
        is_lost, "Hive has no partition for this value, and would read it as NULL. Change it.", key.name
    )
    return text
