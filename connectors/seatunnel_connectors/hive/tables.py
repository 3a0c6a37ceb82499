"""What the metastore's record of a table or a partition says, and which of them we refuse."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from seatunnel_connectors.hive.types import to_column
from seatunnel_core.api import Column, ConfigError, TableId

_IO = "org.apache.hadoop.hive.ql.io"
FORMATS = {
    "text": (
        "org.apache.hadoop.mapred.TextInputFormat",
        f"{_IO}.HiveIgnoreKeyTextOutputFormat",
        "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
    ),
    "parquet": (
        f"{_IO}.parquet.MapredParquetInputFormat",
        f"{_IO}.parquet.MapredParquetOutputFormat",
        f"{_IO}.parquet.serde.ParquetHiveSerDe",
    ),
    "orc": (f"{_IO}.orc.OrcInputFormat", f"{_IO}.orc.OrcOutputFormat", f"{_IO}.orc.OrcSerde"),
}
"""Each format's classes: for input, for output, and its SerDe."""
_ABOUT_FILES = re.compile(r"serialization\.|hive\.serialization\.|parquet\.|orc\.|skip\.|.*\.delim$")
_NOT_FOLLOWED = (
    "timestamp.formats",
    "textinputformat.record.delimiter",
    "skip.footer.line.count",
    "serialization.last.column.takes.rest",
)
_ESCAPED = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")


@dataclass(frozen=True)
class Storage:
    """How a table or a partition keeps its rows. It is plain data, and holds no secret."""

    format: str
    settings: dict[str, str]
    """Those of the SerDe and of the table that are about the files."""
    width: int
    """How many of the table's columns it has. An old partition lacks those that were added since."""


def storage_of(table: Any, descriptor: Any, name: str) -> Storage:
    """The storage of a table's own descriptor, or of a partition's. Raises ConfigError for an unknown one."""
    classes = descriptor.inputFormat, descriptor.serdeInfo.serializationLib
    kind = next((kind for kind, known in FORMATS.items() if known[::2] == classes), None)
    if kind is None:
        spelled = " and ".join(str(one).rpartition(".")[2] for one in classes)
        raise _refusal(name, f"is stored with {spelled}", "Only text, Parquet and ORC are supported")
    # As in Hive, a table's property wins over the SerDe's.
    given = (descriptor.serdeInfo.parameters or {}) | (table.parameters or {})
    for key in _NOT_FOLLOWED if kind == "text" else ():
        if given.get(key, "").lower() not in ("", "0", "false"):
            raise _refusal(name, f"has the setting {key}", "That is not supported")
    settings = {k: v for k, v in sorted(given.items()) if _ABOUT_FILES.match(k) and "encrypt" not in k}
    return Storage(kind, settings, len(descriptor.cols))


def _find_obstacle(table: Any) -> tuple[str, str] | None:
    """Why a table's files are not simply its rows, and what to do instead."""
    given = {key: str(value).lower() for key, value in (table.parameters or {}).items()}
    provider = given.get("spark.sql.sources.provider", "hive")
    if "VIEW" in (table.tableType or ""):
        return "is a view", "Name the tables under it"
    if given.get("transactional") == "true":
        return "is transactional (ACID)", "Copy it to an external table first"
    if given.get("table_type") == "iceberg":
        return "is an Iceberg table", "Use the Iceberg connector"
    if provider == "delta":
        return "is a Delta table", "Use the DeltaLake connector"
    if handler := given.get("storage_handler"):
        return f"has the storage handler {handler}", "Use the connector of that system"
    if provider not in ("hive", "parquet", "orc"):
        return f"is Spark's own, of the provider {provider}", "Read its folder with a file connector"
    is_divided = given.get("spark.sql.sources.schema.numPartCols", "0") != "0"
    if provider != "hive" and is_divided and given.get("spark.sql.partitionProvider") != "catalog":
        return "has partitions that only Spark knows", "Run MSCK REPAIR TABLE in Spark"
    return None


def check_readable(table: Any) -> None:
    """Raise ConfigError for a table that we would read wrongly."""
    if obstacle := _find_obstacle(table):
        raise _refusal(str(id_of(table)), *obstacle)
    storage_of(table, table.sd, str(id_of(table)))


def check_writable(table: Any, descriptor: Any, name: str) -> None:
    """Raise ConfigError for a table or a partition whose readers would misread the files that we add."""
    given, settings = table.parameters or {}, storage_of(table, descriptor, name).settings
    advice = "Write to another table, and INSERT from there in Hive"
    if (descriptor.numBuckets or 0) > 0 or "spark.sql.sources.schema.numBuckets" in given:
        raise _refusal(name, "is bucketed", advice)
    if descriptor.storedAsSubDirectories:
        raise _refusal(name, "is skewed, and stored as directories", advice)
    if given.get("immutable", "").lower() == "true":
        raise _refusal(name, "is immutable", advice)
    if settings.get("skip.header.line.count", "0") != "0":
        raise _refusal(name, "skips the first lines of each file", advice)
    if [(c.name, c.type) for c in descriptor.cols] != [(c.name, c.type) for c in table.sd.cols]:
        raise _refusal(name, "has other columns than its table", "Alter the table with CASCADE")


def _refusal(name: str, fact: str, advice: str) -> ConfigError:
    return ConfigError(f"the Hive table {name} {fact}. {advice}.", option="table_name")


def id_of(table: Any) -> TableId:
    """The id of a table's record."""
    return TableId(table.tableName, table.dbName)


def columns_of(table: Any, fields: Sequence[Any] | None) -> tuple[Column, ...]:
    """Some of a table's fields as columns."""
    columns = []
    for field in fields or ():
        try:
            columns.append(to_column(field.name, field.type, field.comment))
        except ValueError:
            fact = f"has the column {field.name!r} of type {field.type}"
            raise _refusal(str(id_of(table)), fact, "That type is not supported") from None
    return tuple(columns)


def partition_name(keys: Sequence[str], values: Sequence[str]) -> str:
    """A partition's name and folder, with exactly the escapes that the metastore gives it."""

    def escaped(text: str) -> str:
        return _ESCAPED.sub(lambda mark: f"%{ord(mark[0]):02X}", text)

    return "/".join(f"{escaped(key)}={escaped(value)}" for key, value in zip(keys, values, strict=True))
