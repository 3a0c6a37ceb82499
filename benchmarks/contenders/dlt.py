"""dlt, fed Arrow tables: by connectorx from a database, and by the fastest reader of each file."""

import json
import subprocess
from pathlib import Path
from types import MappingProxyType

from benchmarks.contenders.base import Peer
from benchmarks.support.databases import TARGET
from benchmarks.support.ground import Ground
from benchmarks.support.routes import Route
from benchmarks.support.workload import DUCKDB_QUERY, duckdb_reader

_INSTALLERS = Path(__file__).parents[2] / "tests/servers/installers.sh"


class Dlt(Peer):
    title = "dlt 1.31.0"
    requirements = (
        "dlt[postgres,parquet,sqlalchemy,filesystem,pyiceberg,deltalake]==1.31.0",
        *("connectorx==0.4.6", "duckdb==2.0.1", "mysqlclient", "sqlalchemy<2.1"),
    )
    slow_on = ("parquet-mariadb", "overwrite-mariadb")
    env = MappingProxyType(
        {
            "RUNTIME__DLTHUB_TELEMETRY": "false",
            "DATA_WRITER__DISABLE_COMPRESSION": "true",
            "DATA_WRITER__FILE_MAX_ITEMS": "250000",
            "DATA_WRITER__BUFFER_MAX_ITEMS": "100000",
            "LOAD__WORKERS": "2",
        }
    )

    def fetch(self) -> None:
        """Its fastest driver for MariaDB has no wheel."""
        if subprocess.run(["sh", "-c", "pkg-config --exists libmariadb"]).returncode:
            script = 'source "$0"; from_apt gcc libmariadb-dev pkg-config'
            subprocess.run(["bash", "-c", script, _INSTALLERS], check=True)
        super().fetch()

    def command(self, route: Route, ground: Ground) -> list[object]:
        task = {"source": route.source, "sink": route.sink, "load": route.load, "tables": route.tables}
        if route.reads_database:
            task["from"] = ground.servers[route.source].url(ground.source(route))
        else:
            query = DUCKDB_QUERY if route.has_query else "FROM items"
            task["from"] = f"WITH items AS (FROM {duckdb_reader(ground.input(route))}) {query}"
        task["to"] = str(ground.output) if route.sink == "parquet" else ground.servers[route.sink].url(TARGET)
        return [self.home / "bin/python", "-P", Path(__file__).with_name("dlt_pipeline.py"), json.dumps(task)]
