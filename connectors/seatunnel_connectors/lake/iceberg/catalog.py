"""A connection to an Iceberg catalog."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError, TableAlreadyExistsError
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER

from seatunnel_connectors.lake.columns import Shape
from seatunnel_connectors.lake.iceberg.clients import open_catalog
from seatunnel_connectors.lake.iceberg.layout import IcebergLayout
from seatunnel_connectors.lake.iceberg.options import (
    CONFIG,
    CatalogOptions,
    identifier,
    sqlite_file,
    translated_errors,
)
from seatunnel_connectors.lake.iceberg.table import IcebergTable, Writing
from seatunnel_connectors.lake.table import Definition, Lake
from seatunnel_connectors.lake.types import LakeTypes
from seatunnel_core.api import ConfigError, JobContext, TableId

_FOR_NEW_TABLES = {
    "write.metadata.delete-after-commit.enabled": "true",
    "write.metadata.previous-versions-max": "20",
}


class IcebergCatalog(Lake):
    """The tables of one catalog. Nothing is created, not even a SQLite file, before a table is."""

    types = LakeTypes("Iceberg", least_integer_bits=32, has_time=True)

    def __init__(
        self,
        options: CatalogOptions,
        job: JobContext,
        writing: Writing | None = None,
        for_new_tables: Mapping[str, str] | None = None,
    ) -> None:
        self._name = options.catalog_name
        # The files are read through Arrow, whatever else is installed or a server suggests.
        self._properties = options.properties(job) | {"py-io-impl": f"{__package__}.files.TableFiles"}
        self._writing = writing or Writing()
        self._for_new_tables = {**_FOR_NEW_TABLES, **(for_new_tables or {}), **self._writing.properties}

    @cached_property
    def _catalog(self) -> Catalog:
        return open_catalog(self._name, self._properties)

    @translated_errors
    def load(self, table: TableId) -> IcebergTable | None:
        if self._properties["type"] == "sql" and not self._has_sql_tables():
            return None
        try:
            return IcebergTable.latest(self._catalog.load_table(identifier(table)), self._writing)
        except (NoSuchTableError, NoSuchNamespaceError):
            return None

    def _has_sql_tables(self) -> bool:
        import sqlalchemy

        if (file := sqlite_file(self._properties)) and not Path(file).exists():
            return False
        return bool(sqlalchemy.inspect(vars(self._catalog)["engine"]).has_table("iceberg_tables"))

    def plan_new(self, table: TableId, shape: Shape, definition: Definition) -> IcebergLayout:
        if self._properties["type"] in ("sql", "glue") and "warehouse" not in self._properties:
            raise ConfigError(
                f"to create {table}, the catalog needs a `warehouse` in {CONFIG}.", option=CONFIG
            )
        return IcebergLayout(str(table), shape, None, definition, self._for_new_tables)

    @translated_errors
    def create(self, table: TableId, shape: Shape, definition: Definition) -> None:
        layout, names = self.plan_new(table, shape, definition), identifier(table)
        if self._properties["type"] == "sql" and not self._has_sql_tables():
            if file := sqlite_file(self._properties):
                Path(file).parent.mkdir(parents=True, exist_ok=True)
            load_catalog(self._name, **self._properties).close()
            self.close()
        self._catalog.create_namespace_if_not_exists(names[:-1])
        with suppress(TableAlreadyExistsError):
            self._catalog.create_table(
                names,
                layout.schema,
                partition_spec=layout.spec,
                sort_order=UNSORTED_SORT_ORDER,
                properties=dict(self._for_new_tables),
            )

    def close(self) -> None:
        if catalog := vars(self).pop("_catalog", None):
            catalog.close()
