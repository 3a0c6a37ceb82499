"""The suites' tests of a stream. The others would only try the Jdbc connector again."""

import pytest

from seatunnel_core import testing
from seatunnel_core.testing.bench import Bench
from tests.connectors.cdc.mirror import TABLE
from tests.connectors.jdbc.test_conformance import TableOf
from tests.releases.stored import ReleasedPositions

pytestmark = pytest.mark.server


class Captured(TableOf):
    def sink(self, table):
        return super().sink(table) | {"primary_keys": ["id"]}

    def stream(self, table):
        source = {"plugin_name": "MySQL-CDC", "table-names": ["t"], **self.block}
        return source | (
            {"plugin_name": "Postgres-CDC", "slot.name": self.db.name} if self.db.kind == "postgres" else {}
        )


@pytest.mark.differs_on_mysql
def test_a_killed_stream_resumes(mirror, tmp_path):
    suite = testing.ConformanceSuite()
    suite.test_a_killed_stream_resumes_with_no_gap_and_no_repeat(Captured(mirror.origin), Bench(tmp_path))


@pytest.mark.differs_on_mysql
class TestReleases(ReleasedPositions):
    @pytest.fixture
    def subject(self, mirror):
        return Captured(mirror.origin)

    @pytest.fixture
    def bench(self, tmp_path):
        return Bench(tmp_path)


def test_a_reset_drops_the_slot_and_publication_that_a_release_made(pg, release):
    made = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database() UNION ALL SELECT pubname FROM pg_publication"
    pg.sql(TABLE)
    release.run_job(pg.job("stop.mode = latest"))
    assert len(pg.sql(made)) == 2
    assert pg.cli("state", "reset").returncode == 0 and pg.sql(made) == []
