"""Of a MariaDB table WITH SYSTEM VERSIONING, the current rows are captured."""

import pytest

pytestmark = pytest.mark.server("mariadb")

PERIOD = "s {0} AS ROW START, e {0} AS ROW END, PERIOD FOR SYSTEM_TIME (s, e)"


@pytest.mark.parametrize(
    "rest",
    ["PRIMARY KEY (id)", "UNIQUE (v)", f"PRIMARY KEY (id), {PERIOD.format('timestamp(6)')}"],
    ids=["hidden period", "no key", "declared period"],
)
def test_history_stays_out_of_the_mirror(new_mirror, caplog, rest):
    my = new_mirror("mariadb")
    my.sql(f"CREATE TABLE t (id int, v text, {rest}) WITH SYSTEM VERSIONING")
    for script in (
        "INSERT INTO t (id, v) VALUES (1, 'a'), (2, 'b'), (3, 'c'); UPDATE t SET v = 'd' WHERE id = 3",
        """UPDATE t SET v = 'e' WHERE id = 1; DELETE FROM t WHERE id = 2; UPDATE t SET id = 4 WHERE id = 3;
        DELETE HISTORY FROM t; SET system_versioning_alter_history = KEEP; ALTER TABLE t ADD w int;
        REPLACE INTO t (id, v, w) VALUES (1, 'e', 5)""",
    ):
        my.sql(script)
        my.sync()
        my.assert_equal()
    assert "does not show" not in caplog.text


@pytest.mark.exhaustive
def test_versioning_may_be_added_and_dropped(new_mirror):
    my = new_mirror("mariadb")
    my.sql("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)")
    my.sync()
    for number, change in enumerate(("ADD", "DROP"), 1):
        my.sql(
            f"UPDATE t SET v = v + 1; ALTER TABLE t {change} SYSTEM VERSIONING; DELETE FROM t WHERE id = {number}"
        )
        my.sync()
        my.assert_equal()
