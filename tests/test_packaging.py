"""The package as a user gets it: installed somewhere else, with nothing of this checkout in sight."""

import os
import subprocess
import sys

import pytest

from tests.support.project import BIN, ROOT

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(900)]

PINNED = ("--constraint", ROOT / "constraints.txt")
EXTRAS = ("clickhouse", "hdfs", "kafka", "mysql", "postgres", "redis", "s3", "sftp")
# The tests of what leans hardest on other packages: sqlglot and DuckDB, requests, and typer.
SQL_TESTS = (
    "core/transforms/sql/test_zeta.py",
    "core/transforms/sql/test_rows.py",
    "core/config/test_legacy.py",
)
OTHER_TESTS = (
    "connectors/http/test_faults.py::test_certificates_are_verified",
    "core/cli/test_cli.py::test_exit_codes",
)


class Environment:
    """A new virtual environment, and a project that is made in it."""

    def __init__(self, project):
        self.project, self.scripts = project, project / "environment/bin"
        self.call(BIN / "uv", "venv", "--quiet", "--python", sys.executable, self.scripts.parent)

    def call(self, *command, folder="."):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        variables["DAGSTER_HOME"] = str(self.project / "p/.dagster")
        done = subprocess.run(
            command, cwd=self.project / folder, env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def install(self, *arguments):
        self.call(BIN / "uv", "pip", "install", "--quiet", "--python", self.scripts / "python", *arguments)

    def build_wheel(self):
        """By way of the source distribution, so that it is complete too."""
        self.call(BIN / "uv", "build", "--quiet", "--out-dir", "dist", ROOT)
        [wheel] = (self.project / "dist").glob("*.whl")
        return wheel

    def check_a_new_project(self, *command):
        self.call(self.scripts / "seatunnel", "init", "p")
        self.call(self.scripts / command[0], *command[1:], folder="p")
        assert self.project.parquet("p/data/lake/paid_orders", "order_id") == [(1,), (2,), (4,)]

    def check_that_dagster_launches_a_new_project(self):
        self.check_a_new_project("dg", "launch", "-f", "definitions.py", "--assets", "*")

    def run_tests(self, *tests):
        """From a copy, in which the installed package is the only one."""
        self.call("cp", "-r", ROOT / "tests", ROOT / "pyproject.toml", ".")
        paths = [f"tests/{test}" for test in tests]
        self.call(self.scripts / "pytest", "--quiet", f"--basetemp={self.project / 'temp'}", *paths)


@pytest.fixture
def environment(project):
    return Environment(project)


def test_the_committed_tree_installs_by_its_git_url(environment):
    environment.install(*PINNED, f"seatunnel-dagster @ git+{ROOT.as_uri()}")
    environment.check_a_new_project("seatunnel", "run", "-c", "jobs/orders.conf")


def test_jobs_run_beside_the_newest_dagster_dbt_and_dagster_dlt(environment):
    environment.install(f"{environment.build_wheel()}[test]", "dagster-dbt", "dagster-dlt")
    program = "import dagster_dbt, dagster_dlt, sqlglot.parser; print(sqlglot.parser.__file__)"
    parser = environment.call(environment.scripts / "python", "-c", program)
    assert not parser.strip().endswith(".py"), "this no longer tests the compiled sqlglot"
    environment.check_that_dagster_launches_a_new_project()
    environment.run_tests(*SQL_TESTS)


def test_jobs_run_at_the_lowest_bounds(environment):
    extras = [f"--extra={extra}" for extra in EXTRAS]
    environment.install(
        "--resolution=lowest-direct", "--only-binary=:all:", "-r", ROOT / "pyproject.toml", *extras
    )
    environment.install(f"{environment.build_wheel()}[test]")  # it keeps the versions that are there
    assert "--config" in environment.call(environment.scripts / "seatunnel", "run", "--help")
    assert "Kafka" in environment.call(environment.scripts / "seatunnel", "plugins", "kafka")
    environment.check_that_dagster_launches_a_new_project()
    environment.run_tests(*SQL_TESTS, *OTHER_TESTS)
