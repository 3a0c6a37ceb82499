"""What an author of a connector is given."""

import os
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


@pytest.mark.packaging
def test_a_scaffolded_connector_installs_and_passes_the_suite_which_catches_a_broken_one(
    project, monkeypatch
):
    assert project.cli("new-connector", "Weather").returncode == 0
    package, site = project / "seatunnel_weather", project / "site"
    subprocess.run(
        [
            BIN / "uv",
            "pip",
            "install",
            "--quiet",
            "--python",
            sys.executable,
            "--no-deps",
            "--target",
            site,
            package,
        ],
        check=True,
    )
    monkeypatch.setenv("PYTHONPATH", f"{site}{os.pathsep}{os.environ['PYTHONPATH']}")
    project.job("Numbers { rows = 2 }", "Weather { path = kept }", name="put")
    project.job("Weather { path = kept }", parquet_sink(), name="get")
    assert [project.cli("run", "-c", f"{name}.conf").returncode for name in ("put", "get")] == [0, 0]
    assert project.parquet() == [(0,), (1,)]
    project.job("Weather { path = absent }", parquet_sink(), name="get")
    assert "there is no folder" in project.cli("run", "-c", "get.conf").stderr

    def failures():
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-rf", "--rootdir", package, package / "tests"],
            cwd=site,
            capture_output=True,
            text=True,
        )
        assert " passed" in done.stdout, done.stdout
        return {
            line.split("::")[2].split()[0] for line in done.stdout.splitlines() if line.startswith("FAILED")
        }

    assert failures() == set()
    sink = site / "seatunnel_weather/sink.py"
    sink.write_text(sink.read_text().replace("elif not published.exists():", "else:"))
    source = site / "seatunnel_weather/source.py"
    source.write_text(source.read_text().replace("split.position or 0", "0"))
    assert failures() == {
        "test_a_repeated_commit_adds_nothing",
        "test_a_killed_stream_resumes_with_no_gap_and_no_repeat",
    }
