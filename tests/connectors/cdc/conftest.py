import pytest

from tests.connectors.cdc.mirror import Mirror
from tests.connectors.jdbc.databases import SERVERS, Database


@pytest.fixture
def new_mirror(request, project):
    def create(kind, target=None):
        return Mirror(project, *(Database(k, request.getfixturevalue(k)) for k in (kind, target or kind)))

    return create


@pytest.fixture(params=SERVERS)
def mirror(request, new_mirror):
    return new_mirror(request.param)


@pytest.fixture(params=["postgres"])
def pg(request, new_mirror):
    return new_mirror(request.param)


@pytest.fixture(params=["mariadb", "mysql"])
def my(request, new_mirror):
    return new_mirror(request.param)
