"""The Hive source."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar

from seatunnel_connectors.hive.metastore import Metastore
from seatunnel_connectors.hive.options import HiveOptions, table_id
from seatunnel_connectors.hive.reading import Reading, ReadingOptions
from seatunnel_core.api import (
    ConfigError,
    Dataset,
    SimpleSource,
    SourceSplit,
    SplitRows,
    Table,
    TableId,
    about_table,
    option,
)


class HiveSourceOptions(ReadingOptions):
    """The options of the Hive source."""

    aliases: ClassVar = {"tables_configs": "table_list"}

    table_list: list[ReadingOptions] = option(
        [], doc="Several tables, each with the options above. It takes those of the connection that it lacks."
    )


class HiveSource(SimpleSource[HiveSourceOptions]):
    """Reads the files of Hive tables, whole on every run. A split is a file, or a part of one."""

    lag_unit = "files"
    can_leave_out = True
    _is_prepared = False

    @cached_property
    def _blocks(self) -> list[ReadingOptions]:
        root = self.options
        shared = {name: getattr(root, name) for name in HiveOptions.model_fields}
        return [
            block.model_copy(update={k: v for k, v in shared.items() if k not in block.model_fields_set})
            for block in root.table_list
        ] or [root]

    @cached_property
    def _readings(self) -> dict[str, Reading]:
        """By table id. To match a pattern, it connects."""
        readings: dict[str, Reading] = {}
        for block in self._blocks:
            for table in _matching(block) if block.use_regex else [_spelled_id(block)]:
                if str(table) in readings:
                    raise ConfigError(f"the table {table} is named twice. Remove one.", option="table_list")
                readings[str(table)] = Reading(table, block, self.job)
        return readings

    def check_config(self) -> None:
        for block in self._blocks:
            block.servers()
            _spelled_id(block)

    def get_tables(self) -> Sequence[Table]:
        if self._is_prepared:
            return [Table(r.id) if r.id in self.left_out else r.output for r in self._readings.values()]
        return [Table(table) for table in dict.fromkeys(map(_spelled_id, self._blocks))]

    def list_tables(self) -> Sequence[TableId]:
        return [reading.id for reading in self._readings.values()]

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        blocks = (
            block for block in self._blocks if _spelled_id(block) == table.id or _matches(block, table.id)
        )
        return [next(blocks).dataset(table.id)]

    def prepare(self) -> None:
        self.__dict__.pop("_readings", None)
        for reading in self._wanted():
            with about_table(reading.id):
                reading.load()
        self._is_prepared = True

    def _wanted(self) -> list[Reading]:
        return [reading for reading in self._readings.values() if reading.id not in self.left_out]

    def keep_private(self, table: TableId, columns: frozenset[str]) -> None:
        if self._is_prepared and (self.job.resume or self.is_incremental()):
            self._readings[str(table)].keep_private(columns)

    def list_splits(self) -> Iterator[SourceSplit]:
        for reading in self._wanted():
            with about_table(reading.id):
                splits = list(reading.list_splits())
            yield from splits

    def divide(self, split: SourceSplit) -> Sequence[SourceSplit]:
        return self._readings[split.spec["table"]].divide(split, self.job.parallelism)

    def read_split(self, split: SourceSplit) -> SplitRows:
        reading = self._readings[split.spec["table"]]
        with about_table(reading.id):
            yield from reading.read(split)


def _patterns(block: ReadingOptions) -> list[re.Pattern[str]]:
    """Those of the database and of the table. A plain dot divides them, and `\\.` is any character."""
    parts = re.split(r"(?<!\\)\.", block.table_name or "")
    try:
        database, table = (re.compile(part.replace("\\.", "."), re.IGNORECASE) for part in parts)
    except (ValueError, re.error):
        message = r"with use_regex, write two regexes with one dot between them, and \\. for any character."
        raise ConfigError(message, option="table_name") from None
    return [database, table]


def _spelled_id(block: ReadingOptions) -> TableId:
    if block.table_name is None:
        raise ConfigError("the option 'table_name' is required. Add it.")
    if not block.use_regex:
        return table_id(block.table_name)
    database = _patterns(block)[0].pattern
    return TableId("*", database.lower() if database.isidentifier() else "*")


def _matches(block: ReadingOptions, table: TableId) -> bool:
    names = (table.database or "", table.name)
    return block.use_regex and all(map(re.fullmatch, _patterns(block), names))


def _matching(block: ReadingOptions) -> list[TableId]:
    metastore = Metastore(block)
    databases = filter(_patterns(block)[0].fullmatch, metastore.databases())
    tables = (
        TableId(name, database) for database in databases for name in sorted(metastore.tables(database))
    )
    matched = ((table, metastore.table(table)) for table in tables if _matches(block, table))
    # A view has no rows of its own. Any other table that cannot be read is an error.
    found = [table for table, record in matched if record and "VIEW" not in record.tableType]
    if not found:
        raise ConfigError(f"no Hive table matches {block.table_name}. Correct it.", option="table_name")
    return found
