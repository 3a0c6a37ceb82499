"""Apache SeaTunnel on its own engine in local mode, put together from its Maven artifacts."""

import json
import subprocess

from benchmarks.contenders.base import Peer
from benchmarks.support.databases import TARGET
from benchmarks.support.ground import Ground
from benchmarks.support.routes import ROUTES, Route
from benchmarks.support.workload import JOB_SCHEMA, QUERY

_VERSION = "2.3.8"  # the last with its starter and these connectors all in Maven Central
_JARS = {
    f"org.apache.seatunnel:seatunnel-starter:{_VERSION}": "starter",
    f"org.apache.seatunnel:connector-jdbc:{_VERSION}": "connectors",
    f"org.apache.seatunnel:connector-file-local:{_VERSION}": "connectors",
    f"org.apache.seatunnel:seatunnel-transforms-v2:{_VERSION}": "lib",
    f"org.apache.seatunnel:seatunnel-hadoop3-3.1.4-uber:{_VERSION}:jar:optional": "lib",
    "org.postgresql:postgresql:42.7.15": "lib",
    "com.mysql:mysql-connector-j:8.4.0": "lib",
}
_PLUGINS = {"Jdbc": "connector-jdbc", "LocalFile": "connector-file-local"}
# Its Parquet writer refuses a product that is not rounded.
_QUERY = QUERY.replace("price * (1 - discount)", "round(price * (1 - discount), 2)")
_DRIVERS = {
    "postgres": ("org.postgresql.Driver", "?reWriteBatchedInserts=true"),
    "mariadb": ("com.mysql.cj.jdbc.Driver", "?rewriteBatchedStatements=true"),
}
_EMPTYING = ", data_save_mode = DROP_DATA, enable_upsert = false"
_LOADS = {"upsert": ", primary_keys = [id]", "overwrite": _EMPTYING, "mirror": _EMPTYING}


class Upstream(Peer):
    title = f"Apache SeaTunnel {_VERSION}"
    slow_on = tuple(name for name, route in ROUTES.items() if not route.upserts)

    def fetch(self) -> None:
        for artifact, folder in _JARS.items():
            flags = [f"-Dartifact={artifact}", f"-DoutputDirectory={self.home / folder}"]
            subprocess.run(["mvn", "--batch-mode", "--quiet", "dependency:copy", *flags], check=True)
        (self.home / "connectors/plugin-mapping.properties").write_text(
            "".join(
                f"seatunnel.{role}.{name} = {jar}\n"
                for name, jar in _PLUGINS.items()
                for role in ("source", "sink")
            )
        )

    def command(self, route: Route, ground: Ground) -> list[object]:
        if (
            route.sink == "mariadb" and route.load == "first"
        ):  # from Parquet it would make every column NOT NULL
            server = ground.servers["mariadb"]
            server.server.sql(f"CREATE TABLE items ({server.columns})", TARGET)
        work = ground.work
        storage = {"namespace": f"{work}/checkpoints/", "storage.type": "hdfs", "fs.defaultFS": "file:///"}
        checkpoint = {"timeout": 600_000, "storage": {"type": "hdfs", "plugin-config": storage}}
        engine = {"checkpoint": checkpoint, "http": {"enable-http": False}}
        network = {"interfaces": {"enabled": True, "interfaces": ["127.0.0.1"]}}
        network["join"] = {"multicast": {"enabled": False}, "auto-detection": {"enabled": False}}
        quiet = {"hazelcast.phone.home.enabled": False, "hazelcast.socket.bind.any": False}
        files = {
            "seatunnel.yaml": json.dumps({"seatunnel": {"engine": engine}}),
            "hazelcast.yaml": json.dumps({"hazelcast": {"network": network, "properties": quiet}}),
            "job.conf": _job(route, ground),
        }
        for name, text in files.items():
            (work / name).write_text(text)
        return [
            *("java", "-Xmx2g", "-XX:+UseParallelGC", f"-DSEATUNNEL_HOME={self.home}"),
            f"-XX:TieredStopAtLevel={1 if ground.rows < 1_000_000 else 4}",  # a short run is mostly start-up
            *(f"-D{name}.config={work}/{name}.yaml" for name in ("seatunnel", "hazelcast")),
            *("-cp", f"{self.home}/lib/*:{self.home}/starter/*"),
            "org.apache.seatunnel.core.starter.seatunnel.SeaTunnelClient",
            *("--master", "local", "--config", work / "job.conf"),
        ]


def _job(route: Route, ground: Ground) -> str:
    """At least once to a database, which is faster than its XA."""
    if route.reads_database:
        access = _access(ground, route.source, ground.source(route))
        rows = 10_000 if route.source == "postgres" else -(2**31)  # the least int makes MySQL's driver stream
        what = 'query = "select * from items"'
        if route.load == "mirror":
            paths = (f'{{ table_path = "{ground.source(route)}.public.{table}" }}' for table in route.tables)
            what = f"table_list = [{', '.join(paths)}]"
        source = f"Jdbc {{ {access}, {what}, fetch_size = {rows} }}"
    else:
        options = f'path = "{ground.input(route)}", file_format_type = {route.source}'
        options += ", skip_header_row_number = 1" if route.source == "csv" else ""
        source = f"LocalFile {{ {options}{f', {JOB_SCHEMA}' if route.source != 'parquet' else ''} }}"
    if route.sink == "parquet":
        places = f'path = "{ground.output}", tmp_path = "{ground.work}/staged"'
        sink = f"LocalFile {{ {places}, file_format_type = parquet, compress_codec = snappy }}"
    else:
        name = "public.${table_name}" if route.load == "mirror" else ground.servers[route.sink].table
        table = f'database = {TARGET}, table = "{name}", generate_sink_sql = true'
        how = _LOADS.get(route.load, "")
        sink = f"Jdbc {{ {_access(ground, route.sink, TARGET)}, {table}, batch_size = 10000{how} }}"
    return f"""
        env {{ job.mode = BATCH, parallelism = 1 }}
        source {{ {source} }}
        transform {{ {f'Sql {{ query = "{_QUERY}" }}' if route.has_query else ""} }}
        sink {{ {sink} }}
    """


def _access(ground: Ground, kind: str, database: str) -> str:
    driver, parameters = _DRIVERS[kind]
    return f'{ground.servers[kind].jdbc_options(database, parameters)}, driver = "{driver}"'
