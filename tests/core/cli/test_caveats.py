"""What `seatunnel check` admits of a plugin."""

import probes
import pytest

from seatunnel_connectors.fake.source import FakeSource
from seatunnel_core.cli.check import check_command
from tests.support.project import fixed_rows, parquet_sink, sqlite_sink

ROWS = fixed_rows("id = int", "1")


@pytest.mark.parametrize(
    ("sink", "guarantee"),
    [
        (parquet_sink(), "at least once"),
        (sqlite_sink("table = t, primary_keys = [id]"), "repeat-safe by key"),
    ],
)
def test_a_source_that_can_repeat_rows_lowers_the_guarantee(project, monkeypatch, capsys, sink, guarantee):
    monkeypatch.setattr(FakeSource, "may_repeat_rows", True)
    check_command(project.plan(ROWS, sink), connect=False)
    assert f"<- FakeSource: {guarantee}\n" in capsys.readouterr().out


def test_a_stand_in_is_named_under_its_plugin(project, monkeypatch, capsys):
    monkeypatch.setattr(probes.Calling, "get_caveat", lambda self: "It ran only on a mock.")
    check_command(project.plan(ROWS, "Calling {}"), connect=False)
    assert "at least once\n    note: It ran only on a mock.\n" in capsys.readouterr().out
