"""DDL at the source."""

import signal

import pytest

from tests.connectors.cdc.mirror import ALL, TABLE

pytestmark = pytest.mark.server


def retype(mirror, column, declared):
    return (
        f"ALTER TABLE t ALTER {column} TYPE {declared}"
        if mirror.is_postgres
        else f"ALTER TABLE t MODIFY {column} {declared}"
    )


@pytest.mark.parametrize(
    ("kind", "target"),
    [("postgres", "postgres"), ("postgres", "mysql"), ("mariadb", "postgres"), ("mysql", "mariadb")],
)
def test_columns_change_in_order_with_no_new_snapshot(new_mirror, kind, target):
    mirror = new_mirror(kind, target)
    mirror.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v VARCHAR(3), d DECIMAL(3, 1), old INTEGER); INSERT INTO t VALUES (1, 'a', 1, 1)"
    )
    mirror.sync()
    mirror.sql(
        """INSERT INTO t VALUES (2, 'b', 2, 2); ALTER TABLE t ADD extra INTEGER; INSERT INTO t VALUES (3, 'c', 3, 3, 3);
        ALTER TABLE t RENAME COLUMN v TO w; ALTER TABLE t RENAME COLUMN id TO k; UPDATE t SET w = 'B' WHERE k = 2;
        ALTER TABLE t DROP COLUMN old; INSERT INTO t VALUES (4, 'd', 4, 4)"""
    )
    assert mirror.sync() == 5
    mirror.assert_equal()
    widenings = (
        retype(mirror, *pair) for pair in (("k", "BIGINT"), ("w", "VARCHAR(9)"), ("d", "DECIMAL(9, 3)"))
    )
    mirror.sql(
        f"INSERT INTO t VALUES (5, 'e', 5, 5); {'; '.join(widenings)}; INSERT INTO t VALUES ({2**40}, 'wider', 1234.567, 6)"
    )
    assert mirror.sync() == 2
    mirror.sql("ALTER TABLE t ADD last INTEGER")  # no row follows it
    assert mirror.sync() == 0
    mirror.assert_equal()


@pytest.mark.differs_on_mysql
def test_what_changes_rows_unseen_is_copied_again(mirror, caplog):
    mirror.sql(f"{TABLE}; INSERT INTO t VALUES (1, '10'), (2, '20')")
    mirror.sync()
    for number, script in enumerate(
        [
            "ALTER TABLE t ADD filled INTEGER NOT NULL DEFAULT 7",
            retype(mirror, "v", "INTEGER USING v::int" if mirror.is_postgres else "INTEGER"),
            "CREATE TABLE u (id INTEGER PRIMARY KEY, v TEXT); INSERT INTO u VALUES (9, 'new'); DROP TABLE t; ALTER TABLE u RENAME TO t",
            "ALTER TABLE t DROP COLUMN v; ALTER TABLE t ADD v TEXT",
        ],
        10,
    ):
        mirror.sql(f"DELETE FROM t WHERE id = {number - 1}; {script}; INSERT INTO t (id) VALUES ({number})")
        mirror.sync()
        mirror.assert_equal()
    assert "does not show row by row" in caplog.text


def test_a_name_that_passed_between_two_columns_misleads_nothing(pg):
    pg.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'old')")
    pg.sync()
    for statement in (
        "ALTER TABLE t DROP v, ADD v varchar(9)",
        "INSERT INTO t VALUES (2, 'new')",
        "ALTER TABLE t RENAME v TO w",
    ):
        pg.sql(statement)
    pg.sync()
    assert pg.target.rows(columns="id, w") == [(1, None), (2, "new")]
    for statement in (
        "INSERT INTO t VALUES (3, 'w')",
        "ALTER TABLE t DROP w, ADD x text",
        "INSERT INTO t VALUES (4, 'x')",
    ):
        pg.sql(statement)
    assert pg.sync() == 2
    pg.assert_equal()


def test_a_dropped_table_warns_and_a_new_key_stops_the_job(mirror, caplog):
    mirror.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'a')")
    mirror.sync()
    mirror.sql("INSERT INTO t VALUES (2, 'b'); DROP TABLE t")
    mirror.sync()
    assert "is gone" in caplog.text and len(mirror.target.rows()) == 2
    mirror.sql("CREATE TABLE t (id INTEGER, v VARCHAR(9) PRIMARY KEY)")
    assert "has changed from (id) to (v)" in mirror.error()


@pytest.mark.parametrize("point", ["before:decide", "after:decide", "after:database_commit"])
@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_a_kill_just_after_a_schema_change(new_mirror, kind, point):
    mirror = new_mirror(kind)
    mirror.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT, b TEXT); INSERT INTO t VALUES (1, 'a', 'b')")
    mirror.sync()
    mirror.sql(
        "ALTER TABLE t DROP COLUMN a; ALTER TABLE t RENAME COLUMN b TO c; ALTER TABLE t ADD d TEXT; INSERT INTO t VALUES (2, 'c', 'd')"
    )
    assert mirror.cli("run", fault=(point, "kill")).returncode == -signal.SIGKILL
    mirror.sql("INSERT INTO t VALUES (3, 'c', 'd')")
    mirror.sync()
    mirror.assert_equal()
    assert mirror.target.tables() == {"t"}


@pytest.mark.server("mariadb")
def test_a_kill_between_two_statements_that_commit_by_themselves(new_mirror):
    mirror = new_mirror("mariadb")
    mirror.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT, b TEXT); INSERT INTO t VALUES (1, 'a', 'b')")
    mirror.sync()
    mirror.sql("ALTER TABLE t CHANGE a b TEXT, CHANGE b a TEXT")
    assert mirror.cli("run", fault=("before:database_create:5", "kill")).returncode == -signal.SIGKILL
    assert [column[0] for column in mirror.target.columns("t")] == ["id", "b", "_seatunnel_1"]
    assert (mirror.sync(), mirror.target.rows(columns="a, b")) == (0, [("b", "a")])


@pytest.mark.differs_on_mysql
def test_what_a_session_keeps_out_of_the_binlog_is_copied_again(my):
    my.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    my.sync()
    for script in (
        "SET binlog_row_image = MINIMAL; UPDATE t SET v = 'c' WHERE id = 1",
        "SET binlog_format = STATEMENT; DELETE FROM t WHERE id = 2",
    ):
        my.sql(script)
        my.sync()
        my.assert_equal()
    my.sql(
        "ALTER TABLE t ADD INDEX (v), ADD `x, y` INT NULL DEFAULT NULL COMMENT 'not null' FIRST; /* t */ CREATE INDEX i ON t (id, v)"
    )
    my.sql("CREATE TABLE other (n INT) ENGINE = MyISAM; ALTER TABLE other ADD t INT NOT NULL")
    assert my.sync() == 0
    assert "ENGINE = InnoDB" in my.error(tables="table-names = [other]", env="job.name = another")
    my.assert_equal()
    my.sql("XA START 'x'; INSERT INTO t (id) VALUES (5); XA END 'x'; XA PREPARE 'x'; XA ROLLBACK 'x'")
    assert "an XA transaction" in my.error()


def test_a_table_that_is_renamed_within_the_pattern_goes_on_under_its_new_name(mirror):
    mirror.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'a')")
    mirror.sync(tables=ALL)
    mirror.sql("INSERT INTO t VALUES (2, 'b'); ALTER TABLE t RENAME TO u")
    mirror.sync(tables=ALL)
    mirror.sql("INSERT INTO u VALUES (3, 'c')")
    mirror.sync(tables=ALL)
    mirror.assert_equal("u")
    assert mirror.target.rows() == [(1, "a"), (2, "b")]
