"""What every database's sink promises."""

import json
import re
import sys

import pytest

from seatunnel_connectors.jdbc.dialects.mysql import bulk as mysql_bulk
from seatunnel_core import SeaTunnelError
from seatunnel_core.api import TableId
from tests.servers.base import free_port
from tests.support.project import FAILING_ASSERT, fixed_rows

AB = "a = int, b = string"
OLD = "CREATE TABLE t (a INTEGER, b TEXT); INSERT INTO t VALUES (0, 'old')"
NO_RETRY = "job.retry.times = 0"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", [(0, "old"), (1, "x")]),
        ("data_save_mode = DROP_DATA", [(1, "x")]),
        ("schema_save_mode = RECREATE_SCHEMA", [(1, "x")]),
        (
            "data_save_mode = CUSTOM_PROCESSING, custom_sql = \"update t set b = ';'; update t set a = 9;\"",
            [(1, "x"), (9, ";")],
        ),
        (
            "query = \"insert into t values (:a + 1, replace(':a?% b', 'b', :b))\"",
            [(0, "old"), (2, ":a?% x")],
        ),
    ],
)
def test_save_modes_and_queries_publish_only_on_success(project, db, options, expected):
    db.sql(OLD)
    sink = db.jdbc(f"table = t, {options}")
    project.error(fixed_rows(AB, "1, x"), f"{sink}, {FAILING_ASSERT}")
    assert (db.rows(), db.tables()) == ([(0, "old")], {"t"})
    project.run(fixed_rows(AB, "1, x"), sink)
    assert (db.rows(), db.tables()) == (expected, {"t"})


def test_a_new_table_appears_only_on_success(project, db):
    project.error("Numbers {}", f"{db.jdbc('table = t')}, {FAILING_ASSERT}")
    assert db.tables() == set()
    project.run("Numbers { splits = 4 }", db.jdbc("table = t"), env="parallelism = 3")
    assert (db.rows(), db.tables()) == ([(n,) for n in range(400)], {"t"})


def test_custom_sql_may_name_a_table_that_the_load_creates(project, db):
    for _ in range(2):
        options = 'table = t, data_save_mode = CUSTOM_PROCESSING, custom_sql = "delete from t where a = 1"'
        project.run(fixed_rows(AB, "1, x"), db.jdbc(options))
        assert db.rows() == [(1, "x")]


def test_changes_are_applied_by_key_in_order(project, db):
    db.sql(
        "CREATE TABLE t (a INTEGER PRIMARY KEY, b TEXT NOT NULL, mine TEXT); INSERT INTO t VALUES (1, 'old', 'kept'), (4, 'x', 'y')"
    )
    changes = fixed_rows(
        AB,
        *(("UPDATE_BEFORE", "1, old"), ("UPDATE_AFTER", "1, new")),
        *("2, moves", ("UPDATE_BEFORE", "2, moves"), ("UPDATE_AFTER", "3, moved")),
        *(("DELETE", "4, null"), ("DELETE", "5, null"), "5, back"),
    )
    project.run(changes, db.jdbc("table = t, primary_keys = [a]"))
    assert db.rows() == [(1, "new", "kept"), (3, "moved", None), (5, "back", None)]


def test_text_keys_of_a_new_table_differ_by_case_and_the_last_repeat_wins(project, db):
    project.run(fixed_rows(AB, "1, k", "2, K", '3, "k "', "4, k"), db.jdbc("table = t, primary_keys = [b]"))
    assert db.rows() == [(2, "K"), (3, "k "), (4, "k")]


@pytest.mark.differs_on_mysql
def test_a_case_blind_target_never_merges_two_keys_and_follows_a_change_of_case(project, my):
    my.sql("CREATE TABLE t (a INTEGER, b VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY)")
    sink = my.jdbc("table = t, primary_keys = [b]")
    assert "row 2: Duplicate entry" in project.error(fixed_rows(AB, "1, k", "2, K"), sink)
    project.run(fixed_rows(AB, "1, k"), sink)
    assert "row 1: Duplicate entry" in project.error(fixed_rows(AB, "2, K"), sink)
    project.run(fixed_rows(AB, ("UPDATE_BEFORE", "1, k"), ("UPDATE_AFTER", "1, K")), sink)
    assert my.rows() == [(1, "K")]


def test_an_upsert_does_not_overwrite_a_row_by_another_unique_column(project, db):
    db.sql("CREATE TABLE t (a INTEGER PRIMARY KEY, b VARCHAR(9) UNIQUE); INSERT INTO t VALUES (1, 'private')")
    message = project.error(fixed_rows(AB, "2, y", "3, private"), db.jdbc("table = t, primary_keys = [a]"))
    assert "row 2: " in message and "private" not in message
    assert db.rows() == [(1, "private")]


@pytest.mark.parametrize(
    "options", ["table = t, data_save_mode = DROP_DATA", 'query = "insert into t values (?)"']
)
def test_a_constraint_fails_before_the_decision_and_names_the_row(project, db, options):
    db.sql("CREATE TABLE t (n INTEGER CHECK (n <> 2061)); INSERT INTO t VALUES (-1)")
    with pytest.raises(SeaTunnelError, match="table numbers, row 2062: ") as raised:
        project.run("Numbers { rows = 2100 }", db.jdbc(options))
    assert raised.value.table == TableId("numbers") and "decided" not in str(raised.value)
    assert (db.rows(), db.tables()) == ([(-1,)], {"t"})


def test_an_overwrite_keeps_indexes_views_and_grants(project, served):
    reader = f"reader_{served.name}"
    served.sql(
        f"{OLD}; CREATE UNIQUE INDEX by_a ON t (a); CREATE VIEW v AS SELECT * FROM t; CREATE USER {reader}; GRANT SELECT ON t TO {reader}"
    )
    sink = served.jdbc("table = t, data_save_mode = DROP_DATA")
    project.run(fixed_rows(AB, "1, x"), sink)
    assert "row 2: " in project.error(fixed_rows(AB, "2, x", "2, y"), sink)
    assert served.rows("v") == [(1, "x")]
    assert served.sql(
        f"SELECT table_name FROM information_schema.table_privileges WHERE grantee LIKE '%{reader}%'"
    ) == [("t",)]


def test_foreign_keys_order_an_overwrite_and_never_cascade_out_of_it(project, served, new_database):
    schema = """CREATE TABLE parent (id INTEGER PRIMARY KEY);
        CREATE TABLE child (id INTEGER, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE);"""
    origin = new_database(served.kind)
    origin.sql(f"{schema} INSERT INTO parent VALUES (2); INSERT INTO child VALUES (2)")
    served.sql(f"{schema} INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1)")
    sink = served.jdbc("generate_sink_sql = true, data_save_mode = DROP_DATA")
    assert "child, which has a foreign key" in project.error(origin.jdbc("table_path = parent"), sink)
    project.run(origin.jdbc("table_list = [{ table_path = child }, { table_path = parent }]"), sink)
    assert served.rows("parent") == served.rows("child") == [(2,)]


def test_a_new_column_is_added_and_another_case_is_not_new(project, db):
    db.sql("CREATE TABLE t (a INTEGER); INSERT INTO t VALUES (0)")
    project.run(fixed_rows("A = int, b = string", "1, x"), db.jdbc("table = t"))
    assert db.rows() == [(0, None), (1, "x")]


@pytest.mark.parametrize(
    ("wide", "narrow", "value"),
    [
        ("BIGINT", "INTEGER", "1"),
        ("DECIMAL(9, 3)", "DECIMAL(8, 2)", "1"),
        ("VARCHAR(9)", "VARCHAR(5)", "'x'"),
    ],
)
def test_narrowing_stops_with_both_schemas(project, served, wide, narrow, value):
    served.sql(
        f"CREATE TABLE s (c {wide}, extra INTEGER); INSERT INTO s VALUES ({value}, 1); CREATE TABLE t (c {narrow})"
    )
    with pytest.raises(
        SeaTunnelError, match=r"column 'c' is .* wider than .*\n  input: .*extra.*\n  target: c "
    ) as raised:
        project.run(served.jdbc("table_path = s"), served.jdbc("table = t"))
    assert raised.value.table == TableId("s") and len(served.columns("t")) == 1
    project.run(served.jdbc('query = "select c from s"'), served.jdbc("table = t, schema_save_mode = IGNORE"))
    project.run(served.jdbc("table_path = t"), served.jdbc("table = s"))
    assert len(served.rows("s")) == 2


def test_an_incompatible_type_stops_with_both_schemas(project, served):
    served.sql("CREATE TABLE t (c INTEGER)")
    message = project.error(fixed_rows("c = date", '"2024-01-01"'), served.jdbc("table = t"))
    assert "is date, which does not convert to int" in message and "input:  c date" in message


def test_odd_names_stay_text(project, db, rows):
    table, names = 'Order "x" %s `y` --', ["Ünï 名前", "a\"b'c`d\\", "%s ? :x", "c1", "c0", "seq", "kind"]
    fields = ", ".join(f"{json.dumps(name, ensure_ascii=False)} = int" for name in names)
    for number in (1, 2):
        project.run(
            fixed_rows(fields, f"1, {number}, 3, 4, 5, 6, 7"),
            db.jdbc(f"table = {json.dumps(table)}, primary_keys = [seq]"),
        )
    assert db.rows(table.replace('"', '""')) == [(1, 2, 3, 4, 5, 6, 7)]
    assert list(rows(db.jdbc(f"table_path = {json.dumps(table)}"))[0]) == names


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        (f"{'n' * 64}1 = int, {'n' * 64}2 = int", "", "Rename it"),
        ("a = int, A = int", "field_ide = LOWERCASE", "would get the same name: 'a' and 'A'"),
    ],
)
def test_colliding_columns_are_found_before_any_write(project, served, fields, options, message):
    assert message in project.error(fixed_rows(fields, "1, 2"), served.jdbc(f"table = t, {options}"))
    assert served.all_tables() == set()


def test_tables_share_a_target_only_when_asked_and_then_keep_every_row(project, db):
    schema = "fields { id = int }, primaryKey { columnNames = [id] }"
    tables = ", ".join(
        f'{{ rows = [{{ kind = INSERT, fields = [1] }}], schema {{ table = "{name}.t", {schema} }} }}'
        for name in "xy"
    )
    source = f"FakeSource {{ tables_configs = [{tables}] }}"
    assert "x.t and y.t would both go to" in project.error(source, db.jdbc("generate_sink_sql = true"))
    project.run(source, db.jdbc("table = t"))
    assert db.rows() == [(1,), (1,)]
    project.run(source, db.jdbc("table = keyed, primary_keys = [id]"))
    assert db.rows("keyed") == [(1,)]


@pytest.mark.parametrize("text", ['"00501"', '""'])
def test_text_is_not_respelled_to_fit_a_number(project, db, text):
    db.sql("CREATE TABLE t (c INTEGER)")
    assert "column 'c', row 2: " in project.error(fixed_rows("c = string", "1", text), db.jdbc("table = t"))
    assert db.rows() == []


def test_an_unnamed_input_needs_a_table(project, db):
    assert "Set the option 'table'" in project.error(
        fixed_rows(AB, "1, x"), db.jdbc("generate_sink_sql = true")
    )
    assert db.all_tables() == set()


def test_recreating_from_unknown_columns_empties_the_table(project, db):
    db.sql(OLD)
    (project / "in").mkdir()
    project.run(
        "LocalFile { path = in, file_format_type = parquet }",
        db.jdbc("table = t, schema_save_mode = RECREATE_SCHEMA"),
    )
    assert db.rows() == []


def test_a_missing_schema_is_created(project, served):
    project.run("Numbers { rows = 1 }", served.jdbc(f'table = "{served.name}_new.${{table_name}}"'))
    assert served.sql(f"SELECT * FROM {served.name}_new.numbers") == [(0,)]


def test_two_sinks_may_create_one_table(project, served):
    project.run("Numbers { rows = 1 }", f"{served.jdbc('table = t')}, {served.jdbc('table = t')}")
    assert (served.rows(), served.tables()) == ([(0,), (0,)], {"t"})


def test_a_marker_of_a_later_format_is_refused(project, db):
    project.run("Numbers { rows = 1 }", db.jdbc("table = t"))
    db.sql("UPDATE _seatunnel_commits SET format = 2")
    assert "from a later release" in project.error("Numbers { rows = 1 }", db.jdbc("table = t"))


def test_a_query_warns_that_it_ignores_the_save_modes(project, caplog):
    project.sql(OLD)
    project.run(
        fixed_rows(AB, "1, x"),
        'Jdbc { url = "jdbc:sqlite:shop.db", query = "insert into t values (?, ?)", data_save_mode = DROP_DATA }',
    )
    assert "the save modes do nothing" in caplog.text


@pytest.mark.differs_on_mysql
def test_mysql_refuses_what_it_could_not_undo(project, my):
    my.sql(f"{OLD}; CREATE TABLE m (a INTEGER, b TEXT) ENGINE = MyISAM")
    custom = 'table = t, data_save_mode = CUSTOM_PROCESSING, custom_sql = "delete from t; /* x */ truncate t"'
    assert "TRUNCATE could commit by itself" in project.error(fixed_rows(AB, "1, x"), my.jdbc(custom))
    for options in ("table = m", 'query = "insert into m values (?, ?)"'):
        assert "MyISAM, has no transactions" in project.error(fixed_rows(AB, "1, x"), my.jdbc(options))
    assert (my.rows(), my.rows("m")) == ([(0, "old")], [])


@pytest.mark.differs_on_mysql
def test_bad_access_is_one_line_with_no_secret(project, served):
    weak = f"weak_{served.name}"
    served.sql(f"{OLD}; CREATE TABLE s (a INTEGER)")
    if served.kind == "postgres":
        served.sql(f"CREATE USER {weak} PASSWORD 'marker-é'")
    else:
        served.sql(f"CREATE USER {weak} IDENTIFIED BY 'marker-é'; GRANT INSERT ON t TO {weak}")
    closed = served.url.replace(f":{served.server.port}", f":{free_port()}")
    for changed, expected in (
        ({"password": "marker"}, "Check the url, the user and the password"),
        ({"url": f"{closed}?password=marker&useSSL=false"}, "Check the url and the server"),
        ({"url": f"{served.url}_none"}, "_none"),
        ({"user": weak, "password": "marker-é"}, "Grant it"),
    ):
        for source, sink in (
            (served.jdbc("table_path = t", **changed), "Calling {}"),
            (fixed_rows(AB, "1, x"), served.jdbc("table = t", **changed)),
        ):
            message = project.error(source, sink, env=NO_RETRY)
            assert expected in message and "marker" not in message and "\n" not in message


@pytest.mark.parametrize(
    ("scheme", "module", "extra"), [("postgresql", "psycopg", "postgres"), ("mariadb", "pymysql", "mysql")]
)
def test_a_missing_driver_gives_its_command(project, monkeypatch, scheme, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    sink = f'Jdbc {{ url = "jdbc:{scheme}://127.0.0.1:{free_port()}/x", table = t }}'
    project.plan("Numbers {}", sink)
    assert f"pip install 'seatunnel-dagster[{extra}]'" in project.error("Numbers {}", sink)


def test_the_command_says_a_wrong_password_once(project, served):
    project.job("Numbers {}", served.jdbc("table = t", password="marker"))
    done = project.cli("run", "-c", "job.conf")
    assert done.returncode == 1 and done.stderr.count("cannot connect") == 1 and "marker" not in done.stderr


def test_a_keyed_input_overwrites_a_table_with_no_key_but_cannot_upsert_into_it(project, served):
    served.sql(f"{OLD}; CREATE TABLE s (a INTEGER PRIMARY KEY, b TEXT); INSERT INTO s VALUES (1, 'x')")
    assert "no unique index on the key (a)" in project.error(
        served.jdbc("table_path = s"), served.jdbc("table = t")
    )
    project.run(served.jdbc("table_path = s"), served.jdbc("table = t, data_save_mode = DROP_DATA"))
    assert served.rows() == [(1, "x")]


def test_postgres_identity_columns_procedures_and_deferred_constraints(project, pg):
    pg.sql(
        """CREATE TABLE t (a int GENERATED ALWAYS AS IDENTITY, b text UNIQUE DEFERRABLE INITIALLY DEFERRED);
        CREATE PROCEDURE put(int, text) LANGUAGE sql AS 'INSERT INTO t (b) VALUES ($2)'"""
    )
    project.run(fixed_rows(AB, "7, x"), pg.jdbc("table = t"))
    project.run(fixed_rows(AB, "8, y"), pg.jdbc('query = "call put(?, ?)"'))
    message = project.error(fixed_rows(AB, "9, x"), pg.jdbc("table = t"))
    assert "unique constraint" in message and "decided" not in message
    assert pg.rows() == [(7, "x"), (8, "y")]


def test_a_new_postgres_table_is_its_stage_renamed(project, pg):
    project.job("Numbers {}", pg.jdbc("table = t, primary_keys = [n]"))
    project.cli("run", "-c", "job.conf", fault=("after:decide", "kill"))
    staged = pg.sql("SELECT oid FROM pg_class WHERE relname ~ '^_seatunnel_.*_0$'")
    project.cli("state", "recover", "-c", "job.conf")
    assert staged == pg.sql("SELECT 't'::regclass::oid")


def test_a_new_mysql_table_with_no_key_is_its_stage_renamed(project, my):
    def rows_copied():
        return my.sql("SHOW GLOBAL STATUS LIKE 'Com_insert_select'")

    names = ["c1", "c0", "kind", "seq"]
    source, before = fixed_rows(", ".join(f"{name} = int" for name in names), "1, 2, 3, 4"), rows_copied()
    project.run(source, my.jdbc("table = renamed"))
    assert rows_copied() == before
    project.run(
        source,
        my.jdbc('table = copied, data_save_mode = CUSTOM_PROCESSING, custom_sql = "delete from copied"'),
    )
    assert rows_copied() != before
    assert my.rows("renamed") == my.rows("copied") == [(1, 2, 3, 4)]
    renamed, copied = (my.sql(f"SHOW CREATE TABLE {name}")[0][1] for name in ("renamed", "copied"))
    # After any ALTER, MySQL names the shared tablespace that the tests' server uses.
    assert re.sub(r"/\*!\d+ TABLESPACE .*?\*/ ", "", renamed).replace("renamed", "copied") == copied


@pytest.mark.differs_on_mysql
def test_text_that_looks_like_load_data_syntax_stays_text(project, my, monkeypatch):
    monkeypatch.setattr(mysql_bulk, "_SLICE_ROWS", 2)
    texts = ["\\N", "NULL", None, "a\tb\nc", "ends in \\", "\\\t", "'\"\r\0\x1a", "\n", ""]
    project.write("in/a.json", "\n".join(json.dumps({"a": a, "b": b}) for a, b in enumerate(texts)))
    project.run("LocalFile { path = in, file_format_type = json }", my.jdbc("table = t"))
    assert my.rows() == list(enumerate(texts))


def test_an_upsert_keeps_the_last_row_of_a_key_whether_or_not_one_repeats(project, db):
    db.sql("CREATE TABLE t (a INTEGER PRIMARY KEY, b TEXT); INSERT INTO t VALUES (1, 'old'), (9, 'old')")
    project.run(fixed_rows(AB, "1, x", "2, x"), db.jdbc("table = t, primary_keys = [a]"))
    assert db.rows() == [(1, "x"), (2, "x"), (9, "old")]
    project.run(fixed_rows(AB, "1, y", "3, y", "1, z", "3, z"), db.jdbc("table = t, primary_keys = [a]"))
    assert db.rows() == [(1, "z"), (2, "x"), (3, "z"), (9, "old")]


@pytest.mark.differs_on_mysql
def test_tls_is_required_when_the_url_says_so(project, served):
    asked = "sslmode=require" if served.kind == "postgres" else "useSSL=true"
    job = "Numbers { rows = 1 }", served.jdbc("table = t", url=f"{served.url}?{asked}")
    if served.kind == "mysql":  # only this server has a certificate, which signs itself
        project.run(*job)
        assert project.run(served.jdbc("table_path = t", url=f"{served.url}?{asked}"), "Calling {}").read == {
            "t": 1
        }
        job = job[0], served.jdbc("table = t", url=f"{served.url}?sslMode=VERIFY_IDENTITY")
    assert "SSL" in project.error(*job, env=NO_RETRY)


@pytest.mark.differs_on_mysql
def test_a_job_chooses_the_types_of_a_new_table(project, served):
    types = 'DefineSinkType { columns = [{ column = n, type = "SMALLINT" }, { column = s, type = "VARCHAR(3)" }, { column = d, type = "decimal(5,1)" }] }'
    fields = "n = bigint, s = string, d = double"
    project.run(fixed_rows(fields, "1, abc, 1.5"), served.jdbc("table = t"), types)
    assert [re.sub(r"smallint.*", "smallint", kind) for _, kind, *_ in served.columns("t")] in (
        ["smallint", "character varying(3)", "numeric(5,1)"],
        ["smallint", "varchar(3)", "decimal(5,1)"],
    )
    assert served.rows() == [(1, "abc", 1.5)]
    for row, column in (("70000, a, 1", "n"), ("1, abcd, 1", "s"), ("1, a, 1.25", "d")):
        assert f"'{column}'" in project.error(fixed_rows(fields, row), served.jdbc("table = u"), types)
