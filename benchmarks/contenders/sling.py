"""Sling, at the last release whose wheel holds the program. Later ones download it as they start."""

import platform
from types import MappingProxyType

from benchmarks.contenders.base import Peer
from benchmarks.support.databases import TARGET
from benchmarks.support.ground import Ground
from benchmarks.support.routes import ROUTES, Route

_READING = {"csv": '{"empty_as_null": true}', "json": '{"flatten": true}', "parquet": "{}"}
_MODES = {
    "first": ["full-refresh"],
    "overwrite": ["truncate"],
    "append": ["snapshot"],
    "upsert": ["incremental", "--primary-key", "id"],
    "mirror": ["truncate"],
}


class Sling(Peer):
    title = "Sling 1.4.11"
    requirements = (f"sling-linux-{'arm64' if platform.machine() == 'aarch64' else 'amd64'}==1.4.11",)
    slow_on = tuple(name for name, route in ROUTES.items() if not route.upserts)
    env = MappingProxyType(
        {
            "SLING_DISABLE_TELEMETRY": "true",
            "SLING_PROCESS_BW": "false",
            "SLING_LOADED_AT_COLUMN": "false",
            "SLING_DUCKDB_COMPUTE": "false",
        }
    )

    def obstacle(self, route: Route) -> str | None:
        return "not run: it downloads DuckDB" if route.has_query else None

    def command(self, route: Route, ground: Ground) -> list[object]:
        program = next(self.home.glob("lib/*/site-packages/sling_*/bin/sling-*"))
        direct = not route.upserts
        command = ["env", f"SLING_DIRECT_INSERT={str(direct).lower()}", program, "run"]
        if route.reads_database:
            source, table = _place(ground, route.source, ground.source(route))
            command += ["--src-conn", source, "--src-stream", "public.*" if route.load == "mirror" else table]
        else:
            command += ["--src-stream", f"file://{ground.input(route)}"]
            command += ["--src-options", _READING[route.source]]
        if route.sink == "parquet":
            command += ["--tgt-object", f"file://{ground.output}/items.parquet"]
        else:
            target, table = _place(ground, route.sink, TARGET)
            table = "public.{stream_table}" if route.load == "mirror" else table
            command += ["--tgt-conn", target, "--tgt-object", table]
        return [*command, "--mode", *_MODES[route.load]]


def _place(ground: Ground, kind: str, database: str) -> tuple[str, str]:
    if kind == "postgres":
        return f"{ground.servers[kind].url(database)}?sslmode=disable", "public.items"
    return ground.servers[kind].url(database, "mariadb"), f"{database}.items"
