"""ClickHouse's own engine, embedded (chDB), behind a small HTTP front."""

import json
import signal
from importlib.util import find_spec

from tests.servers.base import INSTALLED, need
from tests.servers.web import WebServer
from tests.support.project import ROOT


class Clickhouse(WebServer):
    crash_signal = signal.SIGKILL
    python = INSTALLED / "chdb/bin/python"

    def install(self):
        need(self.python.exists(), "chDB", "make servers")
        need(find_spec("clickhouse_connect"), "clickhouse-connect", "make setup")

    def command(self):
        return [
            "env",
            f"PYTHONPATH={ROOT}",
            self.python,
            "-m",
            "tests.servers.stores.clickhouse_front",
            str(self.port),
            self.password,
        ]

    def sql(self, *statements):
        """The rows of the last, by way of JSON: neither Arrow nor the connector's driver has a part in it."""
        for statement in statements:
            form = " FORMAT JSONCompactEachRow" * statement.startswith("SELECT")
            reply = self.call("POST", "/?output_format_json_quote_decimals=1", statement + form)
        return [tuple(json.loads(line)) for line in reply.splitlines()]

    def probe(self):
        self.sql("SELECT 1")
