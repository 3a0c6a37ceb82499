"""The real Dagster daemon and UI, on a project's job files."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import dagster as dg
import psutil

from tests.servers.base import free_port
from tests.support.project import BIN, ROOT, wait_until

_SETTINGS = ROOT / "seatunnel_core/cli/project/.dagster/dagster.yaml.template"
_DEFINITIONS = """from pathlib import Path
from seatunnel_dagster import build_definitions
defs = build_definitions(Path(__file__).parent)
"""


def copy_examples(project):
    """As in a fresh clone, with their data made."""
    shutil.copytree(ROOT / "examples", project / "examples", ignore=shutil.ignore_patterns("data", ".*"))
    shutil.copy(ROOT / "definitions.py", project.folder)
    project.write(".dagster/dagster.yaml", _SETTINGS.read_text())
    subprocess.run([sys.executable, project / "examples/make_data.py"], check=True)


def environment_in(folder):
    """That of a user whose project is there."""
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    return {**os.environ, "PATH": path, "DAGSTER_HOME": str(folder / ".dagster")}


@contextmanager
def running_daemon(project):
    """Yields the instance that it works on."""
    home = project.write(".dagster/dagster.yaml", _SETTINGS.read_text()).parent
    command = ["dagster-daemon", "run", "-f", project.write("definitions.py", _DEFINITIONS)]
    with dg.DagsterInstance.from_config(str(home)) as instance, _running(command, project.folder):
        yield instance


@contextmanager
def running_ui(folder, command="dg dev -f definitions.py"):
    """Yields its URL."""
    port = free_port()
    with _running([*command.split(), "--host", "127.0.0.1", "--port", str(port)], folder) as process:

        def answers():
            assert process.poll() is None, (folder / "dagster.log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(answers, 150)
        yield f"http://127.0.0.1:{port}"


@contextmanager
def _running(command, folder):
    with (folder / "dagster.log").open("w") as log:
        started = psutil.Popen(
            command, cwd=folder, env=environment_in(folder), stdout=log, stderr=subprocess.STDOUT
        )
        try:
            yield started
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in [started, *started.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        process.send_signal(signal.SIGKILL)
            started.wait()
