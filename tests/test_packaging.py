"""The package as a user gets it: installed somewhere else, with nothing of this checkout in sight."""

import os
import subprocess
import sys

import pytest

from tests.support.project import ROOT

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(900)]


def call(*command, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(command, check=True, env=environment, **options)


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    call(sys.executable, "-m", "venv", folder)
    return folder / "bin"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_package_makes_a_project_that_dagster_launches(project, scripts, origin):
    requirement = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--outdir", project / "dist", ROOT)
        [requirement] = (project / "dist").glob("*.whl")
    call(scripts / "pip", "uninstall", "--quiet", "--yes", "seatunnel-dagster")
    call(scripts / "pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt", requirement)
    call(scripts / "seatunnel", "init", "p", cwd=project.folder)
    call(scripts / "dg", "launch", "-f", "definitions.py", "--assets", "*", cwd=project / "p")
    assert project.parquet("p/data/lake/paid_orders", "order_id") == [(1,), (2,), (4,)]
