"""Table modes from a change stream."""

import pytest

from tests.connectors.cdc.mirror import TABLE

pytestmark = pytest.mark.server


def test_history_has_each_change_of_a_transaction_and_outlasts_ddl(mirror):
    sink = mirror.target.jdbc("table_mode = history")
    mirror.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'a'), (2, 'x')")
    mirror.sync(sink=sink)
    mirror.sql("""BEGIN; UPDATE t SET v = 'b' WHERE id = 1; UPDATE t SET v = 'b' WHERE id = 1; UPDATE t SET v = 'c' WHERE id = 1;
        UPDATE t SET id = 3 WHERE id = 2; COMMIT""")
    mirror.sql("ALTER TABLE t ADD w INTEGER; UPDATE t SET w = 5 WHERE id = 3")
    mirror.sync(sink=sink)
    mirror.sql("TRUNCATE TABLE t; INSERT INTO t VALUES (1, 'c', NULL)")
    mirror.sync(sink=sink)
    assert mirror.target.sql("SELECT id, v, w, _valid_to IS NULL FROM t ORDER BY id, _valid_from") == [
        (1, "a", None, False),
        (1, "b", None, False),
        (1, "c", None, True),
        (2, "x", None, False),
        (3, "x", None, False),
        (3, "x", 5, False),
    ]


@pytest.mark.parametrize("mode", ["history", "soft_delete"])
def test_a_long_value_that_changes_leave_out_is_kept(pg, mode):
    sink = pg.target.jdbc(f"table_mode = {mode}")
    pg.sql("""CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
        INSERT INTO t VALUES (1, 0, repeat('x', 9000))""")
    pg.sync(sink=sink)
    pg.sql("UPDATE t SET n = 1; UPDATE t SET n = 2; DELETE FROM t")
    pg.sync(sink=sink)
    assert (
        pg.target.rows("t", "n, length(body)")
        == [(n, 9000) for n in range(3)][-3 if mode == "history" else -1 :]
    )


def test_a_mirror_follows_new_labels_nulls_and_a_truncate(pg):
    sink = pg.target.jdbc("table_mode = mirror")
    pg.sql(
        "CREATE TYPE mood AS ENUM ('a'); CREATE TABLE t (id int PRIMARY KEY, m mood NOT NULL); INSERT INTO t VALUES (1, 'a')"
    )
    pg.sync(sink=sink)
    pg.sql("ALTER TYPE mood ADD VALUE 'b'; ALTER TABLE t ALTER m DROP NOT NULL")
    pg.sql("TRUNCATE t; INSERT INTO t VALUES (2, 'b'), (3, NULL)")
    pg.sync(sink=sink)
    pg.assert_equal()


@pytest.mark.parametrize("mode", ["mirror", "history"])
def test_a_column_of_another_type_keeps_its_place_its_index_and_its_views(pg, mode):
    sink = pg.target.jdbc(f"table_mode = {mode}")
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, code int, n int); INSERT INTO t VALUES (1, 7, 2)")
    pg.sync(sink=sink)
    pg.target.sql("CREATE INDEX mine ON t (n); CREATE VIEW v AS SELECT code FROM t")
    pg.sql("UPDATE t SET code = 8")
    pg.sql("""ALTER TABLE t ALTER code TYPE varchar(5), ALTER n TYPE numeric(12, 2) USING n * 1.5;
        INSERT INTO t VALUES (2, 'x', 0.25)""")
    pg.sync(sink=sink)
    current = "WHERE _valid_to IS NULL" if mode == "history" else ""
    assert [row[:3] for row in pg.target.sql(f"SELECT * FROM t {current} ORDER BY id")] == pg.origin.rows()
    assert pg.target.sql("SELECT to_regclass('mine') IS NOT NULL") == [(True,)] and ("x",) in pg.target.rows(
        "v"
    )


def test_a_repair_brings_back_a_row_that_a_waiting_update_could_not(pg):
    sink = pg.target.jdbc("table_mode = mirror")
    pg.sql("""CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
        INSERT INTO t VALUES (1, 0, repeat('x', 9000))""")
    pg.sync(sink=sink)
    pg.target.sql("DELETE FROM t")
    pg.sql("UPDATE t SET n = 1")
    assert pg.cli("verify", "--repair").returncode == 0
    pg.sync(sink=sink)
    pg.assert_equal()
