"""What `seatunnel check` admits of a plugin."""

from importlib.util import find_spec

import probes
import pytest

from seatunnel_connectors.fake.source import FakeSource
from seatunnel_core.cli.check import check_command
from tests.servers.base import need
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


def test_rabbitmq_is_such_a_source(project, capsys):
    need(find_spec("pika"), "pika", "make setup")
    check_command(
        project.plan("RabbitMQ { host = 127.0.0.1, queue_name = q }", parquet_sink()), connect=False
    )
    assert "sink LocalFile <- RabbitMQ: at least once\n" in capsys.readouterr().out
