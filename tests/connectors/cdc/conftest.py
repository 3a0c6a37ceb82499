import pytest

from tests.connectors.cdc.mirror import Mirror
from tests.connectors.jdbc.databases import SERVERS, Database
from tests.servers.mysql import MariaDb, MySql, serve_mysql
from tests.servers.postgres import serve_postgres


@pytest.fixture(scope="session")
def postgres():
    yield from serve_postgres(capture=True)


@pytest.fixture(scope="session")
def mariadb():
    yield from serve_mysql(MariaDb, "MariaDB", capture=True)


@pytest.fixture(scope="session")
def mysql():
    yield from serve_mysql(MySql, "MySQL", capture=True)


@pytest.fixture
def new_mirror(request, project):
    def create(kind, target=None):
        return Mirror(project, *(Database(k, request.getfixturevalue(k)) for k in (kind, target or kind)))

    return create


@pytest.fixture(params=SERVERS)
def mirror(request, new_mirror):
    return new_mirror(request.param)


@pytest.fixture
def pg(new_mirror):
    return new_mirror("postgres")


@pytest.fixture(params=["mariadb", "mysql"])
def my(request, new_mirror):
    return new_mirror(request.param)
