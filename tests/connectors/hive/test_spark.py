"""Spark, with Hive's own SerDes, reads what the sink has written, and writes what the source reads."""

import datetime as dt
import json
import subprocess
import sys
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.connectors.hive.tables import Database, template

pytestmark = [pytest.mark.server("hive_metastore"), pytest.mark.exhaustive]

STORED = {
    "p": "STORED AS PARQUET",
    "o": "STORED AS ORC",
    "x": r"ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' ESCAPED BY '\\' COLLECTION ITEMS TERMINATED BY '|' TBLPROPERTIES ('serialization.escape.crlf' = 'true')",
}
DATA = pa.table(
    {
        "id": [1, 2],
        "s": ["a,|\\N\né\\", None],
        "b": [b"\x00\xff", None],
        "d": pa.array([Decimal("-1.50"), None], pa.decimal128(5, 2)),
        "f": [1e300, float("inf")],
        "t": [dt.datetime(2024, 3, 10, 2, 30, 0, 120), None],
        "day": [dt.date(1999, 12, 31), None],
        "l": [["x|", None, ""], []],
        "m": pa.array([[("k", [1, 2])], None], pa.map_(pa.string(), pa.list_(pa.int32()))),
        "r": [{"yes": True, "n": 1}, None],
        "k": ["a/b c", None],
    }
)
SCRIPT = """
import json, sys
from pyspark.sql import SparkSession
builder = SparkSession.builder.master("local[1]").enableHiveSupport()
for name, value in json.loads(sys.argv[1]).items():
    builder.config(name, value)
spark = builder.getOrCreate()
spark.sql(f"USE {sys.argv[2]}")
for name in "pox":
    # On this path Spark shows the default partition's name, where Hive gives NULL.
    spark.table(name).replace("__HIVE_DEFAULT_PARTITION__", None).write.parquet(f"seen/{name}")
    spark.sql(f"INSERT INTO {name} SELECT * FROM {name}")
spark.read.orc("plain").write.parquet("seen/plain")
spark.conf.set("spark.sql.parquet.datetimeRebaseModeInWrite", "LEGACY")
spark.conf.set("spark.sql.parquet.int96RebaseModeInWrite", "LEGACY")
for number, stored in enumerate(["STORED AS PARQUET", "USING PARQUET", "STORED AS ORC", "USING ORC"]):
    at = "" if "ORC" in stored else ", timestamp'0001-01-01 01:02:03' t"
    spark.sql(f"CREATE TABLE old{number} {stored} AS SELECT array(date'0001-01-01', date'1500-03-01') d {at}")
"""


@pytest.mark.timeout(400)
def test_spark_reads_our_files_and_we_read_its(project, hive_metastore, rows, monkeypatch):
    db = Database(hive_metastore)
    pq.write_table(DATA, project / "in.parquet")
    for name, stored in STORED.items():
        creating = template(f"PARTITIONED BY (k string) {stored}")
        project.run(
            "LocalFile { path = in.parquet, file_format_type = parquet }",
            db.block(f"save_mode_create_template = {creating}", name),
        )
    old = {"d": [dt.date.min, dt.date(1500, 3, 1)]}
    pq.write_table(pa.Table.from_pylist([old]), project / "old.parquet")
    for codec in ("none", "zlib"):
        project.run(
            "LocalFile { path = old.parquet, file_format_type = parquet }",
            f"LocalFile {{ path = plain, file_format_type = orc, compress_codec = {codec} }}",
        )
    settings = {
        "spark.hadoop.hive.metastore.uris": db.uri,
        "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict",
        "spark.sql.hive.convertMetastoreParquet": "false",
        "spark.sql.hive.convertMetastoreOrc": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -Duser.timezone=UTC",
        "spark.ui.enabled": "false",
    }
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, json.dumps(settings), db.name],
        cwd=project.folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, [line for line in done.stderr.splitlines() if not line.startswith("\t")][
        -15:
    ]
    for name in STORED:
        assert pq.read_table(project / "seen" / name).sort_by("id").to_pylist() == DATA.to_pylist(), name
        assert (
            sorted(rows(db.block(table=name)), key=lambda row: row["id"])
            == DATA.take([0, 0, 1, 1]).to_pylist()
        ), name
    assert pq.read_table(project / "seen/plain").to_pylist() == [old, old]
    at = {"t": dt.datetime(1, 1, 1, 1, 2, 3)}
    assert [rows(db.block(table=f"old{n}")) for n in range(4)] == [[old | at], [old | at], [old], [old]]
