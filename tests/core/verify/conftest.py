import pytest

from tests.core.verify.verifying import ROWS, TABLE


@pytest.fixture
def origin(new_database):
    database = new_database("sqlite")
    database.sql(f"{TABLE}; {ROWS}")
    return database


@pytest.fixture
def copy(new_database):
    return new_database("sqlite")
