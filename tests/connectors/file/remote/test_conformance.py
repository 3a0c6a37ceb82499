import pytest

from seatunnel_core.testing import ConformanceSuite
from tests.releases.stored import ReleasedOverwrites, ReleasedPositions

pytestmark = pytest.mark.server


class TestConformance(ConformanceSuite, ReleasedOverwrites, ReleasedPositions):
    @pytest.fixture
    def subject(self, folder, uploads):
        yield folder
        assert [name for name in folder.files() if name.startswith(".")] == []
        assert list(uploads.iterdir()) == []
