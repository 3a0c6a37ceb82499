"""A database of the tests' metastore. Its tables are made and read back without the connector."""

import copy
import json
import uuid
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq
from pyarrow import orc

from seatunnel_core.testing import Subject

_IO = "org.apache.hadoop.hive.ql.io"
CLASSES = {
    "text": (
        "org.apache.hadoop.mapred.TextInputFormat",
        "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
    ),
    "parquet": (f"{_IO}.parquet.MapredParquetInputFormat", f"{_IO}.parquet.serde.ParquetHiveSerDe"),
    "orc": (f"{_IO}.orc.OrcInputFormat", f"{_IO}.orc.OrcSerde"),
    "csv": ("org.apache.hadoop.mapred.TextInputFormat", "org.apache.hadoop.hive.serde2.OpenCSVSerde"),
}


def template(clauses):
    return json.dumps(f"CREATE TABLE `${{database}}`.`${{table}}` (${{rowtype_fields}}) {clauses}")


class Database(Subject):
    starts_missing = True
    lacks = ("timestamp_tz",)  # it comes back in UTC, with no zone

    def __init__(self, server, clauses=None):
        self.server, self.name, self.uri = server, f"d{uuid.uuid4().hex[:8]}", server.properties["uri"]
        self.folder = server.folder / "warehouse" / f"{self.name}.db"
        self._creating = {"save_mode_create_template": json.loads(template(clauses))} if clauses else {}

    def block(self, more="", table="t"):
        return f'Hive {{ metastore_uri = "{self.uri}", table_name = "{self.name}.{table}", {more} }}'

    def source(self, table, name="t"):
        return {"plugin_name": "Hive", "metastore_uri": self.uri, "table_name": f"{self.name}.{name}"}

    def sink(self, table):
        return self.source(table) | self._creating

    def sink_of_many(self):
        return self.source(None, "${table_name}")

    def ids(self, table="t"):
        return [int(row["id"]) for row in self.rows(table)]

    def ids_of(self, table):
        return self.ids(table.id.name)

    def record(self, table="t"):
        from hive_metastore.ttypes import NoSuchObjectException

        with suppress(NoSuchObjectException):
            return self.server.call("get_table", self.name, table)
        return None

    def partitions(self, table="t"):
        return self.server.call("get_partitions", self.name, table, -1)

    def rows(self, table="t"):
        """Those that the metastore leads to. The fields of text are left as they are spelled."""
        if not (record := self.record(table)):
            return []
        keys, rows = [key.name for key in record.partitionKeys], []
        for sd, values in [(p.sd, p.values) for p in self.partitions(table)] if keys else [(record.sd, [])]:
            for file in sorted(Path(sd.location.removeprefix("file:")).glob("[!._]*")):
                if "Text" in sd.inputFormat:
                    names, lines = [column.name for column in sd.cols], file.read_text().split("\n")[:-1]
                    found = [dict(zip(names, line.split("\1"), strict=False)) for line in lines]
                else:
                    found = (
                        (orc.ORCFile if "Orc" in sd.inputFormat else pq.ParquetFile)(file).read().to_pylist()
                    )
                rows += [row | dict(zip(keys, values, strict=True)) for row in found]
        return rows

    def create(
        self, columns, kind="text", *, keys=None, serde=None, properties=None, table="t", **descriptor
    ):
        from hive_metastore import ttypes

        def fields(types):
            return [ttypes.FieldSchema(*pair) for pair in (types or {}).items()]

        with suppress(ttypes.AlreadyExistsException):
            self.server.call("create_database", ttypes.Database(self.name, None, self.folder.as_uri(), {}))
        reading, library = CLASSES[kind]
        sd = ttypes.StorageDescriptor(fields(columns), inputFormat=reading, outputFormat="x", **descriptor)
        sd.serdeInfo = ttypes.SerDeInfo(None, library, serde or {})
        record = ttypes.Table(
            table, self.name, sd=sd, partitionKeys=fields(keys), parameters=properties or {}
        )
        record.tableType = "MANAGED_TABLE"
        self.server.call("create_table", record)
        return self.folder / table

    def add_partition(self, values, folder, kind=None, properties=None):
        from hive_metastore import ttypes

        sd = copy.deepcopy(self.record().sd)
        sd.location = f"file:{folder}"
        if kind:
            sd.inputFormat, sd.serdeInfo.serializationLib = CLASSES[kind]
        self.server.call(
            "add_partition", ttypes.Partition(values, self.name, "t", 0, 0, sd, properties or {})
        )
        return folder
