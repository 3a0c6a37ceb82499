"""What the kit does for a table sink, tried on the one that `seatunnel new-connector` writes."""

import shutil
import sys

import probes
import pyarrow as pa
import pytest

from seatunnel_core import SeaTunnelError, run_job
from seatunnel_core.api import Batch, Column, RowKind, SchemaChange, Table, TableId, Truncate
from seatunnel_core.cli.init import new_connector_command
from seatunnel_core.kit import ColumnChange
from seatunnel_core.kit.table_sink import Changes, Destination, convert_exactly
from seatunnel_core.kit.table_sink.changes import column_changes
from tests.support.project import fixed_rows, numbered
from tests.support.stores import check_emptied_landing, check_emptied_mirror, check_restored_and_lost_state

ONCE = "job.retry.times = 0"
PLUGIN = "from seatunnel_small import sink\nclass Small(sink.SmallSink): ..."


@pytest.fixture(autouse=True)
def database(project, monkeypatch):
    """The sink's Destination class. Jobs of the project know the sink as `Small`."""
    monkeypatch.chdir(project.folder)
    new_connector_command("Small")
    (project / "seatunnel_small/seatunnel_small").rename(project / "package")
    shutil.rmtree(project / "seatunnel_small")
    (project / "package").rename(project / "seatunnel_small")
    monkeypatch.syspath_prepend(project.folder)
    project.write("plugins/small.py", PLUGIN)
    from seatunnel_small.sink import Database

    yield Database
    for name in [name for name in sys.modules if name.startswith("seatunnel_small")]:
        del sys.modules[name]


def sink(options="table = t"):
    return f"Small {{ path = shop.db, {options} }}"


def named(*rows, options=""):
    return fixed_rows("id = bigint, name = string", *rows, options=options)


def ids(project):
    return [number for (number,) in project.sql("SELECT id FROM t")]


def test_a_value_that_would_change_is_named_among_removals_that_need_not_fit(project):
    project.sql("CREATE TABLE t (id INTEGER, name INTEGER); INSERT INTO t VALUES (1, 1)")
    keyed = sink("table = t, primary_keys = [id]")
    rows = [("DELETE", "1, unfit"), '2, "2"']
    assert "column 'name', row 3: the value does not fit" in project.error(named(*rows, "3, private"), keyed)
    project.run(named(*rows), keyed)
    assert project.sql("SELECT * FROM t") == [(2, 2)]


def test_a_null_key_is_a_bad_row(project):
    error = project.error(named("1, a", "null, b"), sink("table = t, primary_keys = [id]"))
    assert "column 'id', row 2: the value is NULL" in error


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ("id INTEGER, nam TEXT", "", "t has no column 'name' that can be written. Did you mean 'nam'?"),
        ("id INTEGER, name POINT", "", "the column 'name' of t is a POINT, which this sink cannot write"),
        ("id INTEGER, name TEXT", "primary_keys = [key]", "has no column 'key'"),
        ("id INTEGER CHECK (id > 1), name TEXT", "", "a row breaks a constraint"),
    ],
)
def test_a_target_that_does_not_fit_is_refused_before_the_decision(project, columns, options, message):
    project.sql(f"CREATE TABLE t ({columns})")
    error = project.error(named("1, a"), sink(f"table = t, {options}"))
    assert message in error and "is decided" not in error
    assert list((project / ".seatunnel").rglob("_seatunnel_*")) == []


def test_a_save_mode_that_refuses_says_what_to_change(project):
    for mode in ("ERROR_WHEN_SCHEMA_NOT_EXIST", "IGNORE"):
        error = project.error(named("1, a"), sink(f"table = t, schema_save_mode = {mode}"))
        assert error.endswith("there is no table t. Create it, or change schema_save_mode.")
    project.run(named("1, a"), sink())
    error = project.error(named("2, b"), sink("table = t, data_save_mode = ERROR_WHEN_DATA_EXISTS"))
    assert error.endswith("the table t already holds data. Empty it, or change data_save_mode.")


def test_changes_need_a_key(project):
    assert "cannot write the DELETE rows" in project.error(named(("DELETE", "1, a")), sink())


def test_tables_share_a_target_only_if_their_columns_agree(project):
    def tables(second):
        one = "{ schema { table = %s, fields { %s } }, row.num = 2 }"
        return f"FakeSource {{ tables_configs = [{one % ('a', 'id = int')}, {one % ('b', second)}] }}"

    assert "table b shares t with table a" in project.error(tables("id = string"), sink())
    project.run(tables("id = bigint"), sink("table = t, data_save_mode = DROP_DATA"))
    assert len(ids(project)) == 4


@pytest.mark.parametrize("written", ["b", "ab", "ba"])
def test_tables_that_share_a_target_may_order_their_columns_differently(project, written):
    def table(name, fields, values):
        rows = f"rows = [{{ kind = INSERT, fields = [{values}] }}]" if name in written else "row.num = 0"
        columns = ", ".join(f"{field} = string" for field in fields)
        return f"{{ schema {{ table = {name}, fields {{ {columns} }} }}, {rows} }}"

    tables = {"a": table("a", "xy", "x, y"), "b": table("b", "yx", "y, x")}
    order = "ba" if written == "ba" else "ab"
    project.run(f"FakeSource {{ tables_configs = [{', '.join(map(tables.get, order))}] }}", sink())
    assert project.sql("SELECT x, y FROM t") == [("x", "y")] * len(written)


@pytest.mark.parametrize(("target", "kept"), [("b", None), ('"${table_name}"', [(1,)])])
def test_a_refusal_at_the_gate_is_a_tables_fault_only_if_the_target_is_its_own(project, target, kept):
    project.sql("CREATE TABLE a (n INTEGER); CREATE TABLE b (n INTEGER); INSERT INTO a VALUES (1)", "in.db")
    project.sql("INSERT INTO b VALUES (-1)", "in.db")
    project.sql("CREATE TABLE b (n INTEGER CHECK (n > 0))")
    source = 'Jdbc { url = "jdbc:sqlite:in.db", table_list = [{ table_path = a }, { table_path = b }] }'
    error = project.error(source, sink(f"table = {target}"), env="on_table_error = continue")
    assert "breaks a constraint" in error and error.startswith("Failed: b.") == bool(kept)
    assert "Failed: a" not in error and project.sql("SELECT n FROM b") == []
    assert not kept or project.sql("SELECT n FROM a") == kept


def test_removals_alone_need_nothing_to_fit_but_their_key(project):
    project.sql("CREATE TABLE t (id INTEGER, v INTEGER NOT NULL); INSERT INTO t VALUES (1, 1), (2, 2)")
    keyed = sink("table = t, primary_keys = [id]")
    project.run(fixed_rows('id = int, v = "array<int>"', ("DELETE", "1, [1]")), keyed)
    assert ids(project) == [2]
    assert "column 'v', row 1: the value is NULL" in project.error(
        fixed_rows("id = int, v = int", "3, null"), keyed
    )


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        ([["1", ""]], pa.list_(pa.int32())),
        ([None, {"a": ""}], pa.struct({"a": pa.int32()})),
        ([[{"a": [""]}]], pa.list_(pa.struct({"a": pa.list_(pa.int32())}))),
    ],
)
def test_empty_text_does_not_become_null_at_any_depth(values, wanted):
    with pytest.raises(ValueError, match="would become NULL"):
        convert_exactly(pa.array(values), wanted)
    assert convert_exactly(pa.array([["1", None], None]), pa.list_(pa.int32())).to_pylist() == [
        [1, None],
        None,
    ]


def test_a_target_that_is_retyped_during_the_load_is_loaded_again(project, database, monkeypatch):
    project.sql("CREATE TABLE t (id INTEGER, name TEXT)")
    open_stage, changes = database.open_stage, ["DROP TABLE t; CREATE TABLE t (id TEXT, name TEXT)"]

    def retype_once(*arguments):
        while changes:
            project.sql(changes.pop())
        return open_stage(*arguments)

    monkeypatch.setattr(database, "open_stage", retype_once)
    assert "columns of t changed during the load" in project.error(named("1, a"), sink(), env=ONCE)
    project.run(named("1, a"), sink())
    assert ids(project) == ["1"]


def test_a_restored_state_does_not_make_a_full_load_look_published(project):
    project.run(named("1, a"), sink())
    shutil.copytree(project / ".seatunnel", project / "backup")
    project.run(named("2, b"), sink())
    project.run(named("3, c"), sink())
    shutil.rmtree(project / ".seatunnel")
    (project / "backup").rename(project / ".seatunnel")
    project.run(named("4, d"), sink())
    assert ids(project) == [1, 2, 3, 4]


def test_a_restored_or_lost_state_is_refused(project):
    check_restored_and_lost_state(project, sink(), lambda: ids(project))


def test_a_landing_table_may_be_emptied(project, caplog):
    empty, drop = (lambda: project.sql("DELETE FROM t")), (lambda: project.sql("DROP TABLE t"))
    check_emptied_landing(project, sink(), lambda: ids(project), empty, drop, caplog)


def test_a_mirror_may_not_be_emptied(project, monkeypatch):
    keyed = sink("table = t, primary_keys = [n]")
    check_emptied_mirror(project, monkeypatch, keyed, lambda: project.sql("DELETE FROM t"))


def test_a_stage_that_was_cut_short_is_not_published(project, database, monkeypatch):
    publish = database.publish

    def after_cutting(destination, load, marker):
        path = destination.job.storage / load.stages[0].name
        path.write_bytes(path.read_bytes()[:-8])  # Arrow reads a stream that lacks its end with no error
        publish(destination, load, marker)

    monkeypatch.setattr(database, "publish", after_cutting)
    assert "have vanished" in project.error(named("1, a"), sink())
    assert project.sql("SELECT name FROM sqlite_master") == []


@pytest.fixture
def leave_pending(project, database, monkeypatch):
    """Runs a job up to its decision, and gives a function that then finishes its commit."""

    def run(source, block, **variables):
        job = project.job(source, block, env=ONCE)
        with monkeypatch.context() as patch, pytest.raises(SeaTunnelError, match="is decided"):
            patch.setattr(database, "publish", lambda *_: 1 / 0)
            run_job(job, variables=variables)
        return lambda *arguments: project.cli("state", "recover", "-c", job, *arguments)

    return run


@pytest.mark.parametrize("mode", ["DROP_DATA", "APPEND_DATA"])
def test_a_pending_commit_goes_to_no_other_database(project, leave_pending, mode):
    project.sql("CREATE TABLE t (id INTEGER, name TEXT); INSERT INTO t VALUES (0, 'kept')")
    block = f'Small {{ path = "${{db:shop.db}}", table = t, data_save_mode = {mode} }}'
    recover = leave_pending(named("1, a"), block, db="test.db")
    assert "test.db/t, but the sink now writes" in recover().stderr
    assert recover("-i", "db=test.db").returncode == 0
    assert (ids(project), project.sql("SELECT id FROM t", "test.db")) == ([0], [(1,)])


def test_no_target_is_published_if_the_stage_of_another_is_lost(project, leave_pending):
    one = "{ schema { table = %s, fields { id = int } }, row.num = 1 }"
    recover = leave_pending(f"FakeSource {{ tables_configs = [{one % 'a'}, {one % 'b'}] }}", sink(""))
    max((project / ".seatunnel").rglob("_seatunnel_*")).unlink()
    assert "the rows for b were staged in" in recover().stderr
    assert project.sql("SELECT name FROM sqlite_master") == []


@pytest.mark.parametrize("existed", [False, True])
def test_a_target_that_is_retyped_after_the_decision_changes_no_value(project, leave_pending, existed):
    fitting = "CREATE TABLE t (id INTEGER, name TEXT)"
    if existed:
        project.sql(fitting)
    recover = leave_pending(named(f'{2**53 + 1}, "007"'), sink())
    if existed:
        project.sql("DROP TABLE t")
        assert "t has been dropped since" in recover().stderr
    project.sql("CREATE TABLE t (id REAL, name INTEGER)")
    assert "Give it a column 'id' of type INTEGER again" in recover().stderr
    project.sql(f"DROP TABLE t; {fitting}")
    assert recover().returncode == 0
    assert project.sql("SELECT * FROM t") == [(2**53 + 1, "007")]


def test_an_input_with_no_columns_meets_the_save_modes(project):
    (project / "in").mkdir()
    empty = "LocalFile { path = in, file_format_type = parquet }"
    project.run(empty, sink("table = t, data_save_mode = DROP_DATA"))
    assert project.sql("SELECT name FROM sqlite_master") == []
    must_exist = sink("table = t, schema_save_mode = ERROR_WHEN_SCHEMA_NOT_EXIST")
    assert "there is no table t" in project.error(empty, must_exist)
    project.run(named("1, a"), sink())
    project.run(empty, sink())
    assert "already holds data" in project.error(
        empty, sink("table = t, data_save_mode = ERROR_WHEN_DATA_EXISTS")
    )
    assert ids(project) == [1]
    project.run(empty, sink("table = t, primary_keys = [id], data_save_mode = DROP_DATA"))
    assert ids(project) == []


def test_an_input_with_no_columns_may_share_a_target(project):
    (project / "in").mkdir()
    project.write("a.csv", "id\n2\n")
    project.sql("CREATE TABLE t (id INTEGER); INSERT INTO t VALUES (1)")
    empty = "{ path = in, file_format_type = parquet, schema.table = empty }"
    full = "{ path = a.csv, file_format_type = csv, schema.table = full }"
    project.run(
        f"LocalFile {{ tables_configs = [{empty}, {full}] }}", sink("table = t, data_save_mode = DROP_DATA")
    )
    assert ids(project) == [2]


def test_a_removal_from_a_table_with_no_key_is_not_added(project, monkeypatch):
    monkeypatch.setattr("seatunnel_small.sink.SmallSink.key_of", lambda sink, table: ())
    error = project.error(named("1, a", ("DELETE", "1, a")), sink("table = t, primary_keys = [id]"))
    assert "has updates or deletes, but no key. Set primary_keys." in error


def test_a_commit_of_a_later_format_is_refused(project, database, monkeypatch):
    monkeypatch.setattr(database, "publish", lambda *_: 1 / 0)
    assert "is decided" in project.error(named("1, a"), sink())
    monkeypatch.setattr("seatunnel_core.kit.table_sink.loads.FORMAT_VERSION", 0)
    with pytest.raises(SeaTunnelError, match="from a later release"):
        run_job(project / "job.conf")


def test_changes_give_the_same_rows_however_they_are_cut_into_pieces(project, database, monkeypatch):
    def change(kind, number):
        return Batch(probes.NUMBERS, pa.record_batch({"n": [number]}), pa.array([kind], pa.int8()))

    steps = [(RowKind.INSERT, 0), (RowKind.INSERT, 7), (RowKind.DELETE, 0), (RowKind.INSERT, 0)]
    steps += [(RowKind.UPDATE_BEFORE, 7), (RowKind.UPDATE_AFTER, 1)]
    monkeypatch.setattr(probes.Scripted, "elements", [change(*step) for step in steps])
    for size in (1, 20, 1000):
        monkeypatch.setattr(
            database, "read_changes", lambda d, load, s=size: Destination.read_changes(d, load, s)
        )
        project.run("Scripted {}", sink(f"table = t{size}, primary_keys = [n]"), name=f"job{size}")
        assert project.sql(f"SELECT n FROM t{size} ORDER BY n") == numbered(2)


@pytest.mark.parametrize(
    ("event", "message"),
    [
        (Truncate(probes.NUMBERS), "had a Truncate"),
        (SchemaChange(Table(probes.NUMBERS.id, (Column("m", pa.int64()),)), {"n": "m"}), "(RENAME)"),
    ],
)
def test_an_event_that_the_sink_cannot_apply_stops_the_job(project, monkeypatch, event, message):
    monkeypatch.setattr(probes.Scripted, "elements", [event])
    assert message in project.error("Scripted {}", sink("table = t, primary_keys = [n]"))


def test_a_table_that_the_epoch_did_not_plan_is_not_staged_and_forgotten(project, monkeypatch):
    late = Table(TableId("late"), probes.NUMBERS.columns)
    monkeypatch.setattr(probes.Scripted, "elements", [Batch(late, pa.record_batch({"n": [1]}))])
    assert "table late has appeared" in project.error("Scripted {}", sink("primary_keys = [n]"), env=ONCE)


def test_a_full_refresh_overwrites_whatever_the_other_options_are_called(project):
    job = project.job(named("1, a"), sink("table = t, query = anything"))
    run_job(job)
    run_job(job, full_refresh=True)
    assert ids(project) == [1]


def test_the_last_change_of_a_key_of_several_columns_wins():
    rows = pa.table({"a": [1, 1, 1, 2], "row": ["x", "y", "x", "x"], "v": [1, 2, 3, 4]})
    kinds = pa.chunked_array([[RowKind.INSERT] * 3 + [RowKind.DELETE]], pa.int8())
    changes = Changes.of(rows, kinds, ["a", "row"])
    assert changes.keys.to_pydict() == {"a": [1, 1, 2], "row": ["y", "x", "x"]}
    assert changes.rows["v"].to_pylist() == [2, 3]


@pytest.mark.parametrize("keys", [[{"a": 1}, {"a": 2}, {"a": 1}], [["a,b"], ["a", "b"], ["a,b"]]])
def test_a_key_may_be_nested(keys):
    kinds = pa.chunked_array([[RowKind.INSERT] * 3], pa.int8())
    assert Changes.of(pa.table({"k": keys, "v": [1, 2, 3]}), kinds, ["k"]).rows["v"].to_pylist() == [2, 3]


def test_a_schema_change_is_told_by_its_kinds():
    def table(**columns):
        return Table(TableId("t"), tuple(Column(name, kind) for name, kind in columns.items()))

    before = table(a=pa.int32(), b=pa.string())
    assert column_changes(before, SchemaChange(before)) == set()
    assert column_changes(before, SchemaChange(table(a=pa.int32(), c=pa.string()), {"b": "c"})) == {
        ColumnChange.RENAME
    }
    after = table(a=pa.int64(), c=pa.string())
    assert column_changes(before, SchemaChange(after)) == set(ColumnChange) - {ColumnChange.RENAME}
