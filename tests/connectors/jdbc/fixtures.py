"""New databases, for any test. Each fixture runs its test once for each kind that it stands for."""

import itertools

import pytest

from tests.connectors.jdbc.databases import EVERY, SERVERS, Database, SqliteDatabase


def _marked(kinds):
    return [pytest.param(kind, marks=[pytest.mark.server] if kind in SERVERS else []) for kind in kinds]


@pytest.fixture
def new_database(request, project):
    numbers = itertools.count()

    def create(kind):
        if kind == "sqlite":
            return SqliteDatabase(project, f"{next(numbers)}.db")
        return Database(kind, request.getfixturevalue(kind))

    return create


@pytest.fixture(params=_marked(EVERY))
def db(request, new_database):
    return new_database(request.param)


@pytest.fixture(params=_marked(SERVERS))
def served(request, new_database):
    return new_database(request.param)


@pytest.fixture(params=_marked(["postgres"]))
def pg(request, new_database):
    return new_database(request.param)


@pytest.fixture(params=_marked(["mariadb", "mysql"]))
def my(request, new_database):
    return new_database(request.param)
