import pytest

from tests.servers.firebird import FirebirdDatabase, firebird

__all__ = ["firebird"]


@pytest.fixture
def fb(firebird):
    return FirebirdDatabase(firebird)
