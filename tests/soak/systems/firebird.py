"""Firebird, through the general dialect. It is reached with no proxy, since its driver has no timeout."""

from tests.connectors.jdbc.databases import values
from tests.servers.firebird import Firebird, FirebirdDatabase
from tests.soak import sources

TAKES_KEYS = True
CAN_OVERWRITE = True


def running():
    return Firebird().running()


def source(world, *, is_keyed):
    return Cursor(world, is_keyed)


def sink(world, options, *, is_keyed):
    return Table(world, f"table = t, {options}, primary_keys = [{'id' * is_keyed}]")


class Cursor(sources.Source):
    def __init__(self, world, is_keyed):
        super().__init__(world)
        self.server, self.is_keyed = world.servers.get("firebird"), is_keyed
        self.db = FirebirdDatabase(self.server)
        self.db.sql(
            'CREATE TABLE t ("id" BIGINT PRIMARY KEY, "version" BIGINT NOT NULL, "text" VARCHAR(200))'
        )

    def block(self):
        return self.db.jdbc("table_path = t, partition_num = 3, cursor_column = version")

    def work(self):
        old = self.random.sample(sorted(self.rows), min(3, len(self.rows))) if self.is_keyed else []
        rows = [*map(self._row, old), *self._new_rows()]
        listed = (values([[row[name] for name in self.columns]]) for row in rows)
        self.db.sql(";".join(f"UPDATE OR INSERT INTO t VALUES {row}" for row in listed))

    def change_schema(self):
        self.columns.append(name := f"extra{len(self.columns)}")
        self.db.sql(f'ALTER TABLE t ADD "{name}" VARCHAR(200)')
        return f"add the column {name}"


class Table:
    def __init__(self, world, options):
        self.server, self.options = world.servers.get("firebird"), options
        self.db, self.backups = FirebirdDatabase(self.server), {}

    def block(self):
        return self.db.jdbc(f"{self.options}, connection_check_timeout_sec = 5")

    def rows(self, table="T"):
        names = self.db.names(table)
        return [dict(zip(names, row, strict=True)) for row in self.db.rows(f'"{table}"')]

    def back_up(self, name):
        self.backups[name] = {table: self.rows(table) for table in ("T", "_seatunnel_commits")}

    def restore(self, name):
        for table, rows in self.backups[name].items():
            names = ", ".join(f'"{column}"' for row in rows[:1] for column in row)
            inserts = (f'INSERT INTO "{table}" ({names}) VALUES {values([row.values()])}' for row in rows)
            self.db.sql(";".join([f'DELETE FROM "{table}"', *inserts]))

    def drop(self):
        self.db.sql("DROP TABLE t")
