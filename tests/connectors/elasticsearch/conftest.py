import pytest

from tests.connectors.elasticsearch.indexes import Index
from tests.servers.stores.opensearch import OpenSearch


@pytest.fixture(scope="session")
def server():
    with OpenSearch().running() as server:
        yield server


@pytest.fixture
def index(server):
    return Index(server)
