"""The suite's test of a stream. Its others would only try the Jdbc connector again."""

import pytest

from seatunnel_core import testing
from seatunnel_core.testing.bench import Bench
from tests.connectors.jdbc.test_conformance import TableOf

pytestmark = pytest.mark.server


class Captured(TableOf):
    def sink(self, table):
        return super().sink(table) | {"primary_keys": ["id"]}

    def stream(self, table):
        source = {"plugin_name": "MySQL-CDC", "table-names": ["t"], **self.block}
        return source | (
            {"plugin_name": "Postgres-CDC", "slot.name": self.db.name} if self.db.kind == "postgres" else {}
        )


def test_a_killed_stream_resumes(mirror, tmp_path):
    suite = testing.ConformanceSuite()
    suite.test_a_killed_stream_resumes_with_no_gap_and_no_repeat(Captured(mirror.origin), Bench(tmp_path))
