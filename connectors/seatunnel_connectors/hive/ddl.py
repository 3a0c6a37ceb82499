"""Makes the record of a new table from `save_mode_create_template`, since a metastore takes no SQL."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from typing import Any

from hive_metastore import ttypes

from seatunnel_connectors.hive.tables import FORMATS
from seatunnel_connectors.hive.types import check_name, split_at_commas, to_column, to_hive
from seatunnel_core.api import Column, ConfigError, TableId

TEMPLATE = "save_mode_create_template"
_DEFAULT_TEMPLATE = "CREATE TABLE t (${rowtype_fields}) STORED AS PARQUET"

_TEXT = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_LIST = rf"""\(((?:{_TEXT}|\([\d, ]*\)|[^()'"])*)\)"""
_START = re.compile(rf"(?is)\s*CREATE\s+(EXTERNAL\s+)?TABLE\s[^(]*{_LIST}")
_FIELD = re.compile(rf"(?is)`?(\w+)`?\s+(.*?)(?:\s+COMMENT\s+({_TEXT}))?")
_CLAUSES = {
    "comment": f"COMMENT ({_TEXT})",
    "partitions": f"PARTITIONED BY {_LIST}",
    "delimited": "ROW FORMAT (DELIMITED)",
    "field.delim": f"FIELDS TERMINATED BY ({_TEXT})",
    "escape.delim": f"ESCAPED BY ({_TEXT})",
    "collection.delim": f"COLLECTION ITEMS TERMINATED BY ({_TEXT})",
    "mapkey.delim": f"MAP KEYS TERMINATED BY ({_TEXT})",
    "line.delim": r"LINES TERMINATED BY ('\\n'|'\n')",
    "serialization.null.format": f"NULL DEFINED AS ({_TEXT})",
    "format": "STORED AS (TEXT(?=FILE)|PARQUET|ORC)(?:FILE)?",
    "location": f"LOCATION ({_TEXT})",
    "properties": f"TBLPROPERTIES {_LIST}",
}
_MAX_COMMENT = 256
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "0": "\0"}


def parse_template(template: str) -> dict[str, str]:
    """The clauses of a statement. Raises ConfigError for any that we cannot follow."""
    template = template or _DEFAULT_TEMPLATE
    if not (start := _START.match(template)):
        raise ConfigError("the template must start CREATE TABLE name (columns).", option=TEMPLATE)
    clauses, rest = {"external": start[1], "fields": start[2]}, template[start.end() :].strip("; \t\r\n")
    while rest:
        for name, pattern in _CLAUSES.items():
            if found := re.match(re.sub(r" (?![\]])", r"\\s*", pattern), rest, re.IGNORECASE):
                clauses[name], rest = found[1], rest[found.end() :].lstrip()
                break
        else:
            words = " ".join(rest.split()[:3])
            message = f"the clause {words!r} is not supported. Create the table in Hive instead."
            raise ConfigError(message, option=TEMPLATE)
    return clauses


def new_table(template: str, table: TableId, columns: Sequence[Column], location: str) -> Any:
    """The record of a table for these columns. `location` is the one that it has by default."""
    values = {"database": table.database, "table": table.name, "table_location": location}
    values["current_timestamp"] = str(int(time.time() * 1000))
    clauses = parse_template(template)

    def text(literal: str) -> str:
        return re.sub(r"\$\{(\w+)\}", value_of, _unquoted(literal))

    def value_of(variable: re.Match[str]) -> str:
        if not (value := values.get(variable[1])):
            raise ConfigError(f"{variable[0]} has no value. Pass `-i {variable[1]}=...`.", option=TEMPLATE)
        return value

    own = [
        ttypes.FieldSchema(check_name(column.name), column.sink_type or to_hive(column.type), column.comment)
        for column in columns
    ]
    keys = _fields(clauses["partitions"], own, []) if "partitions" in clauses else []
    serde = {name: text(value) for name, value in clauses.items() if "." in name}
    serde["serialization.format"] = serde.get("field.delim", "1")
    if "collection.delim" in serde:  # as Hive spelled it until version 3
        serde["colelction.delim"] = serde["collection.delim"]
    pairs = re.findall(rf"({_TEXT})\s*=\s*({_TEXT})", clauses.get("properties", ""))
    properties = {text(key): text(value) for key, value in pairs}
    properties |= {"comment": text(clauses["comment"])} if "comment" in clauses else {}
    properties |= {"EXTERNAL": "TRUE"} if clauses["external"] else {}
    reading, writing, library = FORMATS[clauses.get("format", "text").lower()]
    descriptor = ttypes.StorageDescriptor(
        cols=_fields(clauses["fields"], own, [key.name for key in keys]),
        location=text(clauses["location"]) if "location" in clauses else location,
        inputFormat=reading,
        outputFormat=writing,
        numBuckets=-1,
        serdeInfo=ttypes.SerDeInfo(serializationLib=library, parameters=serde),
        bucketCols=[],
        sortCols=[],
        parameters={},
    )
    _check(descriptor, keys, has_input=bool(columns))
    for field in (*descriptor.cols, *keys):
        field.comment = field.comment and field.comment[:_MAX_COMMENT]  # the metastore refuses a longer one
    kind = "EXTERNAL_TABLE" if clauses["external"] else "MANAGED_TABLE"
    return ttypes.Table(
        table.name, table.database, sd=descriptor, partitionKeys=keys, parameters=properties, tableType=kind
    )


def _check(descriptor: Any, keys: Sequence[Any], *, has_input: bool) -> None:
    """Raise ConfigError for what the metastore would refuse only after the files are published."""
    names = [field.name for field in (*descriptor.cols, *keys)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ConfigError(f"the table would have the column {twice[0]!r} twice. Rename one.", option=TEMPLATE)
    if has_input and not descriptor.cols:
        raise ConfigError("every column is in PARTITIONED BY. Leave one for the files.", option=TEMPLATE)
    if not re.match(r"/|[A-Za-z][\w+.-]*:/", descriptor.location):
        raise ConfigError("LOCATION is relative. Write a URL, or a path from the root.", option=TEMPLATE)


def _fields(listed: str, own: Sequence[Any], keys: Sequence[str]) -> list[Any]:
    """The fields of a list. `${rowtype_fields}` is those of the input that the statement does not name."""
    parts = list(split_at_commas(listed))
    named = {part: _field(part) for part in parts if part != "${rowtype_fields}"}
    taken = {*keys, *(field.name for field in named.values())}
    rest = [field for field in own if field.name not in taken]
    return [field for part in parts for field in ([named[part]] if part in named else rest)]


def _field(spelled: str) -> Any:
    if parts := _FIELD.fullmatch(spelled):
        kind = re.sub(r"\binteger\b", "int", re.sub(r"[\s`]", "", parts[2].lower()))
        try:
            to_column(parts[1], kind)
            return ttypes.FieldSchema(parts[1].lower(), kind, parts[3] and _unquoted(parts[3]))
        except ValueError:
            pass
    message = f"{spelled!r} is not a column with a type that is supported. Write it as in `day string`."
    raise ConfigError(message, option=TEMPLATE)


def _unquoted(literal: str) -> str:
    def character(escape: re.Match[str]) -> str:
        octal, hexadecimal, other = escape.groups()
        return _ESCAPES.get(other, other) if other else chr(int(octal, 8) if octal else int(hexadecimal, 16))

    return re.sub(r"(?s)\\(?:([0-7]{3})|u([0-9a-fA-F]{4})|(.))", character, literal[1:-1])
