"""`--repair` mends only the rows that are wrong, by the commit protocol."""

import pytest

from seatunnel_core import SeaTunnelError, run_job
from seatunnel_core.runtime.coordinator import publish
from seatunnel_core.service import RunIdentity, Settings, open_session, plan_job, read_state, verify_job
from tests.connectors.jdbc.databases import SERVERS
from tests.core.verify.verifying import SPOIL, found, outcome, outcomes, spoiled

BY_CURSOR = "table_path = t, cursor_column = n"
SLOW = [pytest.mark.server, pytest.mark.exhaustive]
KINDS = ["sqlite", *(pytest.param(kind, marks=SLOW) for kind in SERVERS)]
STAMP = "Metadata { metadata_fields { RunId = run } }"


@pytest.mark.parametrize("kind", KINDS)
def test_the_job_goes_on_from_its_position_afterwards(project, origin, new_database, kind):
    db = new_database(kind)
    parts = origin.jdbc(BY_CURSOR), db.jdbc("table = t")
    project.run(*parts)
    positions = read_state(plan_job(project / "job.conf")).checkpoint.sources
    db.sql(f"{SPOIL}; ALTER TABLE t ADD COLUMN own INTEGER; UPDATE t SET own = 7")
    origin.sql("INSERT INTO t VALUES (5, 'e', 5)")

    assert found(project, repair=True) == {"missing lag": ["id = 5"]}
    assert db.rows() == [(1, "a", 1, None), (2, "b", 2, 7), (3, "", 3, 7), (4, None, 4, 7)]
    assert read_state(plan_job(project / "job.conf")).checkpoint.sources == positions
    assert db.tables() == {"t"}

    assert project.run(*parts).read == {"t": 1}
    assert db.rows(columns="id, v, n") == origin.rows()


def test_rows_that_are_right_are_not_written(project, origin, copy):
    project.run(origin.jdbc("table_path = t"), copy.jdbc("table = t, data_save_mode = DROP_DATA"), STAMP)
    [(run,)] = copy.sql("SELECT DISTINCT run FROM t")
    copy.sql(SPOIL)
    assert outcome(project, repair=True).mended == 3
    assert copy.sql(f"SELECT id FROM t WHERE run = '{run}'") == [(3,), (4,)]
    assert copy.rows(columns="id, v, n") == origin.rows()


def test_a_repair_that_dies_after_its_decision_is_finished_by_the_next_run(
    project, origin, copy, monkeypatch
):
    def refuse(*_):
        raise SeaTunnelError("the target is away")

    parts = origin.jdbc(BY_CURSOR), copy.jdbc("table = t")
    project.run(*parts)
    copy.sql(SPOIL)
    with monkeypatch.context() as patch, pytest.raises(SeaTunnelError, match="the next run will finish it"):
        patch.setattr(publish, "publish", refuse)
        outcome(project, repair=True)
    assert copy.rows() != origin.rows()
    assert project.run(*parts).read == {"t": 0}
    assert copy.rows() == origin.rows()


def test_only_a_repair_needs_the_lease(project, origin, copy):
    project.run(origin.jdbc(BY_CURSOR), copy.jdbc("table = t"), env="lease.wait.seconds = 0")
    copy.sql(SPOIL)
    with open_session(plan_job(project / "job.conf"), RunIdentity("other", "another run")):
        assert len(found(project)) == 3
        with pytest.raises(SeaTunnelError, match="another run"):
            outcome(project, repair=True)


@pytest.mark.exhaustive
def test_a_row_that_the_target_will_not_keep_is_still_reported(project, origin, copy):
    project.run(origin.jdbc(BY_CURSOR), copy.jdbc("table = t"))
    copy.sql("""DELETE FROM t WHERE id = 1;
        CREATE TRIGGER spoil AFTER INSERT ON t BEGIN UPDATE t SET v = 'no' WHERE id = new.id; END; SELECT 1""")
    assert found(project, repair=True) == {"differing damage": ["id = 1"]}


def test_the_rows_of_another_filter_are_not_removed(project, origin, copy):
    for value in "ab":
        project.run(
            origin.jdbc(f"{BY_CURSOR}, where_condition = \"where v = '{value}'\""), copy.jdbc("table = t")
        )
    assert "Nothing can be mended" in outcome(project, repair=True).describe()
    assert copy.rows(columns="v") == [("a",), ("b",)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "reading",
    [f"{BY_CURSOR}, detect_deletes = true", pytest.param("table_path = t", marks=pytest.mark.exhaustive)],
)
@pytest.mark.parametrize(
    ("mode", "current", "kept"),
    [("mirror", "1 = 1", 0), ("soft_delete", "_deleted_at IS NULL", 1), ("history", "_valid_to IS NULL", 1)],
)
def test_table_modes(project, origin, new_database, kind, reading, mode, current, kept):
    def current_rows():
        return copy.sql(f"SELECT id, v, n FROM t WHERE {current} ORDER BY id")

    copy = new_database(kind)
    parts = origin.jdbc(reading), copy.jdbc(f"table = t, table_mode = {mode}")
    project.run(*parts)
    origin.sql("DELETE FROM t WHERE id = 3; UPDATE t SET v = 'new', n = 5 WHERE id = 4")
    project.run(*parts)
    assert found(project) == {}

    copy.sql("UPDATE t SET id = 9 WHERE id = 1; UPDATE t SET v = 'B' WHERE id = 2")
    assert found(project) == spoiled("damage" if "cursor" in reading else "unknown")
    assert found(project, repair=True) == {}
    assert current_rows() == origin.rows()
    assert copy.sql("SELECT count(*) FROM t WHERE id = 9") == [(kept,)]

    origin.sql("INSERT INTO t VALUES (3, 'back', 6)")
    project.run(*parts)
    assert current_rows() == origin.rows()


def test_it_fills_a_mirror_that_was_emptied(project, origin, copy):
    parts = origin.jdbc(f"{BY_CURSOR}, detect_deletes = true"), copy.jdbc("table_mode = mirror")
    project.run(*parts)
    for _ in range(2):  # the repair must leave the guard in place
        copy.sql("DELETE FROM t")
        assert "has been emptied" in project.error(*parts)
        assert outcome(project, repair=True).mended == 4
    assert project.run(*parts).read == {"t": 0}
    assert copy.rows() == origin.rows()


@pytest.mark.exhaustive
def test_a_restored_database_is_mended_only_as_a_whole(project, origin, copy):
    origin.sql("CREATE TABLE u (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO u VALUES (1, 1)")
    parts = (
        origin.jdbc('table_path = ".*", use_regex = true, cursor_column = n'),
        copy.jdbc("table_mode = mirror"),
    )
    project.run(*parts)
    backup = (project / copy.name).read_bytes()
    origin.sql("INSERT INTO t VALUES (5, 'e', 5); INSERT INTO u VALUES (2, 2)")
    project.run(*parts)
    (project / copy.name).write_bytes(backup)

    with pytest.raises(SeaTunnelError, match="restored from a backup"):
        outcomes(project, "t", repair=True)
    assert [one.mended for one in outcomes(project, repair=True)] == [1, 1]
    project.run(*parts)
    assert (copy.rows(), copy.rows("u")) == (origin.rows(), origin.rows("u"))


@pytest.mark.exhaustive
def test_one_partition_is_mended_alone(project, origin, copy):
    origin.sql("CREATE TABLE e (id INTEGER PRIMARY KEY, d DATE)")
    origin.sql("INSERT INTO e VALUES (1, '2026-01-01'), (2, '2026-01-01'), (3, '2026-01-02')")
    daily = 'dagster.partitions { every = day, start = "2026-01-01", column = d }'
    job = project.job(origin.jdbc("table_path = e, cursor_column = d"), copy.jdbc("table = e"), env=daily)
    for day in ("2026-01-01", "2026-01-02"):
        run_job(job, partition=day)
    copy.sql("UPDATE e SET id = 9 WHERE id = 1")
    [only] = verify_job(plan_job(job, settings=Settings("2026-01-01")), repair=True)
    assert (only.mended, only.rows) == (2, 2) and copy.rows("e") == origin.rows("e")


INBOX = """LocalFile { path = in, file_format_type = csv, incremental = true, settle_seconds = 0
    schema.fields { id = bigint, v = string } }"""


def test_the_rows_of_an_archived_file_are_not_removed(project, copy):
    project.write("in/1.csv", "1,a\n")
    project.write("in/2.csv", "2,b\n")
    project.run(INBOX, copy.jdbc("table = t, primary_keys = [id]"))
    (project / "in/1.csv").unlink()
    copy.sql("UPDATE t SET v = 'x' WHERE id = 2")
    assert "A repair leaves the extra rows" in outcome(project, repair=True).describe()
    assert copy.rows() == [(1, "a"), (2, "b")]


def test_the_rows_of_other_variables_are_not_removed(project, origin, copy):
    parts = origin.jdbc('table_path = t, where_condition = "where id = ${id:1}"'), copy.jdbc("table = t")
    project.run(*parts, variables={"id": 2})
    assert outcome(project, repair=True).mended == 1
    assert copy.rows(columns="id") == [(1,), (2,)]


def test_no_version_of_a_key_is_chosen_by_chance(project, copy):
    for name, value in (("9", "old"), ("10", "new")):
        project.write(f"in/{name}.csv", f"1,{value}\n")
        project.run(INBOX, copy.jdbc("table = t, primary_keys = [id]"))
    copy.sql("UPDATE t SET v = 'x'")
    assert "several rows for a key" in outcome(project, repair=True).describe()
    assert copy.rows() == [(1, "x")]
