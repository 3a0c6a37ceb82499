"""Checks that the tests of several stores share."""

import shutil

import probes
import pyarrow as pa
import pytest

from seatunnel_core import SeaTunnelError, run_job
from seatunnel_core.api import Batch, RowKind
from tests.support.project import numbered, parquet_sink


def copy_on_workers(project, on_workers, sink, source):
    """Writes the column `id` from two processes, and reads it back in two."""
    for start in (0, 50):
        project.drop(f"{start}.csv", range(start, start + 50))
    env = f"{on_workers}, parallelism = 2"
    project.run(
        "LocalFile { path = in, file_format_type = csv, schema { fields { id = bigint } } }", sink, env=env
    )
    project.run(source, parquet_sink(), env=env)
    assert project.parquet() == numbered(100)


class Increments:
    """An incremental job that writes the next `id` in each run."""

    def __init__(self, project, sink, env=""):
        source = "path = in, file_format_type = csv, incremental = true, settle_seconds = 0"
        self.project, self.count = project, 0
        self.job = project.job(f"LocalFile {{ {source}, schema.fields {{ id = bigint }} }}", sink, env=env)

    def run(self, **options):
        self.project.drop(f"{self.count}.csv", [self.count])
        run_job(self.job, **options)
        self.count += 1

    def is_refused(self, message):
        """Twice, since a refusal has to last."""
        for _ in range(2):
            with pytest.raises(SeaTunnelError, match=message):
                self.run()

    def copy_state(self, source, destination):
        shutil.rmtree(self.project / destination, ignore_errors=True)
        shutil.copytree(self.project / source, self.project / destination)


def check_restored_and_lost_state(project, sink, ids):
    """For a sink that adds rows and keeps markers. `ids` reads its target."""
    job = Increments(project, sink)
    job.run()
    job.copy_state(".seatunnel", "backup")
    job.run()
    job.copy_state("backup", ".seatunnel")
    job.is_refused("state was restored")
    shutil.rmtree(project / ".seatunnel")
    job.is_refused("the state is lost")
    assert sorted(ids()) == [0, 1]
    job.run(full_refresh=True)
    job.run()
    assert sorted(ids()) == [0, 1, 2, 3]


def check_emptied_landing(project, sink, ids, empty, drop, caplog):
    """A consumer may take the rows away. That it takes the target too is warned of."""
    job = Increments(project, sink)
    job.run()
    empty()
    job.run()
    assert ids() == [1] and "job.landing" not in caplog.text
    drop()
    job.run()
    assert ids() == [2] and "is gone" in caplog.text


def check_emptied_mirror(project, monkeypatch, sink, empty):
    """For a sink by the key `n`. The source may delete the last row, and nobody else may."""

    def run(*kinds):
        rows = pa.record_batch({"n": pa.array([1] * len(kinds), pa.int64())})
        batch = Batch(probes.NUMBERS, rows, pa.array(kinds, pa.int8()))
        monkeypatch.setattr(probes.Scripted, "elements", [batch])
        project.run("Scripted {}", sink)

    for kind in (RowKind.INSERT, RowKind.DELETE, RowKind.INSERT):
        run(kind)
    empty()
    with pytest.raises(SeaTunnelError, match="has been emptied"):
        run(RowKind.INSERT)


def check_table_mode_mirror(project, sink, ids):
    """`sink` has `table_mode = mirror` and no key. `ids` reads its target."""
    project.sql(
        "CREATE TABLE s (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO s VALUES (1, 1), (2, 2), (3, 3)"
    )
    whole = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = s }'
    cursor = whole.replace("= s ", "= s, cursor_column = n, detect_deletes = true ")
    for source, change, expected in [
        (whole, "SELECT 1", [1, 2, 3]),
        (whole, "DELETE FROM s WHERE id = 1", [2, 3]),
        (cursor, "DELETE FROM s WHERE id = 2; INSERT INTO s VALUES (4, 4)", [3, 4]),
        (cursor, "DELETE FROM s WHERE id = 3; UPDATE s SET n = 5; INSERT INTO s VALUES (5, 6)", [4, 5]),
    ]:
        project.sql(change)
        project.run(source, sink)
        assert sorted(ids()) == expected
    assert "no table mode history. Choose mirror" in project.error(whole, sink.replace("mirror", "history"))
