import dagster as dg
import pytest

from tests.connectors.jdbc.conftest import db, mariadb, mysql, new_database, postgres  # noqa: F401


@pytest.fixture
def history():
    """An instance that remembers earlier runs."""
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance
