"""Sling, at the last release whose wheel holds the program. Later ones download it as they start."""

import platform
from types import MappingProxyType

from benchmarks.contenders.base import Peer
from benchmarks.databases import TARGET
from benchmarks.ground import Ground
from benchmarks.routes import ROUTES, Route



class Sling(Peer):
    title = "Sling 1.4.11"
    requirements = (f"sling-linux-{'arm64' if platform.machine() == 'aarch64' else 'amd64'}==1.4.11",)
    slow_on = tuple(ROUTES)
    env = MappingProxyType(
        {
            "SLING_DISABLE_TELEMETRY": "true",
            "SLING_PROCESS_BW": "false",
            "SLING_LOADED_AT_COLUMN": "false",
            "SLING_DUCKDB_COMPUTE": "false",
        }
    )

    def obstacle(self, route: Route) -> str | None:
        return "would download DuckDB for SQL" if route.has_query else None

    def command(self, route: Route, ground: Ground) -> list[object]:
        program = next(self.home.glob("lib/*/site-packages/sling_*/bin/sling-*"))
        direct = not route.upserts
        command = ["env", f"SLING_DIRECT_INSERT={str(direct).lower()}", program, "run"]
        if route.reads_database:
            source = _url(ground, route.source, ground.database(route.source))
            command += ["--src-conn", source, "--src-stream", ground.servers[route.source].table]
        else:
            command += ["--src-stream", f"file://{ground.input(route)}"]
            command += ["--src-options", '{"flatten": true}'] if route.source == "json" else []
        if route.sink == "parquet":
            command += ["--tgt-object", f"file://{ground.output}/items.parquet"]
        else:
            table = "public.items" if route.sink == "postgres" else f"{TARGET}.items"
            command += ["--tgt-conn", _url(ground, route.sink, TARGET), "--tgt-object", table]
        return [*command, "--mode", *(["full-refresh"] if direct else ["incremental", "--primary-key", "id"])]


def _url(ground: Ground, kind: str, database: str) -> str:
    url = ground.servers[kind].url(database, "mariadb" if kind == "mariadb" else "")
    return f"{url}?sslmode=disable" if kind == "postgres" else url
