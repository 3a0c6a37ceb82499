"""Restored, lost and emptied things: the state, and targets of each kind."""

import re
import shlex
import shutil

import pytest

from seatunnel_core import SeaTunnelError, run_job
from tests.support.project import fixed_rows, parquet_sink, wait_until, watched

NEW_FILES = watched("incremental = true, settle_seconds = 0")


class Folder:
    whole = "data_save_mode = DROP_DATA"

    def __init__(self, project):
        self.project = project

    def sink(self, options=""):
        return parquet_sink(options=options)

    def numbers(self):
        return [n for (n,) in self.project.parquet()]

    def back_up(self):
        shutil.copytree(self.project / "out", self.project / "backup")

    def restore(self):
        self.drop()
        shutil.copytree(self.project / "backup", self.project / "out")

    def drop(self):
        shutil.rmtree(self.project / "out")

    def empty(self):
        for file in (self.project / "out").glob("*.parquet"):
            file.unlink()


class Table:
    whole = "primary_keys = [n]"
    _TABLES = ("t", "_seatunnel_commits")

    def __init__(self, db):
        self.db = db

    def sink(self, options=""):
        return self.db.jdbc(f"table = t, {options}")

    def numbers(self):
        return [n for (n,) in self.db.rows()]

    def back_up(self):
        for table in self._TABLES:
            self.db.sql(f"CREATE TABLE old{table} AS SELECT * FROM {table}")

    def restore(self):
        for table in self._TABLES:
            self.db.sql(f"DELETE FROM {table}; INSERT INTO {table} SELECT * FROM old{table}")

    def drop(self):
        self.db.sql("DROP TABLE t")

    def empty(self):
        self.db.sql("DELETE FROM t")


SERVED = [pytest.param(kind, marks=pytest.mark.server) for kind in ("postgres", "mariadb")]


@pytest.fixture(params=["folder", "sqlite", *SERVED])
def target(request, project, new_database):
    return Folder(project) if request.param == "folder" else Table(new_database(request.param))


@pytest.fixture
def load(project, target):
    """Adds one number to the source, and runs the job."""

    def run(number, options="", env=""):
        project.drop(f"{number}.csv", [number])
        project.run(NEW_FILES, target.sink(options), env=env)

    return run


def refusal(project):
    """The error of the job as it was last written, which must outlast several runs."""
    for _ in range(4):
        with pytest.raises(SeaTunnelError) as raised:
            run_job(project / "job.conf")
    return str(raised.value)


def follow_advice(project, message, word):
    [command] = [advice for advice in re.findall(r"`seatunnel (.*?)`", message) if word in advice]
    done = project.cli(*shlex.split(command))
    assert done.returncode == 0, done.stderr


def restore_an_old_state(project, load, options=""):
    load(0, options)
    shutil.copy(project / ".seatunnel/state.db", project / "state.backup")
    load(1, options)
    load(2, options)
    shutil.copy(project / "state.backup", project / ".seatunnel/state.db")


def test_a_restored_state_is_refused_until_a_full_refresh_has_committed(project, target, load):
    restore_an_old_state(project, load)
    assert "holds epoch 3 of this job, but the job's state ends at epoch 1" in refusal(project)
    project.cli("run", "--full-refresh", "-c", "job.conf", fault=("after:gate", "kill"))
    message = refusal(project)
    assert target.numbers() == [0, 1, 2]
    follow_advice(project, message, "--full-refresh")
    load(3)
    assert target.numbers() == [0, 1, 2, 3]


def test_an_operator_may_accept_the_repeats(project, target, load):
    restore_an_old_state(project, load)
    follow_advice(project, refusal(project), "--keep-position")
    load(3)
    load(4)
    assert target.numbers() == [0, 1, 1, 2, 2, 3, 4]


def test_a_restored_state_does_not_stop_a_job_that_keeps_no_position(project, target):
    def load(number, options):
        project.run(fixed_rows("n = bigint", number), target.sink(options))

    restore_an_old_state(project, load, "data_save_mode = DROP_DATA")
    load(3, "data_save_mode = DROP_DATA")
    assert target.numbers() == [3]


def test_a_lost_state_is_refused_and_a_reset_one_is_not(project, target, load):
    load(0)
    shutil.rmtree(project / ".seatunnel")
    assert "has loaded with another state" in refusal(project)
    assert target.numbers() == [0]
    assert project.cli("state", "reset", "-c", "job.conf").returncode == 0
    load(1)
    assert target.numbers() == [0, 0, 1]


def test_a_lost_state_does_no_harm_where_rows_merge_or_are_gone(project, new_database):
    target = Table(new_database("sqlite"))
    for number, options in enumerate([target.whole, target.whole, "primary_keys = []"]):
        project.drop(f"{number}.csv", [number])
        if number == 2:
            target.empty()
        project.run(NEW_FILES, target.sink(options))
        shutil.rmtree(project / ".seatunnel")
    assert target.numbers() == [0, 1, 2]


def test_a_lost_state_does_not_overwrite_what_the_source_no_longer_has(project, target, load):
    load(0, "data_save_mode = DROP_DATA")
    (project / "in/0.csv").unlink()
    project.drop("1.csv", [1])
    shutil.rmtree(project / ".seatunnel")
    message = refusal(project)
    assert "has loaded with another state" in message and target.numbers() == [0]


def test_advice_names_the_variables_but_no_secret(project):
    sink = 'Jdbc { url = "jdbc:sqlite:shop.db", table = "${to:live}", password = "${pw}" }'
    project.drop("0.csv", [0])
    project.sql("CREATE TABLE live AS SELECT 7 AS n")
    project.run(NEW_FILES, sink, variables={"to": "my trial", "pw": "x"})
    shutil.rmtree(project / ".seatunnel")
    message = project.error(NEW_FILES, sink, variables={"to": "my trial", "pw": "x"})
    assert "-i pw=..." in message
    follow_advice(project, message, "--full-refresh")
    assert (project.sql('SELECT * FROM "my trial"'), project.sql("SELECT * FROM live")) == ([(0,)], [(7,)])


def test_accepted_targets_are_checked_again_from_then_on(project, new_database):
    target = Table(new_database("sqlite"))
    project.drop("0.csv", [0])
    project.run(NEW_FILES, target.sink(target.whole))
    assert project.cli("state", "recover", "--keep-position", "-c", "job.conf").returncode == 0
    run_job(project / "job.conf")
    target.drop()
    assert "which is gone" in refusal(project)


def test_a_target_that_has_moved_must_still_be_current(project):
    for number in range(2):
        project.drop(f"{number}.csv", [number])
        project.run(NEW_FILES, parquet_sink())
        if not number:
            shutil.copytree(project / "out", project / "moved")
    follow_advice(project, project.error(NEW_FILES, parquet_sink("moved")), "--keep-position")
    assert "ends at epoch 1 of this job" in refusal(project)


def test_a_postgres_table_that_is_restored_alone_is_refused(project, pg):
    def make_anew(*tables):
        for table in tables:
            pg.sql(f"""CREATE TABLE copy (LIKE {table} INCLUDING ALL); INSERT INTO copy TABLE {table};
                DROP TABLE {table}; ALTER TABLE copy RENAME TO {table}""")

    project.drop("0.csv", [0])
    project.run(NEW_FILES, Table(pg).sink(Table.whole))
    make_anew("t", "_seatunnel_commits")
    project.drop("1.csv", [1])
    run_job(project / "job.conf")
    make_anew("t")
    assert "has been made anew" in refusal(project)


def test_a_state_from_before_a_reset_is_refused(project, target, load):
    load(0)
    shutil.copy(project / ".seatunnel/state.db", project / "state.backup")
    assert project.cli("state", "reset", "-c", "job.conf").returncode == 0
    target.empty()
    load(1)
    load(2)
    shutil.copy(project / "state.backup", project / ".seatunnel/state.db")
    assert "has loaded with another state" in refusal(project) and target.numbers() == [0, 1, 2]


def test_another_job_may_add_to_the_same_target(project, target, load):
    load(0)
    project.run(NEW_FILES, target.sink(), name="other")
    load(1)
    assert target.numbers() == [0, 0, 1]


def test_a_restored_target_is_refused(project, target, load):
    load(0)
    target.back_up()
    load(1)
    target.restore()
    project.drop("2.csv", [2])
    message = refusal(project)
    assert "ends at epoch 1 of this job, which has committed epoch 2" in message and target.numbers() == [0]
    follow_advice(project, message, "--full-refresh")
    assert target.numbers() == [0, 1, 2]


def restore_only_the_files(project, options):
    """As git, `rm out/*` and `aws s3 sync --delete` do, it leaves the hidden marker of the later commit."""
    files = []
    for number in range(2):
        kept = files
        project.drop(f"{number}.csv", [number])
        project.run(NEW_FILES, parquet_sink(options=options))
        files = list((project / "out").rglob("*.parquet"))
    for file in set(files) - set(kept):
        file.unlink()
    project.drop("2.csv", [2])


@pytest.mark.parametrize("layout", ["", "partition_by = [n], is_partition_field_write_in_file = true"])
def test_a_folder_that_is_restored_around_its_marker_is_refused(project, layout):
    restore_only_the_files(project, f"{Folder.whole}, {layout}")
    message = refusal(project)
    assert "has lost rows of the last commit" in message and "env.job.landing" in message
    follow_advice(project, message, "--full-refresh")
    assert project.parquet(columns="n::int") == [(0,), (1,), (2,)]


def test_an_operator_may_accept_a_folder_whose_files_have_changed(project):
    restore_only_the_files(project, Folder.whole)
    follow_advice(project, refusal(project), "--keep-position")
    run_job(project / "job.conf")
    assert Folder(project).numbers() == [0, 2]


def test_a_job_notices_that_anothers_overwrite_has_taken_its_files(project, caplog):
    for number in range(3):
        project.drop(f"{number}.csv", [number])
        project.run(NEW_FILES, parquet_sink())
        if not number:
            project.run(fixed_rows("n = bigint", 9), parquet_sink(options=Folder.whole), name="other")
    assert caplog.text.count("has lost rows of the last commit") == 1


def test_a_file_whose_name_is_too_long_for_the_marker_is_still_committed(project):
    sink = parquet_sink(options=f"{Folder.whole}, custom_filename = true, file_name_expression = {'n' * 200}")
    for number in range(2):
        project.drop(f"{number}.csv", [number])
        project.run(NEW_FILES, sink)
    assert Folder(project).numbers() == [0, 1]


def test_a_dropped_target_that_must_be_whole_is_refused(project, target, load):
    load(0, target.whole)
    target.drop()
    project.drop("1.csv", [1])
    assert "which is gone. Going on would leave a gap" in refusal(project)
    load(2, target.whole, env="job.landing = true")
    assert target.numbers() == [1, 2]


def test_a_landing_target_may_be_emptied_or_removed(target, load, caplog):
    load(0)
    target.empty()
    load(1)
    assert target.numbers() == [1] and not caplog.text
    target.drop()
    load(2)
    load(3)
    assert target.numbers() == [2, 3] and caplog.text.count("which is gone. It gets only new rows") == 1


def test_an_emptied_target_that_must_be_whole_is_warned_of(target, load, caplog):
    load(0, target.whole)
    target.empty()
    load(1, target.whole)
    assert target.numbers() == [1] and "which has been emptied" in caplog.text


def test_a_stream_stops_when_its_target_is_dropped_under_it(project):
    target = Folder(project)
    project.drop("0.csv", [0])
    with project.streaming(watched(), target.sink(target.whole)) as stream:
        wait_until(lambda: project.cli("state", "show", "-c", "job.conf").stdout.count("1 file read"))
        target.drop()
        project.drop("1.csv", [1])
        wait_until(stream.done)
    assert "which is gone" in str(stream.exception()) and not target.numbers()


def test_an_abandoned_commit_is_no_break(project, target, load):
    load(0)
    project.drop("1.csv", [1])
    project.cli("run", "-c", "job.conf", fault=("after:decide", "kill"))
    assert project.cli("state", "recover", "--abandon", "-c", "job.conf").returncode == 0
    load(2)
    assert target.numbers() == [0, 1, 2]


def test_a_pending_commit_does_not_hide_a_restore(project, new_database):
    target = Table(new_database("sqlite"))
    for number in range(2):
        project.drop(f"{number}.csv", [number])
        project.run(NEW_FILES, target.sink())
        if not number:
            target.back_up()
    project.drop("2.csv", [2])
    project.cli("run", "-c", "job.conf", fault=("after:decide", "kill"))
    target.restore()
    assert "has lost epoch 2 of this job" in refusal(project) and target.numbers() == [0]
