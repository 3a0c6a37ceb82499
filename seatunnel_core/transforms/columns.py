"""Transforms that choose, copy and describe columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from seatunnel_core.api import Batch, ConfigError, Lineage, Options, SimpleTransform, Table, option
from seatunnel_core.transforms.projection import Field, ProjectingTransform, copy_of, with_added


class CopyOptions(Options):
    """The options of the Copy transform."""

    fields: dict[str, str] = option({}, doc="For each new column, the column to copy.")
    src_field: str | None = option(None, doc="The old form: the column to copy.")
    dest_field: str | None = option(None, doc="The old form: the new column.")


class CopyTransform(ProjectingTransform[CopyOptions]):
    """Copies columns under new names."""

    def check_config(self) -> None:
        if not (self.options.fields or (self.options.src_field and self.options.dest_field)):
            raise ConfigError("it has nothing to copy. Add `fields { new_name = column }`.")

    def get_fields(self, table: Table) -> Sequence[Field]:
        pairs = self.options.fields or {self.options.dest_field or "": self.options.src_field or ""}
        return with_added(
            table, [copy_of(table.column(old, "fields").name, new) for new, old in pairs.items()]
        )


class FieldMapperOptions(Options):
    """The options of the FieldMapper transform."""

    field_mapper: dict[str, str] = option(
        min_length=1, doc="For each column to keep, its new name. In order."
    )


class FieldMapperTransform(ProjectingTransform[FieldMapperOptions]):
    """Keeps, orders and renames columns."""

    def get_fields(self, table: Table) -> Sequence[Field]:
        pairs = self.options.field_mapper.items()
        return [copy_of(table.column(old, "field_mapper").name, new) for old, new in pairs]


class FilterOptions(Options):
    """The options of the Filter transform."""

    aliases: ClassVar = {"fields": "include_fields"}

    include_fields: list[str] = option([], doc="The columns to keep, in order.")
    exclude_fields: list[str] = option([], doc="The columns to drop.")


class FilterTransform(ProjectingTransform[FilterOptions]):
    """Keeps or drops columns. To filter rows, use Sql."""

    def check_config(self) -> None:
        if bool(self.options.include_fields) == bool(self.options.exclude_fields):
            raise ConfigError("give either include_fields or exclude_fields.")

    def get_fields(self, table: Table) -> Sequence[Field]:
        dropped = {table.column(name, "exclude_fields").name for name in self.options.exclude_fields}
        kept = self.options.include_fields or [name for name in table.names if name not in dropped]
        if not kept:
            raise ConfigError(
                f"it drops every column of table {table.id}. Keep one.", option="exclude_fields"
            )
        return [copy_of(table.column(name, "include_fields").name) for name in kept]


class SinkTypeOptions(Options):
    """The type that one column is to have in the target."""

    column: str = option(doc="The column.")
    type: str = option(min_length=1, doc="Its type, in the target database's own SQL.")


class DefineSinkTypeOptions(Options):
    """The options of the DefineSinkType transform."""

    columns: list[SinkTypeOptions] = option(doc="The columns whose types to choose.")


class DefineSinkTypeTransform(SimpleTransform[DefineSinkTypeOptions]):
    """Chooses the column types of the tables that a database sink creates."""

    def get_output_table(self, table: Table) -> Table:
        chosen = {table.column(entry.column, "columns").name: entry.type for entry in self.options.columns}
        columns = (replace(c, sink_type=chosen.get(c.name, c.sink_type)) for c in table.columns)
        return replace(table, columns=tuple(columns))

    def get_column_lineage(self, table: Table) -> Lineage:
        return table.same_columns

    def transform(self, batch: Batch) -> Batch:
        return replace(batch, table=self.get_output_table(batch.table)).placed(batch.places)
