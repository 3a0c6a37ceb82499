"""The eight paths, and how close to its limit each should come."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Route:
    name: str
    title: str
    source: Literal["postgres", "mariadb", "csv", "json", "parquet"]
    sink: Literal["postgres", "mariadb", "parquet"]
    limit: str
    ratio: float
    """Our time over the limit's, at most."""
    has_query: bool = False
    upserts: bool = False

    @property
    def reads_database(self) -> bool:
        return self.source in ("postgres", "mariadb")

    def moved(self, rows: int) -> int:
        return rows // 10 if self.upserts else rows


_ALL = (
    Route("pg-parquet", "PostgreSQL → Parquet", "postgres", "parquet", "psql COPY out", 1.6),
    Route("csv-pg", "CSV → PostgreSQL", "csv", "postgres", "psql COPY in", 1.25),
    Route("pg-pg", "PostgreSQL → PostgreSQL", "postgres", "postgres", "psql to psql", 1.15),
    Route("mariadb-parquet", "MariaDB → Parquet", "mariadb", "parquet", "mariadb --quick", 1.15),
    Route("parquet-mariadb", "Parquet → MariaDB", "parquet", "mariadb", "LOAD DATA", 1.2),
    Route("csv-sql-parquet", "CSV → SQL → Parquet", "csv", "parquet", "DuckDB alone", 1.5, has_query=True),
    Route("json-parquet", "JSON lines → Parquet", "json", "parquet", "DuckDB alone", 1.1),
    Route("upsert-pg", "Upsert into PostgreSQL", "csv", "postgres", "psql ON CONFLICT", 1.15, upserts=True),
)
ROUTES = {route.name: route for route in _ALL}
