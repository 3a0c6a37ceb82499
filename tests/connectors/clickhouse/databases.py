"""The Clickhouse source and sink are tested on the embedded engine chDB."""

import json

from seatunnel_core.testing import Subject
from tests.servers.stores.clickhouse import Clickhouse
from tests.support.project import fixed_rows

ONCE = "job.retry.times = 0"
RETRIED = "job.retry.times = 1, job.retry.interval.seconds = 0"
TREE = "ENGINE = MergeTree ORDER BY id"


def named(*rows):
    return fixed_rows("id = bigint, name = string", *rows)


class Database(Subject):
    secret = Clickhouse.password
    starts_missing = True
    lacks = ("array<string>", "map<string, int>", "{a = int, b = string}")  # it has them, but never as NULL

    def __init__(self, server):
        self.server, self.name = server, server.create_database()
        self.login = {"host": server.url, "database": self.name, "password": self.secret}

    def sink(self, table):
        return {"plugin_name": "Clickhouse", **self.login, "table": "t"}

    def source(self, table):
        binary = [column.name for column in table.columns if column.type == "binary"]
        return {
            "plugin_name": "Clickhouse",
            **self.login,
            "sql": "SELECT * FROM t;",
            "binary_columns": binary,
        }

    def keyed_sink(self, table):
        return self.sink(table) | {"primary_key": ["id"]}

    def sink_of_many(self):
        return self.sink(None) | {"table": "${table_name}"}

    def ids_of(self, table):
        return [int(row[0]) for row in self.sql(f"SELECT id FROM $.{table.id.name}")]

    def ids(self):
        return [int(row[0]) for row in self.sql("SELECT id FROM $.t")] if "t" in self.tables() else []

    def sql(self, *statements):
        return self.server.sql(*(statement.replace("$", self.name) for statement in statements))

    def tables(self):
        return [
            row[0]
            for row in self.sql(
                "SELECT name FROM system.tables WHERE database = '$' AND name NOT LIKE '.%' ORDER BY 1"
            )
        ]

    def rows(self):
        return self.sql("SELECT toInt32(id), name FROM $.t ORDER BY ALL")

    def block(self, options="table = t", **login):
        return f"Clickhouse {{ {json.dumps(self.login | login)[1:-1]}, {options} }}"
