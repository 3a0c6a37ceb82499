"""The Elasticsearch source."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from seatunnel_connectors.elasticsearch.client import Client, path, tolerating
from seatunnel_connectors.elasticsearch.hits import WITH_VECTORS, Layout
from seatunnel_connectors.elasticsearch.options import ElasticsearchSourceOptions, IndexOptions
from seatunnel_connectors.elasticsearch.scroll import scroll
from seatunnel_connectors.elasticsearch.types import (
    column_for,
    date_formats,
    fields_in,
    has_vectors,
    not_kept,
    written_types,
)
from seatunnel_core import api
from seatunnel_core.api import Column, ConfigError, Table, TableId

log = logging.getLogger("seatunnel")


class ElasticsearchSource(api.SimpleSource[ElasticsearchSourceOptions]):
    """Reads Elasticsearch or OpenSearch indexes, a slice for each subtask."""

    def check_config(self) -> None:
        self._indexes: dict[TableId, IndexOptions] = {}
        self._tables: dict[TableId, Table] = {}
        self._layouts: dict[TableId, Layout] = {}
        for options in self.options.index_list or [self.options]:
            if not options.index:
                raise ConfigError("the option 'index' is required. Add it.")
            table = (options.declared or api.SchemaOptions()).to_table(
                TableId(re.sub("[*,]", "_", options.index))
            )
            if table.id in self._tables:
                raise ConfigError(
                    f"table {table.id} is listed twice. Name one with `schema.table`.", option="index_list"
                )
            self._indexes[table.id], self._tables[table.id] = options, table

    def get_tables(self) -> Sequence[Table]:
        return list(self._tables.values())

    def get_datasets(self, table: Table) -> Sequence[api.Dataset]:
        return [self.options.dataset(index) for index in str(self._indexes[table.id].index).split(",")]

    def prepare(self) -> None:
        with Client(self.options, self.job) as client:
            for table_id, options in self._indexes.items():
                with api.about_table(table_id):
                    found = client.call("GET", path(str(options.index), "_mapping"), allow_no_indices="false")
                    mappings = [one["mappings"] for one in found.values()]
                    vectors = has_vectors(mappings) and _takes_vector_option(client, str(options.index))
                    self._layouts[table_id] = _layout(options, table_id, mappings, vectors=vectors)
                    self._tables[table_id] = self._layouts[table_id].table

    def can_resume(self) -> bool:
        return False  # a scroll cannot go back

    def list_splits(self) -> Sequence[api.SourceSplit]:
        # A stream remembers what it has read by these names, which other parallelism would change.
        slices = range(1 if self.is_incremental() else self.job.parallelism)
        return [
            api.SourceSplit(f"{table}/{number}/{len(slices)}") for table in self._tables for number in slices
        ]

    def read_split(self, split: api.SourceSplit) -> api.SplitRows:
        """Yield the rows with no positions, since a scroll cannot go back."""
        name, number, slices = split.split_id.rsplit("/", 2)
        layout = next(layout for table, layout in self._layouts.items() if str(table) == name)
        options = self._indexes[layout.table.id]
        search = {
            "query": options.query or {"match_all": {}},
            "size": options.scroll_size,
            "sort": ["_doc"],
            "_source": layout.wanted(),
        }
        if slices != "1":
            search["slice"] = {"id": int(number), "max": int(slices)}
        with Client(self.options, self.job) as client:
            for rows in scroll(client, str(options.index), search, options.scroll_time, layout):
                yield rows, None


def _takes_vector_option(client: Client, index: str) -> bool:
    """Whether the server knows `exclude_vectors`. One that does not gives the vectors anyway."""
    with tolerating(400):
        client.call("POST", path(index, "_search"), {"size": 0, "_source": WITH_VECTORS})
        return True
    return False


def _layout(
    options: IndexOptions, table_id: TableId, mappings: list[dict[str, Any]], *, vectors: bool
) -> Layout:
    if not all(mapping.get("_source", {}).get("enabled", True) for mapping in mappings):
        raise ConfigError(
            f"{options.index} does not keep its documents: `_source` is disabled.", option="index"
        )
    fields, declared = fields_in(mappings), (options.declared or api.SchemaOptions()).to_table(table_id)
    types = written_types(mappings) | options.array_column
    outermost = [
        name for name in fields if "." not in name and not any(t.startswith(f"{name}.") for t in types)
    ]
    names = declared.names or options.source or list(dict.fromkeys([*types, *outermost]))
    if not names:
        raise ConfigError(f"{options.index} has no fields yet. Give the columns in `schema`.", option="index")
    if unknown := [name for name in options.source if name not in (*fields, *types, "_id")]:
        log.warning(
            "the mapping of %s lacks %s, which will be read as text", options.index, ", ".join(unknown)
        )
    paths = {name: fields.get(name, {}).get("path", name) for name in names}  # an alias has a path
    columns = (
        Column(name, types[name]) if name in types else column_for(name, fields.get(paths[name], {}))
        for name in names
    )
    for name in (name for mapping in mappings for name in not_kept(mapping)):
        if any(f"{name}.".startswith(f"{read}.") for read in paths.values()):
            raise ConfigError(
                f"{options.index} leaves {name!r} out of `_source`, so it cannot be read. "
                "List the other fields in `source`.",
                option="index",
            )
    table = declared if declared.columns else replace(declared, columns=tuple(columns))
    times = (column.name for column in table.columns if pa.types.is_timestamp(column.type))
    formats = {name: date_formats(mappings, paths[name]) for name in times}
    return Layout(
        table, paths, formats, is_whole=not (declared.columns or options.source), asks_for_vectors=vectors
    )
