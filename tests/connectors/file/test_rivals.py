"""Other jobs that write to a folder while it is being overwritten."""

import probes

from seatunnel_connectors.file.sink import markers as flags
from tests.support.project import fixed_rows, numbered, parquet_sink, paths_under

OVERWRITE = parquet_sink(options="data_save_mode = DROP_DATA")


def test_a_second_overwrite_waits_for_the_first_and_then_names_it(project, monkeypatch):
    monkeypatch.setattr(flags, "SECONDS_TO_WAIT", 0)
    project.job("Numbers {}", OVERWRITE, name="first")
    project.cli("run", "-c", "first.conf", fault=("after:decide", "kill"))
    assert "another job is overwriting" in project.error(fixed_rows("n = bigint", 7), OVERWRITE)
    assert project.cli("state", "recover", "-c", "first.conf").returncode == 0
    project.run(fixed_rows("n = bigint", 7), OVERWRITE)
    assert project.parquet() == [(7,)] and not paths_under(project.folder, ".seatunnel?*")


def test_a_folder_that_is_read_and_overwritten_keeps_what_another_job_adds(project, monkeypatch):
    project.run("Numbers {}", parquet_sink())
    project.job(fixed_rows("n = bigint", 100), parquet_sink(), name="adder")
    rivals = ["adder.conf"]
    monkeypatch.setattr(
        probes.Calling, "on_batch", lambda _: rivals and project.cli("run", "-c", rivals.pop())
    )
    source = "LocalFile { path = out, file_format_type = parquet }"
    project.run(source, f"{OVERWRITE}, Calling {{}}", env="job.retry.interval.seconds = 0")
    assert project.parquet() == numbered(101) and len(paths_under(project / "out", "*.parquet")) == 1


def test_an_overwrite_tells_of_files_that_it_has_left(project):
    project.job("Numbers {}", OVERWRITE)
    project.cli("run", "-c", "job.conf", fault=("after:decide", "kill"))
    project.run(fixed_rows("n = bigint", 100), parquet_sink(), name="adder")
    assert "has left 1 file(s)" in project.cli("state", "recover", "-c", "job.conf").stderr
    assert project.parquet() == numbered(101)
