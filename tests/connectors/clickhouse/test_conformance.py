import pytest

from seatunnel_core.testing import ConformanceSuite
from tests.releases.stored import ReleasedOverwrites, ReleasedPositions

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("clickhouse")]


class TestClickhouse(ConformanceSuite, ReleasedOverwrites, ReleasedPositions):
    @pytest.fixture
    def subject(self, db):
        return db
