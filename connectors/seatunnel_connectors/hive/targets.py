"""One table of the Hive sink, and how rows become its files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import PurePath
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.file.options import FileSinkOptions
from seatunnel_connectors.file.partitions import NULL_PARTITION, group_rows
from seatunnel_connectors.file.sink.writer import Layout, Part
from seatunnel_connectors.formats.files.base import FormatWriter
from seatunnel_connectors.formats.files.columnar.scalars import by_row, change_scalars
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
from seatunnel_connectors.hive.types import as_hive_sees, lengths_in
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
_MAX_PARTITION_CHARACTERS = 767
"""Of a whole name, in the metastore's database."""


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
        for key in self.keys:
            if pa.types.is_nested(key.type) or pa.types.is_binary(key.type):
                message = f"the Hive table {self.id} is partitioned by {key.name!r}, whose type has no text."
                raise ConfigError(f"{message} Make it a string.")
        fields = (*record.sd.cols, *(record.partitionKeys or ()))
        self._lengths = {field.name.lower(): lengths_in(field.type) for field in fields}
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
        arrays = [self._fitted(data, column) for column in self._stored.columns]
        stored = pa.record_batch(arrays, self._stored.arrow_schema)
        if not self.keys:
            return self.layout.divide(stored)
        groups = {}
        for values, rows in group_rows([_partition_text(self._fitted(data, key), key) for key in self.keys]):
            spelled = [NULL_PARTITION if value is None else value for value in values]
            groups[self._name(spelled, rows[0].as_py())] = spelled, rows
        found = self.find({name: values for name, (values, _) in groups.items() if name not in places})
        chosen = {name: places.get(name) or found[name] for name in groups}
        encoded = {layout: layout.format.encode(stored) for layout in {p.layout for p in chosen.values()}}
        places |= found
        return [(p.layout, str(p.folder), encoded[p.layout].take(groups[n][1])) for n, p in chosen.items()]

    def _fitted(self, data: pa.RecordBatch, column: Column) -> pa.Array:
        """The input's values for one of the table's columns, in its type."""
        name = next((name for name in data.schema.names if name.lower() == column.name), None)
        if name is None:
            return pa.nulls(len(data), column.type)
        array = data[name] if pa.types.is_string(column.type) else as_hive_sees(data[name])
        array = convert(array, Column(name, column.type))
        if any(lengths := self._lengths[column.name]):
            checks = [partial(_refuse_longer, length) for length in lengths]
            by_row(lambda rows: change_scalars(rows, iter(checks)), array, name)
        return array

    def _name(self, values: Sequence[str], row: int) -> str:
        name = partition_name([key.name for key in self.keys], values)
        for key, part in zip(self.keys, name.split("/"), strict=True):
            if len(part.encode()) > _MAX_NAME_BYTES or len(name) > _MAX_PARTITION_CHARACTERS:
                raise BadValueError("the value is too long for a partition. Shorten it.", row, key.name)
        return name

    def find(self, wanted: dict[str, list[str]]) -> dict[str, Place]:
        """Where the rows of these partitions go, which are given by name with their values."""
        places = {name: Place(values, self.folder / name, self.layout) for name, values in wanted.items()}
        for name, partition in self.registered(wanted):
            label = f"{self.id} in its partition {name}"
            check_writable(self.record, partition.sd, label)
            places[name] = Place(
                partition.values, self.folder_of(partition), self._layout(partition.sd, label)
            )
        return places

    def registered(self, names: Iterable[str]) -> list[tuple[str, Any]]:
        """The records of the partitions that have these values, each with our name for it.

        A value that is no string has many spellings: `month=01` and `month=1` are one month to a query.
        """
        ours = {own: name for name in names for own in (name, *self._other_spellings.get(name, ()))}
        keys = [key.name for key in self.keys]
        found = () if self.is_new else self._metastore.partitions(self.id, list(ours))
        records = {partition_name(keys, partition.values): partition for partition in found}
        return [(name, records[own]) for own, name in ours.items() if own in records]

    @cached_property
    def _other_spellings(self) -> dict[str, list[str]]:
        """The names of registered partitions, by the name that we would give them where that differs."""
        others: dict[str, list[str]] = {}
        if not self.is_new and any(key.type != pa.string() for key in self.keys):
            for own in sorted(self._metastore.partition_names(self.id)):
                parts = zip(self.keys, own.split("/"), strict=True)
                values = [_respelled(unquote(part.partition("=")[2]), key.type) for key, part in parts]
                if (name := partition_name([key.name for key in self.keys], values)) != own:
                    others.setdefault(name, []).append(own)
        return others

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


def _refuse_longer(length: int, array: pa.Array) -> pa.Array:
    if length:
        reason = f"Hive would cut the value to {length} characters. Widen the column."
        refuse_rows(pc.greater(pc.utf8_length(array), length), reason)
    return array


@lru_cache(1 << 14)
def _respelled(value: str, kind: pa.DataType) -> str:
    """A partition's value as we would spell it, or as it is if it is none of its type."""
    with suppress(BadValueError):
        return render_scalar(convert(pa.array([value]), Column("", kind)))[0].as_py() or value
    return value


def _partition_text(array: pa.Array, key: Column) -> pa.StringArray:
    try:
        text = render_scalar(array)
    except BadValueError as error:
        raise BadValueError(error.message, error.index, key.name) from None
    is_lost = pc.match_substring_regex(text, f"^(|{NULL_PARTITION})$|\\x00")
    refuse_rows(
        is_lost, "Hive has no partition for this value, and would read it as NULL. Change it.", key.name
    )
    return text
