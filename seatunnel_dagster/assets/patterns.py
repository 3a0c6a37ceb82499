"""What a job file alone tells of the tables that a pattern will write, while they are not discovered."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from seatunnel_core.api import Dataset, Table, TableId
from seatunnel_core.service import SinkStep, Step, datasets_of, source_tables

# Stand-ins for names that are not known. They are lower-case letters, which no sink spells another way.
_SOME_TABLE = "zzsometablezz"
_SOME_PLACE = "zzsomeplacezz"
# The database and the schema with which a regular expression, or one of its alternatives, starts.
_QUALIFIER = re.compile(r"(?:\([^()]*\)|[^|()])*(?:\\\.|\[\.\])")


@dataclass(frozen=True)
class TablePattern:
    """The tables that a sink will write for one pattern of a source, each to a dataset of its own.

    Where the job file cannot tell whether a table is among them, it counts as one.
    """

    sink: SinkStep
    source: Step[Any]
    origin: Table
    """The source's table that stands for the pattern."""
    samples: tuple[Dataset, ...]
    """Where the sink would write a table with a stand-in's name."""

    def may_write(self, uri: str) -> bool:
        """Whether the dataset with this URI may be one of the tables, or lie inside one."""
        return any(self._fits(sample.uri, uri, "/", unquote) for sample in self.samples)

    def may_have_name(self, sample_name: str, name: str) -> bool:
        """Whether one of the tables may have a dotted `name`, given a sample's name in the same form."""
        return self._fits(sample_name, name, ".", str)

    def overlaps(self, other: TablePattern) -> bool:
        """Whether the two are sure to write some table to one place."""
        if self._route != other._route:
            return False
        if self._takes_every_table or other._takes_every_table:
            return True
        return self._excluded == other._excluded and not self._included.isdisjoint(other._included)

    def _fits(self, sample: str, name: str, separator: str, decode: Callable[[str], str]) -> bool:
        part = f"[^{separator}]"
        template = re.escape(sample).replace(_SOME_TABLE, f"({part}+)").replace(_SOME_PLACE, f"{part}*")
        found = re.fullmatch(f"{template}(?:/.*)?", name, re.IGNORECASE)
        return found is not None and all(self._may_read(decode(table)) for table in found.groups())

    def _may_read(self, name: str) -> bool:
        if any(not _is_filter(step) for step in self._table_transforms):
            return True  # the table had another name at the source
        table = replace(self.origin.id, name=name)
        if any(_drops(step, table) for step in self._table_transforms):
            return False
        spellings = (name, str(table), f"{table.schema or table.database}.{name}")
        if any(_matches(pattern, *spellings) for pattern in self._excluded):
            return False
        try:
            return not self._included or any(
                _matches(pattern, *spellings) or _matches(_QUALIFIER.sub("", pattern), name)
                for pattern in self._included
            )
        except re.error:  # what looked like a qualifier was not one
            return True

    @cached_property
    def _included(self) -> frozenset[str]:
        """The source's regular expressions. There are none if it spells its patterns in some other way."""
        options = self.source.plugin.options
        if pattern := getattr(options, "table_pattern", None):
            return frozenset([str(pattern)])
        if not hasattr(options, "use_regex"):
            return frozenset()
        entries = getattr(options, "table_list", None) or [options]
        patterns = (entry for entry in entries if options.use_regex or getattr(entry, "use_regex", False))
        return frozenset(filter(None, (getattr(entry, "table_path", None) for entry in patterns)))

    @cached_property
    def _excluded(self) -> frozenset[str]:
        return frozenset(getattr(self.source.plugin.options, "exclude_tables", ()))

    @cached_property
    def _table_transforms(self) -> list[Step[Any]]:
        """The transforms on the way that drop or rename whole tables."""
        transforms = (step for step in self.sink.upstream() if step.block.role == "transform")
        return [step for step in transforms if step.id.startswith("Table")]

    @cached_property
    def _takes_every_table(self) -> bool:
        if self._excluded or self._table_transforms or len(self._included) != 1:
            return False
        [pattern] = self._included
        place = [re.escape(part) for part in (self.origin.id.database, self.origin.id.schema) if part]
        return pattern == r"\.".join([*place, ".*"])

    @cached_property
    def _route(self) -> list[object]:
        """All but the regular expressions that decides which tables are read, and where each one goes."""
        options = self.source.plugin.options
        return [
            [dataset.uri for dataset in datasets_of(self.source, self.origin)],
            self.origin.id.database,
            self.origin.id.schema,
            [getattr(options, name, None) for name in ("database_names", "database_pattern", "schema_names")],
            [step.block.options for step in self._table_transforms],
            [sample.uri for sample in self.samples],
        ]


def patterns_of(sink: SinkStep, table: Table) -> list[TablePattern]:
    """The patterns behind a sink's table. There are none if it is one table, or all go to one dataset."""
    if not table.id.is_pattern:
        return []
    sample = replace(table.id, name=re.sub(r"\*+", _SOME_TABLE, table.id.name))
    # A real table's id may have a database and a schema that the pattern does not name.
    placed = TableId(sample.name, sample.database or _SOME_PLACE, sample.schema or _SOME_PLACE)
    datasets = (dataset for one in (sample, placed) for dataset in datasets_of(sink, Table(one)))
    samples = tuple(dict.fromkeys(d for d in datasets if _SOME_TABLE in d.uri.lower()))
    origins = source_tables(sink, table.id) if samples else []
    return [TablePattern(sink, source, origin, samples) for source, origin in origins]


def _matches(pattern: str, *names: str) -> bool:
    # A target may have changed the case of its tables' names.
    return any(re.fullmatch(pattern, name, re.IGNORECASE) for name in names)


def _is_filter(step: Step[Any]) -> bool:
    return step.id.startswith("TableFilter")


def _drops(table_filter: Step[Any], table: TableId) -> bool:
    """Whether a TableFilter is sure to drop a table, whose database and schema may not be known."""
    if {"database_pattern", "schema_pattern"} & table_filter.block.options.keys():
        return False
    return not table_filter.plugin.get_output_tables(Table(table))
