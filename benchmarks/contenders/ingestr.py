"""ingestr, at the last release whose wheel holds the program. Later ones download it as they start."""

from types import MappingProxyType

from benchmarks.contenders.base import Peer
from benchmarks.support.databases import TARGET
from benchmarks.support.ground import Ground
from benchmarks.support.routes import Route
from benchmarks.support.workload import COLUMNS

# Its `int` has 64 bits, and it would rewrite the upsert's table to widen each such column.
_TYPES = {"int": "int32", "timestamp": "timestamp_ntz", "decimal(15, 2)": "decimal(15,2)"}
_COLUMNS = ",".join(f"{name}:{_TYPES.get(kind, kind)}" for name, (kind, _, _) in COLUMNS.items())
# Its default, replace, would take a first load through a staging table.
_STRATEGIES = {
    "first": ["append"],
    "overwrite": ["replace"],
    "append": ["append"],
    "upsert": ["merge", "--primary-key=id"],
    "mirror": ["replace"],
}


class Ingestr(Peer):
    title = "ingestr 1.1.22"
    requirements = ("ingestr==1.1.22",)
    slow_on = ("json-parquet",)
    env = MappingProxyType({"INGESTR_DISABLE_TELEMETRY": "true", "DISABLE_TELEMETRY": "true"})

    def obstacle(self, route: Route) -> str | None:
        return "not run: it has no SQL step" if route.has_query else None

    def command(self, route: Route, ground: Ground) -> list[object]:
        command = self._for_one_table(route, ground)
        if route.load != "mirror":
            return command
        # It takes one table at a time, so two run side by side.
        each = [str(word).replace("public.items", "public.{}") for word in command]
        (tables := ground.work / "tables").write_text("\n".join(route.tables))
        return ["xargs", f"--arg-file={tables}", "--max-procs=2", "--replace", *each]

    def _for_one_table(self, route: Route, ground: Ground) -> list[object]:
        command = [self.home / "bin/ingestr", "ingest", "--yes", "--progress=log", "--no-load-timestamp"]
        if route.reads_database:
            server = ground.servers[route.source]
            source, table = server.url(ground.source(route)), server.table
        else:
            source, table = f"{(path := ground.input(route)).suffix[1:]}://{path}", "items"
            command += ["--no-inference", "--columns", _COLUMNS] if route.source != "parquet" else []
        command += ["--source-uri", source, "--source-table", table]
        if route.sink == "parquet":
            return [*command, "--dest-uri", f"parquet://{ground.output}/items.parquet", "--dest-table=items"]
        server = ground.servers[route.sink]
        command += ["--dest-uri", server.url(TARGET), "--dest-table", server.table]
        return [*command, "--incremental-strategy", *_STRATEGIES[route.load]]
