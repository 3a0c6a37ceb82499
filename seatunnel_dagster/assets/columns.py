"""An asset's columns, and where each comes from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import dagster as dg

from seatunnel_core.api import Table, type_name
from seatunnel_core.service import Plan, SinkStep, column_origins, datasets_of
from seatunnel_dagster.assets.catalog import Catalog

SCHEMA = "dagster/column_schema"


def column_metadata(plan: Plan, catalog: Catalog, feeds: Sequence[tuple[SinkStep, Table]]) -> dict[str, Any]:
    """An asset's schema and column lineage, as metadata. It is empty while the columns are not known."""
    known = [(sink, table) for sink, table in feeds if table.columns]
    if not known or (len({table.arrow_schema for _, table in known}) > 1):
        return {}
    keys: dict[object, list[dg.AssetKey]] = {}
    deps: dict[str, set[tuple[dg.AssetKey, str]]] = {name: set() for name in known[0][1].names}
    for sink, table in known:
        for name in table.names:
            for source, table_id, origin in column_origins(sink, table.id, name):
                if (source, table_id) not in keys:
                    read = next(table for table in source.output_tables if table.id == table_id)
                    found = (
                        key
                        for dataset in datasets_of(source, read)
                        for key in catalog.upstream(plan, dataset)
                    )
                    keys[source, table_id] = list(map(catalog.renamed, found))
                deps[name].update((key, origin) for key in keys[source, table_id])
    columns = []
    for column in known[0][1].columns:
        # The open-source UI does not draw column lineage, so the description repeats it.
        origins = ", ".join(sorted(f"`{key.to_user_string()}.{name}`" for key, name in deps[column.name]))
        description = " ".join(filter(None, [column.comment, origins and f"From {origins}."]))
        constraints = dg.TableColumnConstraints(column.nullable, unique=known[0][1].key() == (column.name,))
        columns.append(dg.TableColumn(column.name, type_name(column.type), description or None, constraints))
    lineage = {
        name: [dg.TableColumnDep(*dep) for dep in sorted(found)] for name, found in deps.items() if found
    }
    return {SCHEMA: dg.TableSchema(columns)} | (
        {"dagster/column_lineage": dg.TableColumnLineage(lineage)} if lineage else {}
    )


def columns_in(metadata: Any) -> list[tuple[str, str]]:
    """The names and types in a materialization's metadata."""
    schema = metadata.get(SCHEMA)
    return (
        [(column.name, column.type) for column in getattr(schema, "schema", schema).columns] if schema else []
    )
