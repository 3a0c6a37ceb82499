"""The least that a path can cost: a database's own client, with nothing to convert, or DuckDB by itself."""

import shlex

from benchmarks.contenders.base import Contender
from benchmarks.support.databases import TARGET
from benchmarks.support.ground import DUMPS, Ground
from benchmarks.support.measure import duckdb_command
from benchmarks.support.routes import Route
from benchmarks.support.workload import COLUMNS, DUCKDB_QUERY, duckdb_reader


class Limit(Contender):
    title = "limit"

    def command(self, route: Route, ground: Ground) -> list[object]:
        if route.load == "mirror":
            server = ground.servers["postgres"]
            dump = [str(server.server.programs / "pg_dump"), "--clean", server.url(ground.source(route))]
            return ["sh", "-c", f"{shlex.join(dump)} | {shlex.join(server.client(TARGET))}"]
        if route.reads_database and route.sink != "mariadb":
            read = ground.servers[route.source].client(ground.source(route), DUMPS[route.source])
            if route.sink == "parquet":
                return ["sh", "-c", f"exec {shlex.join(read)} > output/dump"]
            return ["sh", "-c", f"{shlex.join(read)} | {shlex.join(_load(route, ground, 'PSTDIN'))}"]
        if route.sink == "parquet":
            return duckdb_command(f"""
                SET preserve_insertion_order = false;
                CREATE VIEW items AS FROM {duckdb_reader(ground.input(route))};
                COPY ({DUCKDB_QUERY if route.has_query else "FROM items"}) TO 'output/items.parquet'""")
        return (
            _upsert(route, ground) if route.upserts else _load(route, ground, f"'{ground.dump(route.sink)}'")
        )


def _load(route: Route, ground: Ground, dump: str) -> list[str]:
    server = ground.servers[route.sink]
    load = rf"\copy items FROM {dump} (FORMAT binary)"
    if route.sink == "mariadb":
        # With an enclosing character, the client's word NULL is read as one.
        load = f"""LOAD DATA LOCAL INFILE {dump} INTO TABLE items FIELDS ENCLOSED BY '"'"""
    before = {
        "first": [f"CREATE TABLE items ({server.columns})"],
        "overwrite": ["TRUNCATE items"],
        "append": [],
    }
    return server.client(TARGET, *before[route.load], load)


def _upsert(route: Route, ground: Ground) -> list[str]:
    changes = ", ".join(f"{name} = excluded.{name}" for name in COLUMNS if name != "id")
    return ground.servers["postgres"].client(
        TARGET,
        "CREATE TEMP TABLE stage (LIKE items)",
        rf"\copy stage FROM '{ground.input(route)}' (FORMAT csv, HEADER)",
        f"INSERT INTO items TABLE stage ON CONFLICT (id) DO UPDATE SET {changes}",
    )
