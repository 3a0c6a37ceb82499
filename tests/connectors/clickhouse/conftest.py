import pytest

from tests.connectors.clickhouse.databases import Database
from tests.servers.stores.clickhouse import Clickhouse


@pytest.fixture(scope="session")
def server():
    with Clickhouse().running() as server:
        yield server


@pytest.fixture
def db(server):
    return Database(server)
