"""One table of the Hive source: its columns, its files and their rows."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import Any, ClassVar
from urllib.parse import unquote

import pyarrow as pa

from seatunnel_connectors.file.compression.codecs import open_unpacked
from seatunnel_connectors.file.filesystems.base import File
from seatunnel_connectors.file.partitions import NULL_PARTITION
from seatunnel_connectors.file.source.plugin import PIECE_BYTES
from seatunnel_connectors.formats.files.base import Extent, FormatReader, Input, Rows
from seatunnel_connectors.hive.formats import create_reader
from seatunnel_connectors.hive.metastore import Metastore
from seatunnel_connectors.hive.options import HiveOptions
from seatunnel_connectors.hive.stores import Stores
from seatunnel_connectors.hive.tables import Storage, check_readable, columns_of, partition_name, storage_of
from seatunnel_core.api import (
    BadRow,
    Batch,
    Column,
    ConfigError,
    DataError,
    JobContext,
    Json,
    SeaTunnelError,
    SourceSplit,
    SplitRows,
    Table,
    TableId,
    option,
)

log = logging.getLogger("seatunnel.hive")

_HADOOPS_OWN_CODECS = (".snappy", ".lz4", ".lzo_deflate")


class ReadingOptions(HiveOptions):
    """The options of one table of the Hive source."""

    ignored: ClassVar[tuple[str, ...]] = (*HiveOptions.ignored, "compress_codec")

    table_name: str | None = option(None, doc="Required. `database.table`.")
    use_regex: bool = option(False, doc="`table_name` is two regexes, in which `\\.` is any character.")
    read_partitions: list[str] = option([], doc="Read only these, such as `day=1` or `day=1/kind=a`.")
    read_columns: list[str] = option([], doc="Keep only these columns, in this order.")
    parse_partition_from_path: bool = option(True, doc="Add the partition columns, as strings.")
    null_format: str | None = option(None, doc="Text: what stands for NULL. The default is the table's.")


class Reading:
    """One table. It connects only when it is loaded."""

    def __init__(self, table: TableId, options: ReadingOptions, job: JobContext) -> None:
        self.id, self._options = table, options
        self._metastore, self._stores = Metastore(options), Stores(options, job)
        self._warned: set[str] = set()

    @cached_property
    def _record(self) -> Any:
        if (record := self._metastore.table(self.id)) is None:
            message = f"there is no Hive table {self.id}. Create it, or correct its name."
            raise ConfigError(message, option="table_name")
        check_readable(record)
        return record

    @cached_property
    def _stored(self) -> Table:
        return Table(self.id, columns_of(self._record, self._record.sd.cols))

    @cached_property
    def _keys(self) -> list[str]:
        return [key.name.lower() for key in self._record.partitionKeys or ()]

    @cached_property
    def output(self) -> Table:
        """The table as the source gives it."""
        options = self._options
        keys = tuple(Column(key, pa.string()) for key in self._keys)
        chosen = [name.lower() for name in options.read_columns] or self._stored.names
        chosen = chosen + self._keys * options.parse_partition_from_path
        whole = replace(self._stored, columns=self._stored.columns + keys)
        return whole.select(list(dict.fromkeys(chosen)), "read_columns")

    def load(self) -> Table:
        """Ask the metastore for the table. Raises if it is missing, or cannot be read."""
        return self.output

    def keep_private(self, columns: frozenset[str]) -> None:
        """Raise ConfigError if a masked column's values would be stored, as a part of the position."""
        if masked := sorted(columns.intersection(self._keys)):
            raise ConfigError(
                f"the column {masked[0]!r} is masked, but it names the partitions, which are stored as the "
                "job's position. Read the table in a batch job, without resume."
            )

    def list_splits(self) -> Iterator[SourceSplit]:
        """A split for each file that Hive would read."""
        for name, descriptor, values in self._partitions():
            storage = storage_of(self._record, descriptor, f"{self.id}{name and f' in its partition {name}'}")
            if self._options.null_format is not None:
                storage.settings["serialization.null.format"] = self._options.null_format
            system, root = self._stores.at(descriptor.location)
            common = {"table": str(self.id), "location": descriptor.location, "storage": asdict(storage)}
            for path, stamp in system.files(root, follow_links=True) if system.exists(root) else ():
                inner = path.relative_to(root)
                if not stamp:
                    raise DataError(f"{system.label(path)} is a link to nothing. Mend or remove it.")
                if stamp[0] and not any(part.startswith("_") for part in inner.parts):
                    spec = common | {"values": values, "file": str(inner), "stamp": stamp}
                    yield SourceSplit(f"{self.id}:{name}:{inner}:{stamp[0]}:{stamp[1]}", spec)

    def _partitions(self) -> Iterator[tuple[str, Any, list[str]]]:
        """The name, the descriptor and the values of each partition to read."""
        wanted = list(map(self._pattern, self._options.read_partitions))
        if not self._keys:
            yield "", self._record.sd, []
            return
        names = [
            name
            for name in self._metastore.partition_names(self.id)
            if not wanted or any(part in f"/{name}/" or part in f"/{unquote(name)}/" for part in wanted)
        ]
        if wanted and not names:
            log.warning(
                "no partition of the Hive table %s is in read_partitions, so it gives no rows", self.id
            )
        for partition in self._metastore.partitions(self.id, names):
            yield partition_name(self._keys, partition.values), partition.sd, partition.values

    def _pattern(self, spelled: str) -> str:
        """One of `read_partitions` as a part of a name. Raises ConfigError if no partition could have it."""
        if not self._keys:
            raise ConfigError(f"the table {self.id} has no partitions.", option="read_partitions")
        pattern = re.sub("/[^/=]*=", lambda key: key[0].lower(), f"/{spelled.strip('/')}/")
        keys = "".join(re.findall("/[^/=]*=", pattern))
        if not keys or keys not in "".join(f"/{key}=" for key in self._keys):
            form = "/".join(f"{key}=..." for key in self._keys)
            message = f"{spelled!r} can be no partition of {self.id}. Write {form}, or a part of that."
            raise ConfigError(message, option="read_partitions")
        return pattern

    def divide(self, split: SourceSplit, parallelism: int) -> Sequence[SourceSplit]:
        """Cut a large file into pieces for several readers."""
        size = split.spec["stamp"][0]
        count = min(size // PIECE_BYTES, 4 * parallelism)
        if parallelism == 1 or count < 2:
            return []
        try:
            with self._opened(split.spec) as (reader, content):
                cuts = reader.cuts(content, self._stored, size, count)
        except (SeaTunnelError, OSError):
            return []  # its reader will meet the same fault, and report it as this table's
        ends = zip([0, *cuts], [*cuts, None], strict=True) if cuts else ()
        return [SourceSplit(f"{split.split_id}@{a}", split.spec | {"stop": b}, position=a) for a, b in ends]

    def read(self, split: SourceSplit) -> SplitRows:
        """The rows of a file, with the values of its partition."""
        values = [None if value == NULL_PARTITION else value for value in split.spec["values"]]
        constants = dict(zip(self._keys, values, strict=True))
        extent = Extent(split.position, split.spec.get("stop"))
        with self._opened(split.spec) as (reader, content):
            for rows, after in reader.read(content, self._stored, extent, frozenset()):
                yield self._completed(rows, constants), after

    def _completed(self, rows: Rows, constants: dict[str, str | None]) -> Iterator[Batch | BadRow]:
        for element in rows:
            if isinstance(element, BadRow):
                yield element
                continue
            arrays = [
                pa.repeat(pa.scalar(constants[name], pa.string()), len(element))
                if name in constants
                else element.data[name]
                for name in self.output.names
            ]
            data = pa.RecordBatch.from_arrays(arrays, schema=self.output.arrow_schema)
            yield Batch(self.output, data).placed(element.places)

    @contextmanager
    def _opened(self, spec: Json) -> Iterator[tuple[FormatReader, Input]]:
        system, root = self._stores.at(spec["location"])
        file, storage = File(root / spec["file"], spec["stamp"]), Storage(**spec["storage"])
        name = system.label(file.path)
        faults: list[Exception] = []
        opener = system.opener(file, faults.append)
        if storage.format == "text":
            if file.path.suffix in _HADOOPS_OWN_CODECS:
                raise DataError(f"{name} has a codec that only Hadoop reads. Write it with gzip or bzip2.")
            codec = "zlib" if file.path.suffix == ".deflate" else None
            opener = partial(open_unpacked, opener, name, file.stamp[0], codec)
        # Some column must be read, to count the rows.
        names = [one for one in self._stored.names if one in self.output.names] or self._stored.names[:1]
        reader = create_reader(storage, names)
        reader.warned = self._warned
        try:
            yield reader, Input(name, spec["file"], opener)
        except Exception:
            if not faults and system.stamp(file.path) == file.stamp:
                raise
        if faults:  # a format's library may have taken a lost connection for a damaged file
            raise faults[0]
        if system.stamp(file.path) != file.stamp:
            raise DataError(f"{name} has changed or gone since it was listed. Run the job again.")
