"""What an author of a connector is given."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.project import BIN, parquet_sink

COUNTDOWN = """
import pyarrow as pa
from seatunnel_core.api import Batch, Column, SimpleSource, SourceSplit, Table, TableId

class CountdownSource(SimpleSource):
    def get_tables(self): return [Table(TableId("t"), (Column("n", pa.int64()),))]
    def list_splits(self): return [SourceSplit("all")]
    def read_split(self, split): yield Batch(self.get_tables()[0], pa.record_batch({"n": [2, 1]})), None

class Unfinished(SimpleSource): pass
"""


def test_a_file_in_the_plugins_folder(project, rows):
    project.write("plugins/mine.py", COUNTDOWN)
    assert rows("countdown {}") == [{"n": 2}, {"n": 1}]
    assert "Did you mean 'Countdown'" in project.error("Cuntdown {}", "Console {}")
    assert "job.conf:2: the source Unfinished lacks the method get_tables" in project.error(
        "Unfinished {}", "Console {}"
    )
    project.write("plugins/mine.py", "def (")
    assert "mine.py cannot be loaded: SyntaxError" in project.error("Countdown {}", "Console {}")


def test_a_scaffold_cannot_take_an_installed_name(project):
    assert "is installed already" in project.cli("new-connector", "console").stderr


def install(project, monkeypatch):
    """Installs the scaffolded package into a folder of its own, which it returns."""
    site = project / "site"
    command = [BIN / "uv", "pip", "install", "--quiet", "--python", sys.executable, "--no-deps"]
    subprocess.run([*command, "--target", site, project / "seatunnel_weather"], check=True)
    monkeypatch.setenv("PYTHONPATH", f"{site}{os.pathsep}{os.environ['PYTHONPATH']}")
    return site


def failures(project, *arguments):
    """The names of the scaffolded tests that fail."""
    package = project / "seatunnel_weather"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-rf",
        "-n2",
        "--rootdir",
        package,
        package / "tests",
        *arguments,
    ]
    done = subprocess.run(command, cwd=project / "site", capture_output=True, text=True)
    assert " passed" in done.stdout, done.stdout
    return set(re.findall(r"^FAILED \S+?::\w+::(\w+)", done.stdout, re.MULTILINE))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.packaging
def test_a_scaffolded_connector_installs_and_passes_the_suite_which_catches_a_broken_one(
    project, monkeypatch
):
    assert project.cli("new-connector", "Weather").returncode == 0
    site = install(project, monkeypatch)
    project.job("Numbers { rows = 2 }", "Weather { path = kept.db, table = t }", name="put")
    project.job("Weather { path = kept.db, table = t }", parquet_sink(), name="get")
    assert [project.cli("run", "-c", f"{name}.conf").returncode for name in ("put", "get")] == [0, 0]
    assert project.parquet() == [(0,), (1,)]
    project.job("Weather { path = absent.db, table = t }", parquet_sink(), name="get")
    assert "there is no table" in project.cli("run", "-c", "get.conf").stderr
    tests = project / "seatunnel_weather/tests/test_conformance.py"
    edit(tests, "    @pytest.fixture", "    kills_inside_a_commit = 4\n\n    @pytest.fixture")
    assert failures(project) == set()

    sink = site / "seatunnel_weather/sink.py"
    sound = sink.read_text()
    edit(
        sink,
        '            connection.execute(f"INSERT OR',
        '            load.key or connection.execute(f"INSERT OR',
    )
    edit(sink, "        if load.overwrites:", "        if load.overwrites and not load.key:")
    edit(sink, "quoted(*load.key)", "quoted(load.key[0])")
    edit(sink, "if load.creates and load.overwrites:", "if False:")
    assert failures(project, "-k", "key or other_columns") == {
        "test_publish_checks_the_marker_itself",
        "test_a_keyed_load_takes_every_stage_and_may_overwrite",
        "test_a_key_may_have_two_columns",
        "test_an_overwrite_may_have_other_columns_or_none",
    }

    sink.write_text(sound)
    edit(tests, "= 4", "= 12")
    edit(sink, "            row = (load", "            connection.commit()\n            row = (load")
    edit(sink, "marker.epoch, marker.lineage", "marker.epoch, ''")
    edit(sink, "if marker.is_among(", "if False and marker.is_among(")
    edit(sink, " ({quoted(*load.types)}) VALUES", " VALUES")
    edit(sink, "    def describe(", "    def drop_stages(self, names): ...\n    def describe(")
    edit(site / "seatunnel_weather/source.py", "last = split.position or 0", "last = 0")
    assert failures(
        project, "-k", "(midway and append) or stream or repeated or marker or name or stage"
    ) == {
        "test_a_commit_that_is_killed_midway_is_finished",
        "test_a_marker_outlasts_another_jobs_commit_and_tells_of_a_lost_state",
        "test_publish_checks_the_marker_itself",
        "test_columns_are_written_by_name",
        "test_no_stage_outlasts_its_run",
        "test_a_killed_stream_resumes_with_no_gap_and_no_repeat",
    }


@pytest.mark.packaging
def test_a_connector_that_a_release_scaffolded_still_passes_the_suite(project, release, monkeypatch):
    release.run("seatunnel_core", "new-connector", "Weather", folder=project.folder)
    install(project, monkeypatch)
    assert failures(project) == set()
