import dagster as dg
import pytest

from tests.dagster_layer.driving import Driver


@pytest.fixture
def history():
    """An instance that remembers earlier runs."""
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


@pytest.fixture
def driver(project, monkeypatch):
    """With a Dagster home, so that runs in other processes share its instance."""
    home = project.write("home/dagster.yaml", "telemetry: {enabled: false}").parent
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    with dg.DagsterInstance.from_config(str(home)) as instance:
        yield Driver(project, instance)
