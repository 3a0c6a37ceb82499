"""Every rule is judged on the whole epoch, and one error tells of all that are broken."""

import pickle

import probes
import pytest

from seatunnel_core import SeaTunnelError
from seatunnel_core.api import TransientError
from seatunnel_core.kit import Verdict
from seatunnel_core.service import read_state
from seatunnel_core.state.ledger import Ledger
from tests.support.project import parquet_sink, sqlite_sink

FILES = "LocalFile { path = in, file_format_type = csv, csv_use_header_line = true, schema { fields { id = int, n = int } } }"
NOT_NULL = "{ field_name = id, field_value = [{ rule_type = NOT_NULL }] }"


def at_most(bound):
    return f"{{ field_name = n, field_value = [{{ rule_type = MAX, rule_value = {bound} }}] }}"


def checks(*fields, more=""):
    return f"Assert {{ rules {{ field_rules = [{', '.join(fields)}], {more} }} }}"


@pytest.fixture
def failure(project):
    def run(*parts, **named):
        with pytest.raises(SeaTunnelError) as raised:
            project.run(*parts, **named)
        return raised.value

    return run


def states(error):
    return {(v.step, v.table, v.rule): (bool(v.fault), v.rows) for v in error.verdicts}


@pytest.fixture
def three_empty_ids(project):
    project.write("in/a.csv", "id,n\n1,1\n,2\n")
    project.write("in/b.csv", "id,n\n,3\n4,4\n,50\n")


@pytest.mark.parametrize("engine", ["local", pytest.param("workers", marks=pytest.mark.slow)])
def test_each_rule_has_its_own_verdict(project, failure, three_empty_ids, engine, request):
    env = "parallelism = 2, " + (request.getfixturevalue("on_workers") if engine == "workers" else "")
    target = parquet_sink(options="data_save_mode = DROP_DATA")
    project.run("Numbers {}", target, name="earlier")
    before = project.tree()
    counts = "row_rules = [{ rule_type = MIN_ROW, rule_value = 1 }, { rule_type = MAX_ROW, rule_value = 4 }]"
    error = failure(
        FILES, f"{checks(NOT_NULL, at_most(99), more=counts)}, {target}, {checks(at_most(9))}", env=env
    )

    table = "default.default.default"
    assert states(error) == {
        ("Assert", table, "column_id"): (True, 3),
        ("Assert", table, "column_n"): (False, 0),
        ("Assert", table, "min_row"): (False, None),
        ("Assert", table, "max_row"): (True, None),
        ("Assert#2", table, "column_n"): (True, 1),
    }
    places = [f"{project / 'in'}/{place}" for place in ("a.csv line 3", "b.csv line 2", "b.csv line 4")]
    assert sorted(error.verdicts[0].places) == places
    job = project / "job.conf"
    assert str(error).splitlines() == [
        f"{job}:4: sink Assert: column 'id': 3 rows break the rule NOT_NULL: {'; '.join(error.verdicts[0].places)}.",
        f"{job}:4: sink Assert: the table has 5 rows, which breaks the rule MAX_ROW 4.",
        f"{job}:4: sink Assert#2: column 'n': 1 row breaks the rule MAX 9: {places[2]}.",
        "Nothing was published, and the targets are as they were. "
        "Correct the data at its source, or change the rule, and run the job again.",
    ]
    assert (error.step, error.rule) == ("Assert", "column_id")
    assert project.tree() == before
    assert pickle.loads(pickle.dumps(error)).verdicts == error.verdicts


def test_a_row_that_fails_two_demands_counts_once(failure):
    rule = "{ field_name = n, field_value = [{ rule_type = MAX, rule_value = 89 }, { rule_type = MAX_LENGTH, rule_value = 1 }] }"
    error = failure("Numbers {}", checks(rule))
    fault = "table numbers, column 'n': 90 rows break the rules MAX_LENGTH 1 (90 rows) and MAX 89 (10 rows)"
    places = tuple(f"row {n} of those that reached sink Assert" for n in range(11, 16))
    assert error.verdicts == [Verdict("Assert", "numbers", "column_n", fault, 90, places)]
    assert "; and 85 more.\n" in str(error)


def test_a_target_that_would_refuse_the_same_rows_does_not_hide_the_count(project, failure, three_empty_ids):
    project.sql("CREATE TABLE t (id INTEGER NOT NULL, n INTEGER)")
    assert failure(FILES, f"{checks(NOT_NULL)}, {sqlite_sink()}").verdicts[0].rows == 3


def test_a_sink_that_writes_at_once_gets_no_row_past_a_broken_rule(failure, received):
    error = failure("Numbers {}", f"{checks(at_most(24))}, Calling {{}}")
    assert [n for batch in received for n in batch.data["n"].to_pylist()] == list(range(20))
    assert error.verdicts[0].rows == 75
    assert "sink Calling writes at once" in str(error) and "as they were" not in str(error)


@pytest.mark.slow
def test_such_a_sink_in_other_processes_has_the_first_row_fail_the_job(failure, on_workers):
    error = failure("Numbers {}", f"{checks(at_most(24))}, Calling {{}}", env=on_workers)
    assert (error.step, error.rule, error.verdicts) == ("Assert", "column_n", ())
    assert "row 26 of those that reached sink Assert: the value breaks the rule MAX 24" in str(error)


def test_a_later_fault_is_not_tried_again_since_rows_were_held_back(project, failure, monkeypatch, caplog):
    read = []

    def before_batch(first):
        read.append(first)
        if first == 50:
            raise TransientError("the source has gone")

    monkeypatch.setattr(probes.Numbers, "before_batch", before_batch)
    error = failure("Numbers {}", f"{checks(at_most(24))}, {parquet_sink()}")
    assert (error.rule, error.verdicts, read.count(0)) == ("column_n", (), 1)
    assert "the source has gone" in caplog.text and project.parquet() == project.staging() == []


def test_a_load_in_rounds_is_judged_whole_and_saves_nothing_past_the_breach(project, failure, monkeypatch):
    saved, keep = [], Ledger.keep_savepoint

    def noted(ledger, lease, savepoint):
        saved.append(savepoint.rows if savepoint else 0)
        keep(ledger, lease, savepoint)

    monkeypatch.setattr(Ledger, "keep_savepoint", noted)
    job = ("Numbers { pause = 0.01 }", f"{checks(at_most(44))}, {parquet_sink()}")
    env = "job.resume = true, checkpoint.interval = 10"
    [verdict] = failure(*job, env=env).verdicts
    assert (verdict.rows, verdict.places[0]) == (55, "row 46 of those that reached sink Assert")
    assert 0 < max(saved) <= 40 and read_state(project.plan(*job, env=env)).savepoint is None
    assert project.parquet() == project.staging() == []


def test_each_table_that_is_left_out_has_its_own_error(project, failure):
    for name, values in {"a": "(1), (10)", "b": "(2)", "c": "(30), (40)"}.items():
        project.sql(f"CREATE TABLE {name} (n INTEGER PRIMARY KEY); INSERT INTO {name} VALUES {values}")
    source = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = ".*", use_regex = true }'
    sinks = f"{checks(at_most(9))}, {parquet_sink('out/${table_name}')}"
    _, a, after_a, c, _ = str(failure(source, sinks, env="on_table_error = continue")).splitlines()
    assert a.endswith("table a, column 'n': 1 row breaks the rule MAX 9: the row with n = 10.")
    assert c.endswith(
        "table c, column 'n': 2 rows break the rule MAX 9: the row with n = 30; the row with n = 40."
    )
    assert after_a.startswith("Nothing of this table was published")
    assert project.parquet() == [(2,)]
