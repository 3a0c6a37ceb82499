"""Changes on their way through transforms, with PostgreSQL's default replica identity."""

import pytest

from tests.connectors.cdc.mirror import TABLE
from tests.connectors.cdc.test_refresh import refresh
from tests.core.transforms.test_mask import hashed, mask
from tests.support.project import parquet_sink

pytestmark = pytest.mark.server

ONLY_OPEN = "Sql { query = \"select * from t where v = 'open'\" }"
LONG = "CREATE TABLE t (id int PRIMARY KEY, v text, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL"
SHIFT = "ALTER TABLE t RENAME COLUMN v TO old; ALTER TABLE t RENAME COLUMN w TO v"


def test_a_filter_keeps_the_large_values_that_an_update_leaves_out(pg):
    pg.sql(f"{LONG}; INSERT INTO t SELECT n, 'open', repeat(n::text, 3000) FROM generate_series(1, 4) n")
    pg.sync(transform=ONLY_OPEN)
    pg.sql(
        """UPDATE t SET v = 'open'; UPDATE t SET id = 5 WHERE id = 1;
        UPDATE t SET v = 'shut' WHERE id = 2; DELETE FROM t WHERE id = 3"""
    )
    pg.sync(transform=ONLY_OPEN)
    assert pg.target.rows() == [(4, "open", "4" * 3000), (5, "open", "1" * 3000)]


@pytest.mark.parametrize(
    "away",
    [
        "UPDATE t SET v = 'shut', body = repeat('b', 3000)",
        "UPDATE t SET id = 2; INSERT INTO t VALUES (1, 'shut', repeat('b', 3000))",
    ],
)
def test_a_row_that_enters_a_filter_gets_no_stale_value(pg, away):
    pg.sql(f"{LONG}; INSERT INTO t VALUES (1, 'open', repeat('a', 3000))")
    pg.sync(transform=ONLY_OPEN)
    pg.sql(f"{away}; UPDATE t SET v = 'open'")
    assert "REPLICA IDENTITY FULL" in pg.error(transform=ONLY_OPEN)
    pg.log_whole_rows()
    refresh(pg, transform=ONLY_OPEN)
    pg.assert_equal()


def test_a_delete_passes_a_function_and_then_a_filter(pg):
    pg.project.write("same.py", "def same(batch):\n    return batch\n")
    steps = f'Python {{ function = "same.py:same" }}, {ONLY_OPEN}, Metadata {{ metadata_fields {{ EventTime = at }} }}'
    pg.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'open')")
    pg.sync(transform=steps)
    pg.sql("DELETE FROM t; INSERT INTO t VALUES (2, 'open')")
    pg.sync(transform=steps)
    assert pg.target.rows(columns="id, at IS NOT NULL") == [(2, True)]


def test_renames_by_rule_follow_columns_and_truncates(mirror):
    steps = "FieldRename { prefix = c_ }, TableRename { suffix = _copy }"
    mirror.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'gone')")
    mirror.sync(transform=steps)
    mirror.sql(
        """TRUNCATE t; ALTER TABLE t ADD w VARCHAR(9), ADD x INTEGER; INSERT INTO t VALUES (2, 'v', 'w', 0);
        ALTER TABLE t DROP COLUMN x"""
    )
    mirror.sync(transform=steps)
    mirror.sql(f"{SHIFT}; INSERT INTO t VALUES (3, 'a', 'b')")
    mirror.sync(transform=steps)
    assert [column[0] for column in mirror.target.columns("t_copy")] == ["c_id", "c_old", "c_v"]
    assert mirror.target.rows("t_copy") == [(2, "v", "w"), (3, "a", "b")]


@pytest.mark.parametrize("change", [SHIFT, "ALTER TABLE t DROP COLUMN v; ALTER TABLE t RENAME COLUMN w TO v"])
def test_a_mapped_name_that_passes_to_another_column_stops_the_job(pg, change):
    mapper = "FieldMapper { field_mapper { id = id, v = kept } }"
    pg.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'v')")
    pg.sync(transform=mapper)
    pg.sql("ALTER TABLE t ADD w varchar(9); UPDATE t SET w = 'w'")
    pg.sync(transform=mapper)
    pg.sql(f"{change}; INSERT INTO t (id) VALUES (2)")
    assert "--full-refresh" in pg.error(transform=mapper)
    refresh(pg, transform=mapper)
    assert pg.target.rows() == [(1, "w"), (2, None)]


def test_a_filtered_name_that_passes_to_another_column_stops_the_job(pg):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, v text, w text); INSERT INTO t VALUES (1, 'open', 'shut')")
    pg.sync(transform=ONLY_OPEN)
    pg.sql(SHIFT)
    assert "its WHERE now means another column" in pg.error(transform=ONLY_OPEN)


def test_a_mask_follows_changes_and_stops_at_a_rename(pg):
    step = mask('hash = [id, body], redact = ["v*"]')
    pg.sql(f"{LONG}; INSERT INTO t SELECT n, 'a', repeat('b', 3000) FROM generate_series(1, 2) n")
    pg.sync(transform=step)
    pg.sql("DELETE FROM t WHERE id = 2; ALTER TABLE t ADD v2 text; UPDATE t SET v = NULL, v2 = 'new'")
    pg.sync(transform=step)
    masked = [(hashed(1), None, hashed("b" * 3000), "***")]
    assert pg.target.rows() == masked
    pg.sql("ALTER TABLE t RENAME COLUMN v2 TO w; UPDATE t SET w = 'private'")
    assert "'v2' of table" in pg.error(transform=step)
    assert pg.target.rows() == masked


def test_a_sequence_orders_changes_across_tables_and_runs(mirror):
    steps = "Metadata { metadata_fields { Sequence = seq } }, RowKindExtractor {}"
    named = {"transform": steps, "sink": parquet_sink(), "tables": "table-names = [t, u]"}
    mirror.sql(f"{TABLE}; {TABLE.replace(' t ', ' u ')}; INSERT INTO t VALUES (0, 'snapshot')")
    mirror.sync(**named)
    mirror.sql(
        """BEGIN; INSERT INTO t VALUES (9, 'a'), (8, 'b'); INSERT INTO u VALUES (7, 'c');
        INSERT INTO t VALUES (6, 'd'); COMMIT"""
    )
    mirror.sync(**named)
    mirror.sql("INSERT INTO u VALUES (5, 'e')")
    mirror.sync(**named)
    *changes, snapshot = mirror.project.parquet(columns="seq, v")
    assert [v for _, v in changes] == list("abcde") and len(dict(changes)) == 5
    assert snapshot == (None, "snapshot")
