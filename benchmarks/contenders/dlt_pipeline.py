"""The script that runs in dlt's environment."""

import json
import os
import sys
from collections.abc import Iterator

import dlt

BATCH_ROWS = 100_000
LOADS = {
    "upsert": {"write_disposition": {"disposition": "merge", "strategy": "upsert"}, "primary_key": "id"},
    "overwrite": {"write_disposition": "replace"},
    "mirror": {"write_disposition": "replace"},
}


def from_file(query: str) -> Iterator[object]:
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    yield from connection.execute("SET enable_progress_bar = false").sql(query).to_arrow_reader(BATCH_ROWS)


def main(task: dict) -> None:
    if task["source"] in ("postgres", "mariadb"):
        from dlt.sources.sql_database import sql_database

        # From PostgreSQL to Parquet it is faster with the whole table in memory.
        whole = (task["source"], task["sink"]) == ("postgres", "parquet")
        rows = sql_database(
            task["from"],
            table_names=task["tables"],
            backend="connectorx",
            chunk_size=BATCH_ROWS,
            reflection_level="full_with_precision",
            backend_kwargs={"conn": task["from"], "return_type": "arrow" if whole else "arrow_stream"},
        )
    else:
        rows = dlt.resource(from_file(task["from"]), name="items")
    kind, dataset = {
        "parquet": (dlt.destinations.filesystem, "lake"),
        "postgres": (dlt.destinations.postgres, "public"),
        "mariadb": (dlt.destinations.sqlalchemy, "target"),
    }[task["sink"]]
    as_csv = task["sink"] == "postgres" and (task["load"] == "upsert" or task["source"] == "postgres")
    pipeline = dlt.pipeline("bench", "pipelines", destination=kind(task["to"]), dataset_name=dataset)
    how = LOADS.get(task["load"], {}) | {"table_format": os.environ.get("TABLE_FORMAT")}
    pipeline.run(rows, loader_file_format="csv" if as_csv else "parquet", **how)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
