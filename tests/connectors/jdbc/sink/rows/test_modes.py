"""Table modes, from whole reads, cursors and changes."""

import itertools
import json
import random

import pytest

from tests.connectors.jdbc.databases import values

WHOLE = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = t }'
CURSOR = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = t, cursor_column = n, detect_deletes = true }'
SHOP = "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT, n INTEGER); INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2), (3, NULL, 3)"
CHANGE = (
    "UPDATE t SET v = 'A', n = 4 WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4, 'd', 5)"
)


def changes(*rows):
    listed = [{"kind": kind, "fields": fields} for kind, *fields in rows]
    schema = "table = t, fields { id = int, v = string }, primaryKey { name = key, columnNames = [id] }"
    return f"FakeSource {{ schema {{ {schema} }}, rows = {json.dumps(listed)} }}"


def versions(db):
    """Each key's values in order, with None for a time in which it had no row."""
    found = {}
    rows = db.sql("SELECT id, v, _valid_from, _valid_to FROM t ORDER BY id, _valid_from")
    for key, group in itertools.groupby(rows, lambda row: row[0]):
        spans = list(group)
        found[key] = []
        for (_, value, began, ended), following in itertools.zip_longest(spans, spans[1:]):
            assert (began < ended) if ended else not following
            assert not following or ended <= following[2]
            is_gone = ended and (not following or ended < following[2])
            found[key] += [value, None] if is_gone else [value]
    return found


@pytest.mark.parametrize("source", [WHOLE, CURSOR], ids=["whole", "cursor"])
def test_each_mode_follows_updates_deletes_and_returns(project, db, source):
    project.sql(SHOP)
    sinks = "\n".join(
        db.jdbc(f"table = {table}, table_mode = {mode}")
        for table, mode in {"m": "mirror", "s": "soft_delete", "t": "history"}.items()
    )
    project.run(source, sinks)
    project.sql(CHANGE)
    project.run(source, sinks)
    deleted = db.rows("s", "id, v, _deleted_at")
    assert [(key, v, bool(when)) for key, v, when in deleted if key < 3] == [(1, "A", False), (2, "b", True)]
    project.run(source, sinks)
    assert db.rows("m") == project.sql("SELECT * FROM t") and db.rows("s", "id, v, _deleted_at") == deleted
    project.sql("DELETE FROM t; INSERT INTO t VALUES (2, 'b', 6)")
    project.run(source, sinks)
    assert db.rows("m") == [(2, "b", 6)]
    assert db.sql("SELECT id FROM s WHERE _deleted_at IS NULL") == [(2,)] and len(db.rows("s")) == 4
    assert versions(db) == {1: ["a", "A", None], 2: ["b", None, "b"], 3: [None, None], 4: ["d", None]}


def test_an_emptied_source_and_a_table_with_no_key_are_mirrored(project, db):
    project.sql(f"{SHOP}; CREATE TABLE log (v TEXT); INSERT INTO log VALUES ('x'), ('x')")
    job = WHOLE.replace("= t ", '= ".*", use_regex = true '), db.jdbc("table_mode = mirror")
    project.run(*job)
    project.sql("DELETE FROM t; INSERT INTO log VALUES ('y')")
    project.run(*job)
    assert db.rows() == [] and db.rows("log") == [("x",), ("x",), ("y",)]


def test_history_orders_the_changes_of_one_commit(project, db):
    """Random changes, held against a model. FakeSource gives them all one time."""
    chance = random.Random(7)
    rows, expected = [], {}
    for _ in range(150):
        key, value = chance.randrange(6), chance.choice(["a", "A", "a ", "b", None])
        known = expected.setdefault(key, [])
        now = known[-1] if known else None
        if now and value:
            rows += [("UPDATE_BEFORE", key, now), ("UPDATE_AFTER", key, value)]
        elif now or value:
            rows.append(("INSERT", key, value) if value else ("DELETE", key, now))
        if now != value:
            known.append(value)
    project.run(changes(*rows), db.jdbc("table_mode = history"))
    assert versions(db) == expected


def test_soft_delete_keeps_the_last_values_of_a_row_that_came_and_went(project, db):
    rows = [("INSERT", 1, "a"), ("UPDATE_AFTER", 1, "b"), ("DELETE", 1, None), ("DELETE", 9, None)]
    project.run(changes(*rows), db.jdbc("table_mode = soft_delete"))
    assert db.sql("SELECT id, v FROM t WHERE _deleted_at IS NOT NULL") == db.rows("t", "id, v") == [(1, "b")]


def test_a_whole_read_in_several_stages_removes_only_what_none_has(project, db):
    project.sql(
        f"CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT); INSERT INTO t VALUES {values((n, 'a') for n in range(90))}"
    )
    job = WHOLE.replace("= t ", "= t, split.size = 10 "), db.jdbc("table_mode = history")
    project.run(*job, env="parallelism = 3")
    project.sql("DELETE FROM t WHERE id % 30 = 1; UPDATE t SET v = 'b' WHERE id % 30 = 2")
    project.run(*job, env="parallelism = 3")
    assert versions(db) == {n: {1: ["a", None], 2: ["a", "b"]}.get(n % 30, ["a"]) for n in range(90)}


def test_a_mirror_writes_only_the_rows_that_differ(project, pg):
    pg.sql("""CREATE TABLE s (id int PRIMARY KEY, j json, p point, n numeric, a int[]);
        INSERT INTO s SELECT n, '{"a": 1}', '(1,2)', 1.0, '{1,NULL}' FROM generate_series(1, 3) n""")
    job = pg.jdbc("table_path = s"), pg.jdbc("table = t, table_mode = mirror")
    project.run(*job)
    before = pg.rows("t", "id, xmin::text")
    pg.sql("UPDATE s SET n = 1.00 WHERE id = 2")
    project.run(*job)
    assert [row[0] for row in pg.rows("t", "id, xmin::text") if row not in before] == [2]


@pytest.mark.parametrize(
    ("source", "options", "says"),
    [
        (WHOLE, "table_mode = history", "has no key, which history needs"),
        (CURSOR.replace("true", "false"), "table_mode = mirror", "a mirror of a cursor needs"),
        (WHOLE, "table_mode = mirror, per_table = [{ table = u, primary_keys = [id] }]", "'u'"),
        (WHOLE, 'table_mode = mirror, query = "INSERT INTO t VALUES (?, ?)"', "Use `table` instead"),
    ],
)
def test_a_mode_that_cannot_work_stops_the_job_at_its_line(project, source, options, says):
    project.sql("CREATE TABLE t (id INTEGER, n INTEGER); INSERT INTO t VALUES (1, 1)")
    message = project.error(source, f'Jdbc {{ url = "jdbc:sqlite:out.db", {options} }}')
    assert says in message and "job.conf:4" in message
    assert not (project / "out.db").exists()


def test_each_table_can_have_its_own_mode_and_key(project):
    project.sql(f"{SHOP}; CREATE TABLE u (code TEXT, v TEXT); INSERT INTO u VALUES ('x', 'a')")
    own = "per_table = [{ table = u, table_mode = history, primary_keys = [code] }]"
    job = (
        WHOLE.replace("= t ", '= ".*", use_regex = true '),
        f'Jdbc {{ url = "jdbc:sqlite:out.db", table_mode = mirror, {own} }}',
    )
    project.run(*job)
    project.sql(f"{CHANGE}; UPDATE u SET v = 'b'")
    project.run(*job)
    assert project.sql("SELECT * FROM t", "out.db") == project.sql("SELECT * FROM t")
    assert project.sql("SELECT v, _valid_to IS NULL FROM u ORDER BY 1", "out.db") == [("a", 0), ("b", 1)]


def test_a_history_does_not_take_over_a_mirror(project, db):
    project.sql(SHOP)
    project.run(WHOLE, db.jdbc("table_mode = mirror"))
    assert "rename or drop that table" in project.error(WHOLE, db.jdbc("table_mode = history"))
    assert db.rows() == project.sql("SELECT * FROM t")
