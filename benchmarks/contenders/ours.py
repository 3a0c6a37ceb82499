"""`seatunnel run`, exactly once, as it always is."""

from benchmarks.contenders.base import Contender
from benchmarks.support.databases import TARGET
from benchmarks.support.ground import Ground
from benchmarks.support.measure import SEATUNNEL, FailedError, Usage
from benchmarks.support.routes import Route
from benchmarks.support.workload import JOB_SCHEMA, QUERY

TO_PARQUET = "LocalFile { path = output, file_format_type = parquet, compress_codec = snappy }"
_LOADS = {
    "first": "table = items",
    "overwrite": "table = items, primary_keys = [id], data_save_mode = DROP_DATA",
    "append": "table = items",
    "upsert": "table = items, primary_keys = [id]",
    "mirror": "table_mode = mirror",
}


class Ours(Contender):
    title = "seatunnel-dagster"

    def command(self, route: Route, ground: Ground) -> list[object]:
        (path := ground.work / "job.conf").write_text(job(route, ground))
        return [SEATUNNEL, "run", "-c", path]

    def checked(self, route: Route, ground: Ground) -> Usage:
        usage = self.run(route, ground)
        if fault := ground.fault(route):
            raise FailedError(fault)
        return usage


def job(route: Route, ground: Ground, env: str = "") -> str:
    if route.reads_database:
        access = ground.servers[route.source].jdbc_options(ground.source(route))
        tables = '"public[.].*", use_regex = true' if route.load == "mirror" else "items"
        source = f"Jdbc {{ {access}, table_path = {tables} }}"
    else:
        header = "csv_use_header_line = true" if route.source == "csv" else ""
        options = (f'path = "{ground.input(route)}"', f"file_format_type = {route.source}", header)
        schema = JOB_SCHEMA if route.source != "parquet" else ""
        source = f"LocalFile {{ {', '.join(filter(None, (*options, schema)))} }}"
    sink = TO_PARQUET
    if route.sink != "parquet":
        sink = f"Jdbc {{ {ground.servers[route.sink].jdbc_options(TARGET)}, {_LOADS[route.load]} }}"
    if not route.reads_database and route.sink == "parquet":
        env = env or "parallelism = 2"
    return f"""
        env {{ job.name = items, {env} }}
        source {{ {source} }}
        transform {{ {f'Sql {{ query = "{QUERY}" }}' if route.has_query else ""} }}
        sink {{ {sink} }}
    """
