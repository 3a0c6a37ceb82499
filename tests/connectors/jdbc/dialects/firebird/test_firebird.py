"""The general dialect on a server that is neither PostgreSQL nor MySQL, and beside it on PostgreSQL."""

import datetime as dt
import re
import socket
from decimal import Decimal
from itertools import pairwise

import pytest

from tests.connectors.jdbc.dialects.test_generic import DRIVERS
from tests.servers.firebird import Firebird, FirebirdDatabase
from tests.support.project import FAILING_ASSERT, ROOT, fixed_rows, sqlite_sink
from tests.support.proxy import proxy_to

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("firebird")]
AB = "a = int, b = string"
CAPITALS = "field_ide = UPPERCASE"
QUICK_RETRIES = "job.retry.times = 1, job.retry.interval.seconds = 0"


@pytest.fixture(params=["firebird", pytest.param("postgres", marks=pytest.mark.exhaustive)])
def general(request, new_database):
    if request.param == "firebird":
        return request.getfixturevalue("fb")
    db = new_database(request.param)
    db.url = f"{DRIVERS[db.kind]}://{db.server.host}:{db.server.port}/{db.name}"
    return db


def insert(db, *rows):
    db.sql(";".join(f"INSERT INTO t VALUES ({row})" for row in rows))


def test_the_example_in_the_docs_mirrors_and_verifies(project, fb):
    fb.sql("CREATE TABLE orders (id INT PRIMARY KEY, total NUMERIC(9, 2), updated_at TIMESTAMP)")
    fb.sql(
        "INSERT INTO orders VALUES (1, 9.95, '2027-01-02'); INSERT INTO orders VALUES (2, 5, '2027-01-02')"
    )
    page = (ROOT / "docs/connectors/other-databases.md").read_text()
    job = re.findall(r"(?s)```hocon\n(.*?)```", page)[0].replace('"secret"', f'"{fb.server.password}"')
    project.write("job.conf", job.replace("jdbc:firebirdsql://localhost:3050//data/shop.fdb", fb.url))
    assert project.cli("run", "-c", "job.conf").returncode == 0
    assert project.sql("SELECT id, total FROM orders", "copy.db") == [(1, 9.95), (2, 5)]
    fb.sql("UPDATE orders SET total = 1 WHERE id = 2")
    assert project.cli("verify", "-c", "job.conf").returncode == 1


def test_a_cursor_brings_ties_changes_and_removals_once(project, general):
    general.sql("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9), seen TIMESTAMP)")
    insert(general, "1, 'a', '2027-01-01'", "2, 'b', '2027-01-02 03:04:05.6789'", "3, 'c', NULL")
    source = general.jdbc("table_path = t, cursor_column = seen, detect_deletes = true")
    job = source, sqlite_sink("table = t, table_mode = mirror")
    assert sum(project.run(*job).read.values()) == 3
    # As many rows come as go, so that a count alone would not notice.
    general.sql("DELETE FROM t WHERE id = 1; UPDATE t SET v = 'c ' WHERE id = 3")
    insert(general, "4, 'tie', '2027-01-02 03:04:05.6789'")
    assert sum(project.run(*job).read.values()) == 3
    assert project.sql("SELECT id, v FROM t ORDER BY 1") == [(2, "b"), (3, "c "), (4, "tie")]
    assert sum(project.run(*job).read.values()) == 0


@pytest.mark.parametrize(
    ("native", "value"),
    [
        ("DATE", "DATE '2027-01-01' + id"),
        pytest.param("VARCHAR(9)", "'é''' || id", marks=pytest.mark.exhaustive),
        pytest.param("NUMERIC(18, 4)", "id * 0.0001 + 99999999999999", marks=pytest.mark.exhaustive),
    ],
)
def test_splits_read_each_row_once(project, general, native, value):
    general.sql(f"CREATE TABLE t (id INT, k {native})")
    insert(general, *(f"{n}, NULL" for n in range(10)))
    general.sql(f"UPDATE t SET k = {value} WHERE id > 0")
    job = general.jdbc("table_path = t, partition_column = k, partition_num = 3"), sqlite_sink()
    source = project.plan(*job).steps[0].plugin
    assert len(source.list_splits()) == 3
    project.run(*job, env="parallelism = 2")
    assert project.sql("SELECT id FROM t ORDER BY 1") == [(n,) for n in range(10)]


@pytest.mark.parametrize(
    ("mode", "columns", "expected"),
    [
        ("mirror", "a, b", [(1, "x "), (3, "z"), (4, None)]),
        (
            "soft_delete",
            'a, b, "_deleted_at" IS NULL',
            [(1, "x ", True), (2, "y", False), (3, "z", True), (4, None, True)],
        ),
        (
            "history",
            'a, b, "_valid_to" IS NULL',
            [(1, "x", False), (1, "x ", True), (2, "y", False), (3, "z", True), (4, None, True)],
        ),
    ],
)
def test_a_table_mode_follows_its_source(project, general, mode, columns, expected):
    project.sql(
        "CREATE TABLE t (a INTEGER PRIMARY KEY, b TEXT); INSERT INTO t VALUES (1, 'x'), (2, 'y'), (3, 'z')"
    )
    case = CAPITALS if general.kind != "postgres" else ""
    job = sqlite_sink("table_path = t"), general.jdbc(f"table_mode = {mode}, {case}")
    project.run(*job)
    project.sql(
        "UPDATE t SET b = 'x ' WHERE a = 1; DELETE FROM t WHERE a = 2; INSERT INTO t VALUES (4, NULL)"
    )
    project.run(*job)
    assert sorted(general.rows("t", columns), key=repr) == sorted(expected, key=repr)
    verified = project.cli("verify", "-c", "job.conf")
    assert verified.returncode == 0, verified.stdout + verified.stderr
    assert {name.lower() for name in general.tables()} == {"t"}


@pytest.mark.exhaustive
def test_changes_of_one_moment_are_versions_that_do_not_overlap(project, general):
    changes = (
        "1, a",
        ("UPDATE_BEFORE", "1, a"),
        ("UPDATE_AFTER", "1, b"),
        ("UPDATE_AFTER", "1, c"),
        ("DELETE", "1, c"),
    )
    project.run(fixed_rows(AB, *changes), general.jdbc("table = t, table_mode = history, primary_keys = [a]"))
    versions = general.rows("t", '"_valid_from", "_valid_to", "b"')
    assert [b for *_, b in versions] == ["a", "b", "c"]
    assert all(began < ended for began, ended, _ in versions)
    assert all(one[1] == following[0] for one, following in pairwise(versions))
    assert abs(versions[0][0].replace(tzinfo=dt.UTC) - dt.datetime.now(dt.UTC)) < dt.timedelta(minutes=5)


@pytest.mark.exhaustive
def test_values_are_exact(project, fb, rows):
    fields = 'i = bigint, d = "decimal(18, 4)", f = double, S = string, b = bytes, t = time, at = timestamp'
    row = '-9223372036854775808, "99999999999999.9999", 0.1, "é😀 ", "AP8=", "03:04:05.0001", "1900-01-02T03:04:05.9999"'
    project.run(fixed_rows(fields, row), fb.jdbc("table = t"))
    expected = [-(2**63), Decimal("99999999999999.9999"), 0.1, "é😀 ", b"\0\xff"]
    expected += [dt.time(3, 4, 5, 100), dt.datetime(1900, 1, 2, 3, 4, 5, 999900)]
    assert [list(found) for found in fb.rows()] == [expected]
    assert rows(fb.jdbc("table_path = t")) == [
        dict(zip(["i", "d", "f", "S", "b", "t", "at"], expected, strict=True))
    ]
    query = 'query = """SELECT "i", s, 1 AS one FROM t"""'
    assert rows(fb.jdbc(query), name="query") == [{"i": -(2**63), "S": "é😀 ", "ONE": 1}]


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("native", "kind", "good", "bad"),
    [
        ("TIMESTAMP", "timestamp", '"2027-01-02T03:04:05"', '"2027-01-02T03:04:05.000001"'),
        ("SMALLINT", "int", "1", "40000"),
        ("VARCHAR(2)", "string", "ab", "abc"),
        ("VARCHAR(2)", "string", "ab", '"ab "'),
        ("NUMERIC(9, 1)", '"decimal(9, 2)"', "1.5", "1.55"),
        ("FLOAT", "double", "0.5", "0.1"),
    ],
)
def test_a_value_that_would_change_is_named(project, fb, native, kind, good, bad):
    fb.sql(f"CREATE TABLE t (n INT, v {native})")
    source = fixed_rows(f"n = int, v = {kind}", f"1, {good}", f"2, {bad}", options="schema.table = orders")
    assert "table orders, column 'v', row 2" in project.error(source, fb.jdbc("table = t"))
    assert (fb.rows(), fb.tables()) == ([], {"T"})


@pytest.mark.exhaustive
def test_keys_that_the_database_takes_for_one_are_not_merged(project, fb):
    message = project.error(fixed_rows(AB, "1, x", '2, "x "'), fb.jdbc("table = t, primary_keys = [b]"))
    assert "row 2: a constraint refuses it" in message


@pytest.mark.exhaustive
@pytest.mark.parametrize("point", ["after:decide", "after:database_commit"])
def test_a_table_is_recreated_only_once_that_is_decided(project, general, point):
    general.sql("CREATE TABLE t (old_column INT); INSERT INTO t VALUES (7)")
    source = fixed_rows(AB, "1, x", "2, y", "2, z")
    sink = "table = t, schema_save_mode = RECREATE_SCHEMA, primary_keys = [a]"
    project.error(source, f"{general.jdbc(sink)}, {FAILING_ASSERT}")
    assert "row 3" in project.error(source, general.jdbc(f"{sink}, enable_upsert = false"))
    assert general.rows() == [(7,)]
    project.job(source, general.jdbc(sink))
    project.cli("run", "-c", "job.conf", fault=(point, "kill"))
    assert (project / "fired").exists()
    finished = project.cli("state", "recover", "-c", "job.conf")
    assert finished.returncode == 0, finished.stderr
    assert general.rows() == [(1, "x"), (2, "z")]


@pytest.mark.exhaustive
def test_faults_give_one_line_and_no_secret(project, fb):
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as mute:
        closed.bind(("127.0.0.1", 0))
        refusing, silent = (
            fb.url.replace(str(fb.server.port), str(s.getsockname()[1])) for s in (closed, mute)
        )
        for source, expected, is_retried in (
            (fb.jdbc("table_path = t", url=refusing), "cannot connect", True),
            (
                fb.jdbc("table_path = t, connection_check_timeout_sec = 1", url=silent),
                "has not answered",
                True,
            ),
            (fb.jdbc("table_path = t", password="marker"), "user name and password", False),
            (fb.jdbc("table_path = t", url=f"{fb.url}x"), "No such file", False),
            (fb.jdbc("table_path = t"), "has no table 't'", False),
            (fb.jdbc('query = "SELECT * FROM t"'), "Table unknown", False),
        ):
            project.job(source, "Console {}", env=QUICK_RETRIES)
            done = project.cli("run", "-c", "job.conf")
            assert done.returncode == 1 and expected in done.stderr, done.stderr
            assert (done.stderr.count(expected) > 1) == is_retried, done.stderr
            assert not re.search(f"Traceback|marker|{fb.server.password}", done.stderr)


@pytest.mark.exhaustive
def test_a_load_outlives_a_cut_connection(project, fb):
    with proxy_to(fb.server) as proxy:
        proxy.cut_after = 6000
        url = fb.url.replace(str(fb.server.port), str(proxy.port))
        project.run("Numbers {}", fb.jdbc("table = t", url=url), env=QUICK_RETRIES)
    assert proxy.cut_after is None
    assert (fb.rows(), fb.tables()) == ([(n,) for n in range(100)], {"T"})


@pytest.mark.exhaustive
def test_two_servers_with_one_path_are_kept_apart(project, fb):
    fb.sql("CREATE TABLE t (n INT); INSERT INTO t VALUES (1)")
    with Firebird().running() as other:
        copy = FirebirdDatabase(other)
        for db in (fb, copy):
            (db.server.folder / "databases.conf").write_text(f"shop = {db.name}\n")
        source, sink = (
            db.jdbc(what, url=db.url.replace(db.name, "shop"))
            for db, what in ((fb, "table_path = t"), (copy, "table = t"))
        )
        project.run(source, sink)
        assert (fb.rows(), copy.rows()) == ([(1,)], [(1,)])


@pytest.mark.exhaustive
def test_keys_that_differ_in_case_are_not_merged(project, fb):
    fb.sql("CREATE TABLE t (a INT, b VARCHAR(9) PRIMARY KEY COLLATE UNICODE_CI)")
    message = project.error(fixed_rows(AB, "1, x", "2, X"), fb.jdbc("table = t, primary_keys = [b]"))
    assert "row 2: a constraint refuses it" in message


@pytest.mark.exhaustive
@pytest.mark.parametrize("general", ["firebird", "postgres", "mariadb"], indirect=True)
def test_parents_are_written_first_and_no_overwrite_cascades(project, general):
    tables = (
        "CREATE TABLE parent (id INTEGER PRIMARY KEY); CREATE TABLE child (id INTEGER PRIMARY KEY, "
        "p INTEGER, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE)"
    )
    general.sql(tables)
    project.sql(f"{tables}; INSERT INTO parent VALUES (1); INSERT INTO child VALUES (7, 1)")
    job = sqlite_sink('table_path = ".*", use_regex = true'), general.jdbc("table_mode = mirror")
    project.run(*job)
    project.sql("INSERT INTO parent VALUES (2); UPDATE child SET p = 2; DELETE FROM parent WHERE id = 1")
    project.run(*job)
    overwrite = general.jdbc("table = parent, data_save_mode = DROP_DATA")
    assert "has a foreign key to it" in project.error(fixed_rows("id = int", "2"), overwrite, name="other")
    assert (general.rows("parent"), general.rows("child")) == ([(2,)], [(7, 2)])


@pytest.mark.exhaustive
def test_a_key_of_texts_and_bytes_is_copied_and_a_computed_column_left(project, fb):
    key = "a VARCHAR(5), b VARCHAR(5), c CHAR(2) CHARACTER SET OCTETS"
    fb.sql(f"CREATE TABLE t ({key}, n INT, m INT, PRIMARY KEY (a, b, c))")
    insert(fb, "'a', 'b', x'ff00', 1, 2")
    project.run(fb.jdbc("table_path = t"), fb.jdbc("table = made"))
    fb.sql(f"CREATE TABLE given ({key}, n INT, m COMPUTED BY (n * 2), PRIMARY KEY (a, b, c))")
    project.run(fb.jdbc("table_path = t"), fb.jdbc("table = given"), name="other")
    assert fb.rows("made") == fb.rows("given") == [("a", "b", b"\xff\0", 1, 2)]


@pytest.mark.exhaustive
def test_an_array_is_read_as_json(fb, rows):
    fb.sql("CREATE TABLE t (a NUMERIC(18, 2)[2], b VARCHAR(3)[2])")
    with fb.server.connect(fb.name) as connection:
        cells = [Decimal("9999999999999999.99"), Decimal("-0.25")], ["é", ""]
        connection.cursor().execute("INSERT INTO t VALUES (?, ?)", cells)
        connection.commit()
    assert rows(fb.jdbc("table_path = t")) == [{"A": "[9999999999999999.99,-0.25]", "B": '["é",""]'}]


@pytest.mark.exhaustive
def test_bytes_are_read_as_text_only_if_they_are(project, fb, rows):
    fb.sql("CREATE TABLE t (n INT PRIMARY KEY, v VARCHAR(4) CHARACTER SET NONE, b BLOB)")
    insert(fb, "1, x'636166e9', x'c3a9'")
    options = "table_path = t, handle_blob_as_string = true"
    assert "table t, column 'V', row 1" in project.error(fb.jdbc(options), "Console {}")
    source = fb.jdbc(options, url=f"{fb.url}?encoding=WIN1252")
    assert rows(source) == [{"N": 1, "V": "café", "B": "é"}]
    insert(fb, "2, NULL, x'ff'")
    assert "table t, column 'B', row 2" in project.error(source, "Console {}")


@pytest.mark.exhaustive
def test_a_name_that_is_too_long_is_named(project, fb):
    name = "n" * 32
    assert f"{name!r} is longer" in project.error(fixed_rows(f"{name} = int", "1"), fb.jdbc("table = t"))


@pytest.mark.exhaustive
def test_many_writers_create_their_stages_at_once(project, fb):
    project.sql("CREATE TABLE t (n INTEGER PRIMARY KEY, v TEXT)")
    project.sql("INSERT INTO t VALUES " + ", ".join(f"({n}, 'x')" for n in range(80)))
    source = sqlite_sink("table_path = t, partition_num = 8")
    project.run(source, fb.jdbc("table = t"), env="parallelism = 8, job.retry.times = 0")
    assert fb.rows() == [(n, "x") for n in range(80)]
