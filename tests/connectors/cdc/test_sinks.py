"""Changes on their way through transforms, and into files and Kafka."""

import json
import re
import time

import pyarrow.parquet as pq
import pytest

from tests.connectors.cdc.mirror import TABLE
from tests.connectors.kafka import jobs
from tests.support.project import parquet_sink

pytestmark = pytest.mark.server


def test_a_row_that_leaves_a_filter_leaves_the_mirror(mirror):
    mirror.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'open'), (2, 'open'), (3, 'open'), (4, 'shut')")
    only_open = "Sql { query = \"select * from t where v = 'open'\" }"
    mirror.sync(transform=only_open)
    mirror.sql(
        "UPDATE t SET v = 'shut' WHERE id = 1; DELETE FROM t WHERE id = 2; UPDATE t SET v = 'open' WHERE id = 4"
    )
    mirror.sql("ALTER TABLE t ADD more INTEGER; UPDATE t SET id = 5, more = 1 WHERE id = 3")
    mirror.sync(transform=only_open)
    assert mirror.target.rows() == [(4, "open", None), (5, "open", 1)]


def test_files_keep_a_log_across_a_schema_change(mirror, project):
    mirror.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'a')")
    mirror.log_whole_rows()
    job = {
        "sink": parquet_sink(),
        "transform": "Metadata { metadata_fields { EventTime = at } }, RowKindExtractor {}",
    }
    mirror.sync(**job)
    began = int(time.time()) * 1000
    mirror.sql(
        "UPDATE t SET v = 'b'; ALTER TABLE t RENAME COLUMN v TO w; INSERT INTO t VALUES (2, 'c'); DELETE FROM t WHERE id = 1"
    )
    mirror.sync(**job)
    files = [pq.read_table(path) for path in sorted((project / "out").glob("*.parquet"))]
    assert [file.column_names[1] for file in files] == ["v", "v", "w"]
    rows = [row for file in files for row in file.to_pylist()]
    assert [(row["row_kind"], row["id"]) for row in rows] == [
        ("+I", 1),
        ("-U", 1),
        ("+U", 1),
        ("+I", 2),
        ("-D", 1),
    ]
    assert all(began <= row["at"] <= time.time() * 1000 for row in rows[1:])
    mirror.sql("TRUNCATE t")
    assert "Truncate, which this sink cannot apply" in mirror.error(**job)


def test_kafka_carries_changes_as_debezium_json(pg, kafka):
    topic = kafka.topic()
    sink = jobs.sink(kafka.servers, topic, "format = debezium_json, partition_key_fields = [id]")
    pg.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'a')")
    pg.log_whole_rows()
    pg.sync(sink=sink)
    pg.sql("ALTER TABLE t ADD n int; UPDATE t SET n = 7")
    pg.sync(sink=sink)
    assert [json.loads(message.value()) for message in kafka.read(topic)] == [
        {"before": None, "after": {"id": 1, "v": "a"}, "op": "c"},
        {"before": {"id": 1, "v": "a", "n": None}, "after": None, "op": "d"},
        {"before": None, "after": {"id": 1, "v": "a", "n": 7}, "op": "c"},
    ]


LOG = "RowKindExtractor {}"
LONG = """CREATE TABLE t (id int PRIMARY KEY, v text, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
    INSERT INTO t VALUES (1, 'a', 'short'), (2, 'a', repeat('x', 3000))"""


def test_a_log_takes_a_removal_with_only_its_key(pg, project, kafka):
    topic = kafka.topic()
    logs = f"{parquet_sink()}, {pg.target.jdbc('table = t, primary_keys = []')}"
    job = {"sink": logs, "transform": LOG}
    messages = {
        "sink": jobs.sink(kafka.servers, topic, "format = debezium_json"),
        "env": f"job.name = {pg.name}_2",
    }
    pg.sql(LONG)
    for one in (job, messages):
        pg.sync("startup.mode = latest", **one)
    pg.sql("UPDATE t SET v = 'b' WHERE id = 1; DELETE FROM t WHERE id = 1")
    pg.sync(**job)
    expected = {(1, None, None, "-U"), (1, "b", "short", "+U"), (1, None, None, "-D")}
    assert set(project.parquet()) == set(pg.target.rows()) == expected
    by_value = jobs.sink(kafka.servers, topic, "format = debezium_json, partition_key_fields = [v]")
    assert "column 'v', the row with id = 1: the change does not carry" in pg.error(
        **messages | {"sink": by_value}
    )
    pg.sync(**messages)
    last = json.loads(kafka.read(topic)[-1].value())
    assert last == {"before": {"id": 1, "v": None, "body": None}, "after": None, "op": "d"}
    shown = project.cli("state", "show", "-c", "job.conf").stdout
    assert re.search(r"position of \S+: \w+\.public\.t: changes read up to \w+/\w+\n", shown)
    pg.sql("UPDATE t SET v = 'c'")
    assert "column 'body', the row with id = 2: the change does not carry" in pg.error(**job)


def test_a_log_with_a_key_keeps_the_large_values_of_its_last_rows(pg):
    pg.sql(LONG)
    pg.sync(transform=LOG)
    pg.sql("DELETE FROM t WHERE id = 1; UPDATE t SET v = 'b'")
    pg.sync(transform=LOG)
    assert pg.target.rows() == [(1, "a", "short", "-D"), (2, "b", "x" * 3000, "+U")]
