"""The real Dagster daemon, on a project's job files."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import dagster as dg
import psutil

from tests.support.project import BIN, ROOT

_SETTINGS = ROOT / "seatunnel_core/cli/project/.dagster/dagster.yaml.template"
_DEFINITIONS = """from pathlib import Path
from seatunnel_dagster import build_definitions
defs = build_definitions(Path(__file__).parent)
"""


@contextmanager
def running_daemon(project):
    """Yields the instance that it works on."""
    home = project.write("home/dagster.yaml", _SETTINGS.read_text()).parent
    command = [BIN / "dagster-daemon", "run", "-f", project.write("definitions.py", _DEFINITIONS)]
    with dg.DagsterInstance.from_config(str(home)) as instance, (project / "daemon.log").open("w") as log:
        daemon = psutil.Popen(
            command, env={**os.environ, "DAGSTER_HOME": str(home)}, stdout=log, stderr=subprocess.STDOUT
        )
        try:
            yield instance
        finally:
            for process in [daemon, *daemon.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
            daemon.wait()
