"""What the suite needs to know of a connector."""

from __future__ import annotations

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any

from seatunnel_core.api import Table, type_name

SAMPLES: Mapping[str, Sequence[Any]] = {
    "string": ["", " 007 ", "a,\"b\"\n'c' \\ é 😀"],
    "boolean": [True, False],
    "tinyint": [-128, 127],
    "smallint": [-(2**15), 2**15 - 1],
    "int": [-(2**31), 2**31 - 1],
    "bigint": [-(2**63), 2**63 - 1],
    "float": [0.1, -3e38],
    "double": [0.1, 1.7976931348623157e308, 1e-300],
    "decimal(38, 10)": [Decimal("-0.0000000001"), Decimal("9999999999999999999999999999.9999999999")],
    "bytes": [b"", b"\x00\xff\n"],
    "date": [dt.date(1900, 1, 1), dt.date(2262, 2, 28)],
    "time": [dt.time(), dt.time(23, 59, 59, 999999)],
    "timestamp": [dt.datetime(1969, 12, 31, 23, 59, 59, 1), dt.datetime(2024, 3, 10, 2, 30)],
    "timestamp_tz": [dt.datetime(2024, 3, 10, 2, 30, 0, 123456, dt.UTC)],
    "array<string>": [[], ["a", None, ""]],
    "map<string, int>": [[], [("k", 1), ("l", None)]],
    "{a = int, b = string}": [{"a": 1, "b": None}],
}


class Subject(ABC):
    """A new, empty target in the system under test: a table, a folder, a topic.

    Blocks are plugin blocks as mappings: `{"plugin_name": "Weather", "url": ...}`. A connector with only one
    of the two roles gives another connector's block for the other, one that reaches the same data.
    """

    lacks: Collection[str] = ()
    """The types that it does not hold, spelled as the keys of SAMPLES above: `time`, `array<string>`."""
    secret: str | None = None
    """A credential that is in its blocks."""
    starts_missing: bool = False
    """Whether the target does not exist until a sink creates it."""

    @abstractmethod
    def sink(self, table: Table) -> Mapping[str, Any]:
        """A sink that adds rows of `table`. Its first column, `id`, is a unique bigint."""

    @abstractmethod
    def source(self, table: Table) -> Mapping[str, Any]:
        """A source for a batch job that reads them all."""

    def stream(self, table: Table) -> Mapping[str, Any] | None:
        """A source for a streaming job that reads each row once, new ones too. None if there is none."""
        return None

    @abstractmethod
    def ids(self) -> Sequence[int]:
        """The `id` of every row that is there, repeats included, read by another client."""

    def keyed_sink(self, table: Table) -> Mapping[str, Any] | None:
        """A sink that replaces and deletes the rows of `table` by `id`. None if there is none."""
        return None

    def sink_of_many(self) -> Mapping[str, Any] | None:
        """A sink that gives each table a new target, by `${table_name}`. With it, implement `ids_of`."""
        return None

    def ids_of(self, table: Table) -> Sequence[int]:
        """Do as `ids`, for the target that `sink_of_many` gives this table."""
        raise NotImplementedError

    @staticmethod
    def schema(table: Table) -> dict[str, Any]:
        """The value of a `schema` option for `table`."""
        return {"fields": {column.name: type_name(column.type) for column in table.columns}}
