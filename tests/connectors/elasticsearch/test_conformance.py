import pytest

from seatunnel_core.testing import ConformanceSuite
from tests.releases.stored import ReleasedOverwrites, ReleasedPositions

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("elasticsearch")]


class TestElasticsearch(ConformanceSuite, ReleasedOverwrites, ReleasedPositions):
    @pytest.fixture
    def subject(self, index):
        return index
