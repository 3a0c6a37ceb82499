import os
import pty
import re
from contextlib import suppress

import pytest

from tests.support.project import fixed_rows, parquet_sink, sqlite_sink


def test_run_prints_data_to_stdout_and_the_summary_to_stderr(project):
    project.job(fixed_rows("a = string", '"${v}"'), "Console {}")
    done = project.cli("-c", "job.conf", "-m", "local", "-i", "v=a=b $c", "-n", "my job")
    assert done.returncode == 0
    assert done.stdout.count("\n") == 1 and done.stdout.endswith(" : a=b $c\n")
    assert "my_job committed: 1 rows read, 1 written" in done.stderr


def test_a_run_never_imports_dagster_or_a_plugin_that_it_does_not_name(project, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    project.job("Numbers {}", parquet_sink())
    _, errors = project.start("run", "-c", "job.conf").communicate()
    imported = set(re.findall(r"\| +(\S+)$", errors, re.MULTILINE))
    assert "seatunnel_connectors.file.sink.writer" in imported
    assert not {"dagster", "duckdb", "sqlglot", "rich.live", "seatunnel_connectors.jdbc"} & imported
    assert "seatunnel_core.verify.job" not in imported


@pytest.mark.slow
def test_progress_is_plain_lines_in_a_pipe(project):
    project.job("Numbers { held_at = [10] }", parquet_sink())
    process = project.start("run", "-c", "job.conf")
    stderr = process.stderr.readline()
    project.write("go-10", "")
    stderr += process.stderr.read()
    assert re.match(r"\d+ rows read, \d+ written, \d+ rows/s\n", stderr) and "\x1b" not in stderr


def test_progress_is_live_on_a_terminal(project, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    project.job("Numbers { held_at = [10, 20] }", "Console {}")
    screen, terminal = pty.openpty()
    process = project.start("run", "-c", "job.conf", stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(screen, "rb", buffering=0) as reader:
        while data := reader.read(4096):
            shown += data
            for count in re.findall(rb"job: (\d+) rows read", shown):
                project.write(f"go-{int(count)}", "")
    assert len(set(re.findall(rb"job: (\d+) rows read, \d+ written, \d+ rows/s", shown))) > 1
    assert len(process.communicate()[0].splitlines()) == 100


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_bad_job_gives_one_message_and_exit_1(project, command):
    project.job("Numbers { rows = x }", "Console {}")
    done = project.cli(command, "-c", "job.conf")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert done.stderr.startswith("error: job.conf:2: ")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["run"], 2),
        (["run", "-c", "x", "-i", "novalue"], 2),
        (["frobnicate"], 2),
        (["run", "-c", "absent"], 1),
    ],
)
def test_exit_codes(project, arguments, code):
    done = project.cli(*arguments)
    assert done.returncode == code and "Traceback" not in done.stderr


def test_check_reads_only_with_connect_and_never_writes(project):
    source = 'Jdbc { url = "jdbc:sqlite:in.db", table_path = people, password = s3cret-marker }'
    project.job(source, f"{parquet_sink()}, {sqlite_sink()}, Console {{}}")
    offline = project.cli("check", "-c", "job.conf")
    assert offline.returncode == 0
    assert "sink LocalFile <- Jdbc: exactly once" in offline.stdout
    assert "sink Console <- Jdbc: at least once" in offline.stdout
    assert "no database file" in project.cli("check", "-c", "job.conf", "--connect").stderr

    project.sql("CREATE TABLE people (id INTEGER, name TEXT); INSERT INTO people VALUES (1, 'Ann')", "in.db")
    connected = project.cli("check", "-c", "job.conf", "--connect").stdout
    assert "(id bigint, name string)" in connected and "1   Ann" in connected
    assert "s3cret" not in offline.stdout + connected
    assert sorted(path.name for path in project.folder.iterdir()) == ["in.db", "job.conf"]


def test_plugins_lists_them_and_their_options(project):
    listing = project.cli("plugins").stdout
    assert "LocalFile" in listing and 'pip install "test-plugins[warehouse]"' in listing
    assert "  RowKindExtractor  Moves" in listing
    assert "row.num  (integer, default 5)" in project.cli("plugins", "fakesource").stdout
    assert "Did you mean 'Jdbc'?" in project.cli("plugins", "jbdc").stderr


def test_init_makes_a_working_project_and_overwrites_nothing(project):
    assert project.cli("init", "p").returncode == 0
    assert project.cli("run", "-c", "p/jobs/orders.conf").returncode == 0
    assert project.parquet("p/data/lake/paid_orders", "order_id") == [(1,), (2,), (4,)]
    project.write("p/definitions.py", "mine")
    assert project.cli("init", "p").returncode == 1
    assert (project / "p/definitions.py").read_text() == "mine"


def test_init_keeps_a_pyproject_and_an_env_file_that_are_there(project):
    files = [project.write("pyproject.toml", "# mine"), project.write(".env", "# mine")]
    done = project.cli("init", ".")
    assert done.returncode == 0 and "[tool.dg]" in done.stdout and "SEATUNNEL_ENV=" in done.stdout
    assert [file.read_text() for file in files] == ["# mine", "# mine"]
