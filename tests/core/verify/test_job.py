"""`seatunnel verify` as a whole: what it compares, what it says, and what it leaves alone."""

import pytest

from tests.core.verify.verifying import SPOIL, found, outcome, outcomes
from tests.support.project import fixed_rows, parquet_sink

BY_CURSOR = "table_path = t, cursor_column = n"


def test_the_command_names_the_rows_and_repairs_them(project, origin, copy):
    project.run(origin.jdbc(BY_CURSOR), copy.jdbc("table = t"))
    copy.sql(SPOIL)

    result = project.cli("verify", "-c", "job.conf")
    assert (result.returncode, result.stderr) == (1, "")
    for line in ("1 missing, 1 extra, 1 differing, of 4 rows", "1 differing (damage): id = 2", "differ: v"):
        assert line in result.stdout

    result = project.cli("verify", "-c", "job.conf", "--repair")
    assert result.returncode == 0 and "equal, 4 rows, after 3 rows mended" in result.stdout
    assert copy.rows() == origin.rows()


def test_it_writes_nothing_and_moves_no_position(project, origin, copy):
    def everything():
        files = (path for path in project.folder.rglob("*") if path.is_file() and path.suffix != ".db-shm")
        return {path: path.read_bytes() for path in files if path.stat().st_size}

    project.run(origin.jdbc(f"{BY_CURSOR}, detect_deletes = true"), copy.jdbc("table = t"))
    origin.sql("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (5, 'e', 5)")
    before = everything()
    assert found(project) == {"missing lag": ["id = 5"], "extra lag": ["id = 1"]}
    assert everything() == before


def test_a_job_that_has_never_run_lacks_every_row(project, origin, copy):
    project.job(origin.jdbc(BY_CURSOR), copy.jdbc("table = t"))
    assert found(project) == {"missing lag": ["id = 1", "id = 2", "id = 3", "id = 4"]}
    assert not (project / copy.name).exists() and not (project / ".seatunnel").exists()


def test_only_the_named_tables_are_compared(project, origin, copy):
    origin.sql("CREATE TABLE u AS SELECT * FROM t")
    project.run(origin.jdbc('table_path = ".*", use_regex = true'), copy.jdbc("generate_sink_sql = true"))
    copy.sql("DELETE FROM u WHERE id = 1")
    assert [one.is_equal for one in outcomes(project)] == [True, False]
    assert [one.is_equal for one in outcomes(project, "t")] == [True]
    result = project.cli("verify", "-c", "job.conf", "--table", "nope")
    assert result.returncode == 1 and "--table 'nope'" in result.stderr and "Traceback" not in result.stderr


def test_it_goes_through_filters_and_transforms(project, origin, copy):
    transforms = """Sql { query = "select id, upper(v) as v, n, now() as at from t" }
        Metadata { metadata_fields { RunId = run, LoadTime = loaded, Table = origin } }"""
    source = origin.jdbc('table_path = t, where_condition = "where id < 4"')
    project.run(source, copy.jdbc("table = t, field_ide = UPPERCASE"), transforms)
    assert "differ in each run: at, run, loaded." in outcome(project).describe()
    assert found(project) == {}
    copy.sql("UPDATE t SET origin = 'other' WHERE id = 3")
    assert found(project) == {"differing unknown": ["id = 3"]}


@pytest.mark.exhaustive
def test_it_goes_through_an_aggregate(project, origin, copy):
    query = 'Sql { query = "select n % 2 as id, count(*) as total from t group by n % 2" }'
    project.run(origin.jdbc("table_path = t"), copy.jdbc("table = t, primary_keys = [id]"), query)
    copy.sql("UPDATE t SET total = 3 WHERE id = 1")
    assert found(project) == {"differing unknown": ["id = 1"]}


def test_a_masked_key_is_never_shown(project, origin, copy):
    origin.sql("CREATE TABLE p (email TEXT PRIMARY KEY); INSERT INTO p VALUES ('ann@example.com')")
    mask = "Mask { hash = [email], salt = a-long-enough-salt }"
    project.run(origin.jdbc("table_path = p"), copy.jdbc("table = p"), mask)
    copy.sql("INSERT INTO p VALUES ('bob@example.com')")
    only = outcome(project)
    assert only.counts.total() == 1 and "example.com" not in only.describe()


def test_a_table_with_no_key_is_a_multiset(project, origin, copy):
    origin.sql("CREATE TABLE u (v TEXT); INSERT INTO u VALUES ('a'), ('a'), ('b'), (NULL)")
    project.run(origin.jdbc("table_path = u"), copy.jdbc("table = u"))
    assert found(project) == {}
    copy.sql("UPDATE u SET v = 'b' WHERE rowid = 1; INSERT INTO u VALUES ('b')")
    assert found(project) == {"missing unknown": 1, "extra unknown": 2}


def test_tables_that_share_a_target_are_compared_together(project, origin, copy):
    origin.sql(
        "CREATE TABLE u (id INTEGER PRIMARY KEY, v VARCHAR(9), n INTEGER); INSERT INTO u SELECT * FROM t"
    )
    project.run(origin.jdbc('table_path = ".*", use_regex = true'), copy.jdbc("table = together"))
    assert [(one.is_equal, one.rows) for one in outcomes(project, "t")] == [(True, 8)]


def test_a_key_that_the_job_gives_twice_is_one_row(project, copy):
    rows = fixed_rows("id = int, v = string", "1, old", "1, new")
    project.run(rows, copy.jdbc("table = t, primary_keys = [id]"))
    assert found(project) == {}
    copy.sql("UPDATE t SET v = 'neither'")
    assert found(project) == {"differing unknown": ["id = 1"]}


def test_a_dropped_column_and_an_unreadable_row_are_differences(project, origin, copy):
    project.run(origin.jdbc("table_path = t"), copy.jdbc("table = t"))
    copy.sql("INSERT INTO t VALUES (9, 'x', 'no number')")
    assert not outcome(project).is_equal and outcome(project).unreadable == 1
    copy.sql("DELETE FROM t WHERE id = 9; ALTER TABLE t DROP COLUMN v")
    assert found(project) == {"differing unknown": ["id = 1", "id = 2", "id = 3"]}


@pytest.mark.parametrize(
    "options",
    [
        "file_format_type = parquet, partition_by = [n]",
        "file_format_type = csv",
        "file_format_type = json, sink_columns = [id, v]",
    ],
)
@pytest.mark.exhaustive
def test_files(project, origin, options):
    project.run(origin.jdbc("table_path = t"), f"LocalFile {{ path = out, {options} }}")
    assert found(project) == {}
    origin.sql("DELETE FROM t WHERE id = 1; UPDATE t SET v = NULL WHERE id = 3")
    assert found(project) == {"extra unknown": ["id = 1"], "differing unknown": ["id = 3"]}
    assert "seatunnel run --full-refresh --table t -c" in outcome(project, repair=True).describe()


@pytest.mark.exhaustive
def test_a_target_that_is_appended_to_says_so(project, origin):
    for _ in range(2):
        project.run(origin.jdbc("table_path = t"), parquet_sink())
    assert found(project) == {"extra unknown": ["id = 1", "id = 2", "id = 3", "id = 4"]}
    assert "keeps all the rows of earlier runs" in outcome(project).describe()


CHANGES = fixed_rows("id = int", "1", ("DELETE", "1"))


@pytest.mark.parametrize(
    ("source", "sink", "env", "reason"),
    [
        (CHANGES, parquet_sink(), "", "a log of the changes"),
        (
            CHANGES,
            'Jdbc { url = "jdbc:sqlite:t.db", table = t, primary_keys = [id] }',
            "",
            "history of changes",
        ),
        (fixed_rows("id = int", "1"), parquet_sink(), "job.landing = true", "consumers may have taken"),
    ],
)
def test_what_cannot_be_compared_says_why(project, source, sink, env, reason):
    project.run(source, sink, env=env)
    assert reason in outcome(project).skipped


def test_a_job_with_nothing_to_compare_is_an_error(project):
    project.job(fixed_rows("id = int", "1"), "Console {}")
    result = project.cli("verify", "-c", "job.conf")
    assert result.returncode == 1 and "nothing was compared" in result.stderr


@pytest.mark.exhaustive
def test_each_sink_is_compared_and_mended(project, origin, copy, new_database):
    other = new_database("sqlite")
    parts = origin.jdbc(BY_CURSOR), f"{copy.jdbc('table = t')}, {other.jdbc('table = t')}"
    project.run(*parts)
    copy.sql(SPOIL)
    other.sql("DELETE FROM t WHERE id = 3")
    assert [one.mended for one in outcomes(project, repair=True)] == [3, 1]
    origin.sql("INSERT INTO t VALUES (5, 'e', 5)")
    project.run(*parts)
    assert copy.rows() == other.rows() == origin.rows()


@pytest.mark.exhaustive
def test_differences_beyond_the_first_few_are_counted(project, origin, copy):
    origin.sql("""WITH RECURSIVE up(i) AS (SELECT 5 UNION ALL SELECT i + 1 FROM up WHERE i < 3000)
        INSERT INTO t SELECT i, 'v', i FROM up""")
    project.run(origin.jdbc(BY_CURSOR), copy.jdbc("table = t"))
    copy.sql(f"{SPOIL.replace('(9,', '(-9,')}; UPDATE t SET v = 'w' WHERE id > 1000")
    assert "2,001 differing (damage): id = 2; id = 1001; id = 1002; id = 1003; id = 1004; ..." in (
        outcome(project).describe()
    )
    assert found(project, repair=True) == {} and copy.rows() == origin.rows()


def test_a_source_that_never_repeats_itself_is_not_equal_to_an_empty_target(project, copy):
    project.run("FakeSource { row.num = 3, schema { fields { v = string } } }", copy.jdbc("table = t"))
    copy.sql("DELETE FROM t")
    assert found(project) == {"missing lag": 3}


@pytest.mark.server
@pytest.mark.exhaustive
def test_a_sink_that_cannot_read_back_says_so(project, redis_server):
    sink = f'Redis {{ host = "127.0.0.1", port = {redis_server.port}, key = k, data_type = list }}'
    project.job(fixed_rows("id = int", "1"), sink)
    assert "sink Redis cannot read back" in outcome(project).skipped
