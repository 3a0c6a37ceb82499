import dagster as dg
import pytest


@pytest.fixture
def history():
    """An instance that remembers earlier runs."""
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance
