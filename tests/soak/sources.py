"""The sources that a soak draws from. Each applies a workload to the real thing and to a model of it."""

import json

import pyarrow as pa

from seatunnel_connectors.jdbc.sink.staged import BULK_ROWS
from tests.connectors.jdbc.databases import values
from tests.connectors.lake.lakes import Delta, Iceberg


class Source:
    """`rows` is the model: by id, the row as a dict."""

    server = None
    keeps_position = True
    edits = ("insert",)
    env = ""
    is_bulk = False
    """Whether it has batches so large that a database's sink swaps them in, or skips its stage."""

    def __init__(self, world):
        self.world, self.random, self.rows = world, world.random, {}
        self.columns = ["id", "version", "text"]
        self._version = 0

    def work(self):
        raise NotImplementedError

    def change_schema(self):
        """Returns what it did, if it can do anything."""

    def close(self): ...

    def _row(self, key=None):
        self._version += 1
        texts = ["", "é😀", "it's", 'a,"b"', " 7 ", "x" * 150]
        row = {name: self.random.choice([None, *texts]) for name in self.columns}
        row |= {"id": key or self._version, "version": self._version}
        self.rows[row["id"]] = row
        return row

    def _new_rows(self):
        if self.is_bulk and len(self.rows) < 3 * BULK_ROWS and self.random.random() < 0.5:
            return [self._row() for _ in range(BULK_ROWS + 100)]
        return [self._row() for _ in range(self.random.choice([1, 5, 40, 300]))]


SCHEMA = "schema { fields { id = bigint, version = bigint, text = string } }"


class Files(Source):
    def block(self):
        return f"LocalFile {{ path = in, file_format_type = json, incremental = true, settle_seconds = 0, {SCHEMA} }}"

    def work(self):
        for _ in range(self.random.randint(1, 3)):
            lines = "".join(json.dumps(row) + "\n" for row in self._new_rows())
            self.world.project.write(f"in/{self._version}.json", lines)


class Topic(Source):
    def __init__(self, world):
        super().__init__(world)
        self.broker = world.servers.get("kafka")
        self.topic = self.broker.topic(partitions=2)

    def block(self):
        reading = f"topic = {self.topic}, start_mode = earliest, incremental = true"
        return f'Kafka {{ bootstrap.servers = "{self.broker.servers}", {reading}, {SCHEMA} }}'

    def work(self):
        messages = [json.dumps(row).encode() for row in self._new_rows()]
        self.broker.send(self.topic, messages, partition=self.random.randrange(2))


class Lake(Source):
    """An Iceberg or a Delta table that is followed. The format's own library writes it."""

    def __init__(self, world, kind, *, updates):
        super().__init__(world)
        (folder := world.project / "origin").mkdir()
        self.place, self.updates = Iceberg.in_sqlite(folder) if kind == "iceberg" else Delta(folder), updates
        self.schema = pa.schema({"id": pa.int64(), "version": pa.int64(), "text": pa.string()})
        if kind == "iceberg":
            from pyiceberg.catalog import load_catalog

            catalog = load_catalog("default", **self.place.properties)
            catalog.create_namespace(self.place.namespace)
            catalog.create_table((self.place.namespace, "t"), self.schema)
        else:
            from deltalake import DeltaTable

            feed = {"delta.enableChangeDataFeed": self.random.choice(["true", "false"])}
            DeltaTable.create(self.place.folder(), self.schema, configuration=feed)

    def block(self):
        return self.place.source(f"incremental = true, read_changes = {str(self.updates).lower()}")

    def work(self):
        gone = self.random.sample(sorted(self.rows), min(4, len(self.rows))) if self.updates else []
        for key in gone:
            del self.rows[key]
        if gone:
            self.place.load().delete(f"id IN ({', '.join(map(str, gone))})")
        rows = pa.Table.from_pylist([*map(self._row, gone[:2]), *self._new_rows()], self.schema)
        if self.place.kind == "iceberg":
            self.place.load().append(rows)
        else:
            from deltalake import write_deltalake

            write_deltalake(self.place.folder(), rows, mode="append")


class Table(Source):
    """Read whole on every run."""

    keeps_position = False
    edits = ("insert", "update", "delete", "move", "reload")
    reading = "table_path = t"

    def __init__(self, world, kind):
        super().__init__(world)
        self.db, self.server = world.new_database(kind), world.server_of(kind)
        self.db.sql("CREATE TABLE t (id bigint PRIMARY KEY, version bigint NOT NULL, text varchar(200))")

    def block(self):
        return self.world.jdbc(self.db, f"{self.reading}, partition_num = {1 if self.is_bulk else 3}")

    def work(self):
        edits = ["insert", *self.random.choices(self.edits, k=self.random.randint(0, 4))]
        self.db.sql(";".join(getattr(self, f"_{edit}")() for edit in edits))

    def change_schema(self):
        name = f"extra{len(self.columns)}"
        self.db.sql(f"ALTER TABLE t ADD {name} varchar(200)")
        self.columns.append(name)
        return f"add the column {name}"

    def _insert(self, rows=None):
        listed = [[row.get(name) for name in self.columns] for row in rows or self._new_rows()]
        return f"INSERT INTO t VALUES {values(listed)}"

    def _some_id(self):
        return self.random.choice(sorted(self.rows))

    def _update(self):
        row = self._row(self._some_id())
        settings = ", ".join(f"{name} = {values([[value]])}" for name, value in row.items())
        return f"UPDATE t SET {settings} WHERE id = {row['id']}"

    def _delete(self):
        del self.rows[key := self._some_id()]
        return f"DELETE FROM t WHERE id = {key}; {self._insert([self._row()])}"

    def _move(self):
        row = self.rows.pop(key := self._some_id())
        self.rows[-key] = row | {"id": -key}
        return f"UPDATE t SET id = {-key} WHERE id = {key}"

    def _reload(self):
        self.rows.clear()
        return f"{'DELETE FROM' if self.db.kind == 'sqlite' else 'TRUNCATE'} t; {self._insert()}"


class Cursor(Table):
    keeps_position = True
    reading = "table_path = t, cursor_column = version"

    def __init__(self, world, kind, *, updates):
        super().__init__(world, kind)
        self.edits = ("insert", "update") if updates else ("insert",)


class Changes(Table):
    keeps_position = True

    def __init__(self, world, kind):
        super().__init__(world, kind)
        self.env = self.random.choice(["", "job.mode = STREAMING, checkpoint.interval = 50"])

    def block(self):
        plugin = "Postgres-CDC" if self.db.kind == "postgres" else "MySQL-CDC"
        return self.world.jdbc(self.db, "table-names = [t], stop.mode = latest").replace("Jdbc", plugin, 1)

    def close(self):
        if self.db.kind == "postgres":
            slots = "pg_replication_slots WHERE database = current_database() AND NOT active"
            self.db.sql(f"SELECT pg_drop_replication_slot(slot_name) FROM {slots}")
