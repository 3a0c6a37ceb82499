"""An earlier release, taken out of git, which writes what today's code must go on from.

What a job stores holds absolute paths and lives partly in servers, so it cannot be kept as files.
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.support.forks import run_module
from tests.support.project import ROOT

SURFACES = Path(__file__).with_name("surfaces")
COMMITS = sorted(path.stem for path in SURFACES.glob("*.json"))
"""Every release. `python -m tests.releases.record COMMIT` adds one."""


def is_in_git(commit):
    """A shallow clone, or a download, has no history."""
    return (
        subprocess.run(f"git cat-file -e {commit}", shell=True, cwd=ROOT, capture_output=True).returncode == 0
    )


class Release:
    def __init__(self, commit, folder):
        self.commit, self.folder = commit, folder
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True)
        folder.mkdir(exist_ok=True)
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
        self._write_metadata()
        paths = (folder, folder / "connectors", Path(__file__).with_name("programs"))
        self.variables = {"PYTHONPATH": os.pathsep.join(map(str, paths))}
        found = self.run("where", folder=folder.parent).stdout.split()
        assert found and all(Path(path).is_relative_to(folder) for path in found), found

    def _write_metadata(self):
        """Its own version and plugins, which hide those of the installed package."""
        project = tomllib.loads((self.folder / "pyproject.toml").read_text())["project"]
        metadata = self.folder / f"seatunnel_dagster-{project['version']}.dist-info"
        metadata.mkdir()
        fields = [f"Name: {project['name']}", f"Version: {project['version']}"]
        fields += [f"Provides-Extra: {extra}" for extra in project["optional-dependencies"]]
        (metadata / "METADATA").write_text("\n".join(fields))
        lines = []
        for group, points in project["entry-points"].items():
            lines += [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
        (metadata / "entry_points.txt").write_text("\n".join(lines))

    def run(self, module, *arguments, folder, code=0):
        done = run_module(module, arguments, folder, **self.variables)
        assert done.returncode == code, done.stderr
        return done

    def run_job(self, job):
        self.run("seatunnel_core", "run", "-c", job, folder=job.parent)

    def kill_job(self, job, point):
        """Runs the job until it is killed at that point of the protocol."""
        self.run("seatunnel_core.testing.faults", point, "kill", "run", "-c", job, folder=job.parent, code=-9)

    def start(self, *arguments, folder):
        command = [sys.executable, "-m", "seatunnel_core", *arguments]
        return subprocess.Popen(command, cwd=folder, env=os.environ | self.variables)
