import pytest

from seatunnel_core.testing import ConformanceSuite
from tests.connectors.jdbc.test_conformance import NESTED, TableOf

pytestmark = [pytest.mark.server, pytest.mark.exhaustive, pytest.mark.xdist_group("firebird")]


class FirebirdTable(TableOf):
    def __init__(self, db):
        super().__init__(db)
        # Firebird 3 keeps four digits of a second, and eighteen of a decimal.
        self.lacks = (*NESTED, "time", "timestamp", "timestamp_tz", "decimal(38, 10)")

    def ids(self, name="t"):
        return [n for (n,) in self.db.rows(name, '"id"')] if name.upper() in self.db.all_tables() else []


class TestFirebirdConformance(ConformanceSuite):
    @pytest.fixture
    def subject(self, fb):
        return FirebirdTable(fb)
