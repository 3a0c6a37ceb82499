import pytest

from tests.support.forks import run_module
from tests.support.project import fixed_rows

SINK = "LocalFile { path = ${TARGET}, file_format_type = parquet }"


@pytest.fixture(autouse=True)
def job(project):
    project.job(fixed_rows("n = int", "1"), SINK, name="shop/jobs/job")


@pytest.mark.parametrize(("name", "text"), [("pyproject.toml", "[tool.dg]"), ("dg.toml", "")])
def test_the_file_of_the_jobs_project_wins_from_any_folder(project, monkeypatch, name, text):
    monkeypatch.setenv("TARGET", "from_shell")
    project.write(f"shop/{name}", text)
    project.write("shop/connections.conf", "")
    project.write("shop/.env", "export TARGET='from_file'  # a comment\nSEATUNNEL_STATE_DIR=state")
    project.write("shop/jobs/.env", "TARGET=from_here")
    done = run_module("seatunnel_core", ["--config=job.conf", "-m", "local"], project / "shop/jobs")
    assert project.parquet("shop/jobs/from_file") == [(1,)]
    assert (project / "shop/state/state.db").exists()
    assert ".env overrules the value that this shell has for TARGET." in done.stderr


def test_outside_a_dg_project_it_is_that_of_the_current_folder(project):
    project.write("shop/pyproject.toml", "[project]")
    project.write("shop/.env", "TARGET=from_above")
    project.write(".env", "TARGET=from_here")
    assert "from_here" in project.cli("check", "-c", "shop/jobs/job.conf").stdout


@pytest.mark.parametrize("content", [b"TARGET=caf\xe9", "TARGET=x".encode("utf-16-le")])
def test_a_file_that_is_not_text_is_one_error(project, content):
    project.write(".env", content)
    assert project.cli("check", "-c", "shop/jobs/job.conf", "-i", "TARGET=out").returncode == 0
    project.write("shop/connections.conf", "")
    done = project.cli("check", "-c", "shop/jobs/job.conf")
    assert done.returncode == 1
    assert done.stderr == f"error: {project / '.env'}: it must be UTF-8 text, with lines of NAME=value.\n"


def test_without_connections_the_shell_wins_as_it_always_has(project, monkeypatch):
    monkeypatch.setenv("TARGET", "from_shell")
    project.write(".env", "TARGET=from_file")
    done = project.cli("check", "-c", "shop/jobs/job.conf")
    assert "from_shell" in done.stdout and ".env is overruled by" in done.stderr


@pytest.mark.parametrize("other_file", ["notes.txt", "connections.conf"])
def test_a_passed_variable_wins_over_the_file(project, other_file):
    project.write(other_file, "")
    project.write(".env", "TARGET=from_file")
    assert "passed" in project.cli("check", "-c", "shop/jobs/job.conf", "-i", "a=1,TARGET=passed").stdout
