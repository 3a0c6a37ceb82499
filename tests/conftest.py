import gc
import os
import signal
import sys
from pathlib import Path

import probes
import pytest
from hypothesis import HealthCheck, settings

from seatunnel_core import testing
from seatunnel_core.runtime.coordinator.epoch import Epoch
from seatunnel_core.testing.bench import Bench
from tests.support.forks import run_module
from tests.support.project import Project, wait_until

pytest_plugins = [
    "tests.connectors.jdbc.fixtures",
    "tests.releases.fixtures",
    "tests.servers.plugin",
    "tests.support.passed",
]
pytest.register_assert_rewrite("tests.releases.stored")

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    DAGSTER_DISABLE_TELEMETRY="true",
    DAGSTER_DG_UPDATE_CHECK_ENABLED="false",
    PYTHONPATH=str(Path(probes.__file__).parent),
)
for name in (
    "SEATUNNEL_STATE_DIR",
    "SEATUNNEL_STATE_URL",
    "SEATUNNEL_DEBUG",
    "SEATUNNEL_ENV",
    "DAGSTER_HOME",
):
    os.environ.pop(name, None)

# A shell starts background jobs with SIGINT ignored, which the processes that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The profile `soak`, of `make test-all`, tries more examples, and kills a commit at more of its lines.
SEEDED = settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.register_profile("quick", SEEDED, max_examples=20)
settings.register_profile("soak", SEEDED, max_examples=100)
settings.load_profile("quick")


def pytest_configure(config):
    if config.getoption("hypothesis_profile") != "soak":
        testing.ConformanceSuite.kills_inside_a_commit = 3


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through Dagster, Arrow and all the tests again


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """Or the outline of every test's jobs would stay in the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def forking_bench(monkeypatch):
    """The conformance suite's processes are forks too. `test_new_connector.py` runs the suite as it is shipped."""

    def command(bench, *arguments, module="seatunnel_core"):
        return run_module(module, arguments, bench.folder)

    monkeypatch.setattr(Bench, "command", command)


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
def wait_for_epochs(monkeypatch):
    """Waits until a stream in this process has closed that many more epochs, idle ones included."""
    closed, commit = [], Epoch.commit

    def counted(run):
        closed.append(commit(run))
        return closed[-1]

    def wait(count):
        wanted = len(closed) + count
        wait_until(lambda: len(closed) >= wanted)

    monkeypatch.setattr(Epoch, "commit", counted)
    return wait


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
