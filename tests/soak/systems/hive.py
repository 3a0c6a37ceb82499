"""The Hive sink. The metastore keeps its database in memory, and so is never crashed."""

import shutil

from tests.connectors.hive.tables import Database, template
from tests.servers.lakes.hive import HiveMetastore

TAKES_KEYS, CAN_OVERWRITE = False, True


def running():
    return HiveMetastore().running()


class Table:
    server = None

    def __init__(self, world, options):
        self.db, self.options, self._copies = Database(world.servers.get("hive")), options, {}
        self.folder, self._backups = self.db.folder / "t", world.project.folder
        stored = f"STORED AS {world.random.choice(['PARQUET', 'ORC'])}"
        # An overwrite of a partitioned table leaves the partitions that get no rows, which the model does not.
        self.is_divided = "DROP_DATA" not in options
        self.clauses = "PARTITIONED BY (part bigint) " * self.is_divided + stored

    def block(self):
        # The sink never adds a column, so the table has those that a source may gain.
        spare = "".join(f", extra{number} string" for number in range(3, 15))
        creating = template(self.clauses).replace("fields}", "fields}" + spare)
        sink = self.db.block(f"{self.options}, save_mode_create_template = {creating}")
        # The sources have no column with few values. This ends the job's `sink`, and adds one by a transform.
        return (
            sink
            + ' }\ntransform { Sql { query = "SELECT *, version / 100 AS part FROM t" }' * self.is_divided
        )

    def rows(self):
        return [row | {"part": None} for row in self.db.rows()]

    def back_up(self, name):
        shutil.rmtree(copy := self._backups / name, ignore_errors=True)
        shutil.copytree(self.folder, copy)
        self._copies[name] = self.db.record(), self.db.partitions()

    def restore(self, name):
        self.drop()
        shutil.copytree(self._backups / name, self.folder)
        record, partitions = self._copies[name]
        self.db.server.call("create_table", record)
        if partitions:
            self.db.server.call("add_partitions", partitions)

    def drop(self):
        self.db.server.call("drop_table", self.db.name, "t", False)
        shutil.rmtree(self.folder)


def sink(world, options, *, is_keyed):
    return Table(world, options)
