"""Changes on their way through transforms, and into files and Kafka."""

import json
import time

import pyarrow.parquet as pq
import pytest

from tests.connectors.cdc.mirror import TABLE
from tests.connectors.kafka import jobs
from tests.servers.kafka import kafka  # noqa: F401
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


def test_kafka_carries_changes_as_debezium_json(pg, kafka):  # noqa: F811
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
