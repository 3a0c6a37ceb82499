"""The paths, and how close to its limit each should come. Those that a schedule repeats come first."""

from dataclasses import dataclass
from typing import Literal

MIRRORED_TABLES = [f"items{number}" for number in range(200)]


@dataclass(frozen=True)
class Route:
    name: str
    title: str
    source: Literal["postgres", "mariadb", "csv", "json", "parquet"]
    sink: Literal["postgres", "mariadb", "parquet"]
    limit: str
    ratio: float
    """Our time over the limit's, at most."""
    load: Literal["first", "overwrite", "append", "upsert", "mirror"] = "first"
    """All but a first load find a target with a primary key, and as many rows as the source has."""
    has_query: bool = False

    @property
    def reads_database(self) -> bool:
        return self.source in ("postgres", "mariadb")

    @property
    def upserts(self) -> bool:
        return self.load == "upsert"

    @property
    def tables(self) -> list[str]:
        return MIRRORED_TABLES if self.load == "mirror" else ["items"]

    def moved(self, rows: int) -> int:
        return rows // 10 if self.upserts else rows


_PG, _MARIA = "postgres", "mariadb"
_ALL = (
    Route("overwrite-pg", "Overwrite in PostgreSQL", _PG, _PG, "TRUNCATE, psql to psql", 1.3, "overwrite"),
    Route(
        "overwrite-mariadb", "Overwrite in MariaDB", _MARIA, _MARIA, "TRUNCATE, LOAD DATA", 1.3, "overwrite"
    ),
    Route("append-pg", "Append in PostgreSQL", _PG, _PG, "psql to psql", 1.5, "append"),
    Route("mirror-pg", "Mirror of 200 PostgreSQL tables", _PG, _PG, "pg_dump to psql", 1.3, "mirror"),
    Route("upsert-pg", "Upsert into PostgreSQL", "csv", _PG, "psql ON CONFLICT", 1.15, "upsert"),
    Route("pg-pg", "PostgreSQL → PostgreSQL", _PG, _PG, "psql to psql", 1.15),
    Route("csv-pg", "CSV → PostgreSQL", "csv", _PG, "psql COPY in", 1.3),
    Route("pg-parquet", "PostgreSQL → Parquet", _PG, "parquet", "psql COPY out", 1.45),
    Route("mariadb-parquet", "MariaDB → Parquet", _MARIA, "parquet", "mariadb --quick", 1.3),
    Route("parquet-mariadb", "Parquet → MariaDB", "parquet", _MARIA, "LOAD DATA", 1.15),
    Route("csv-sql-parquet", "CSV → SQL → Parquet", "csv", "parquet", "DuckDB alone", 1.4, has_query=True),
    Route("json-parquet", "JSON lines → Parquet", "json", "parquet", "DuckDB alone", 1.25),
)
ROUTES = {route.name: route for route in _ALL}
