"""Materializes the example assets through Dagster, and shows what they wrote."""

import sqlite3
from contextlib import closing
from pathlib import Path

import dagster as dg
import duckdb
import pyarrow.parquet as pq
from pyiceberg.table import StaticTable
from rich.console import Console
from rich.table import Table

from seatunnel_dagster import build_definitions

HERE = Path(__file__).parent
QUIET = {"loggers": {"console": {"config": {"log_level": "WARNING"}}}}
# A job's page lists the runs with this tag, which Dagster adds only to those that it launches itself.
AS_IN_THE_UI = {".dagster/repository": "__repository__@definitions.py"}


def show(title: str, columns: list[str], rows: list[tuple[object, ...]]) -> None:
    table = Table(*columns, title=title, title_justify="left")
    for row in rows:
        table.add_row(*map(str, row))
    Console().print(table)


def main() -> None:
    definitions = build_definitions(HERE / "jobs")
    written = []
    with dg.DagsterInstance.get() as instance:
        for name in ("land_shop", "mirror_shop", "land_deliveries", "refine", "watch_returns"):
            job = definitions.resolve_job_def(name)
            result = job.execute_in_process(QUIET, instance=instance, tags=AS_IN_THE_UI)
            for event in result.get_asset_materialization_events():
                asset = event.step_materialization_data.materialization
                written.append((name, asset.asset_key.to_user_string(), asset.metadata["rows_written"].value))
    show("Materialized", ["job", "asset", "rows written"], written)

    sales = pq.read_table(HERE / "data/reports/sales").slice(0, 3)
    show(
        "examples/data/reports/sales", sales.column_names, [tuple(row.values()) for row in sales.to_pylist()]
    )
    with closing(sqlite3.connect(HERE / "data/support.db")) as support:
        late = support.execute("SELECT * FROM late_deliveries LIMIT 3")
        show(
            "examples/data/support.db, late_deliveries",
            [column[0] for column in late.description],
            late.fetchall(),
        )
    with duckdb.connect(HERE / "data/warehouse.duckdb", read_only=True) as warehouse:
        query = "SELECT status, count(*) FROM orders GROUP BY status ORDER BY status"
        show("examples/data/warehouse.duckdb, orders", ["status", "rows"], warehouse.sql(query).fetchall())
    orders = StaticTable.from_metadata(str(HERE / "data/iceberg/shop/orders")).scan().to_arrow()
    counts = orders.group_by("status").aggregate([([], "count_all")]).sort_by("status")
    show(
        "examples/data/iceberg/shop/orders",
        ["status", "rows"],
        [tuple(r.values()) for r in counts.to_pylist()],
    )
    print("`make ui` shows these runs and their lineage in Dagster.")


if __name__ == "__main__":
    main()
