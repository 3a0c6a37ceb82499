import os
import signal
import sys
from pathlib import Path

import probes
import pytest
from hypothesis import HealthCheck, settings

from tests.support.project import Project

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    DAGSTER_DISABLE_TELEMETRY="true",
    DAGSTER_DG_UPDATE_CHECK_ENABLED="false",
    PYTHONPATH=str(Path(probes.__file__).parent),
)
for name in ("SEATUNNEL_STATE_DIR", "SEATUNNEL_STATE_URL", "SEATUNNEL_DEBUG", "DAGSTER_HOME"):
    os.environ.pop(name, None)

# A shell starts background jobs with SIGINT ignored, which the processes that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.stop_processes()


@pytest.fixture
def calls():
    probes.CALLS.clear()
    return probes.CALLS


@pytest.fixture
def received(monkeypatch):
    """The batches that reach a `Calling` sink."""
    batches = []
    monkeypatch.setattr(probes.Calling, "on_batch", batches.append)
    return batches


@pytest.fixture
def rows(project, received):
    """Runs a source and a transform, and returns the rows as dicts."""

    def run(source, transform="", **named):
        received.clear()
        project.run(source, "Calling {}", transform, **named)
        return [row for batch in received for row in batch.data.to_pylist()]

    return run


@pytest.fixture
def on_workers(monkeypatch, tmp_path_factory):
    """An `env` setting by which each subtask runs in a process of its own, as on a cluster."""
    script = tmp_path_factory.mktemp("launcher") / "python"
    script.write_text(f"#!/bin/sh\nexec {sys.executable} -m thread_launcher")
    script.chmod(0o755)
    monkeypatch.setattr("seatunnel_core.engines.cluster.launcher_python", lambda engine: script)
    return "engine = spark"
