"""URIs, options and queries as people write them. These need no server."""

import datetime as dt
from importlib.util import find_spec

import pytest

from seatunnel_core.api import ConfigError
from seatunnel_core.service import plan_job
from tests.servers.base import need
from tests.support.project import sqlite_sink

need(find_spec("pymongo"), "PyMongo", "make setup")

from seatunnel_connectors.mongodb.client import hosts_of  # noqa: E402
from seatunnel_connectors.mongodb.extended_json import parse_query  # noqa: E402

MIRROR = sqlite_sink("table_mode = mirror")


@pytest.mark.parametrize("password", ["12/SECRET", "p@ss/SECRET", "p@SECRET", "12?SECRET"])
def test_a_password_that_is_not_escaped_is_never_taken_for_a_host(password):
    with pytest.raises(ConfigError, match="escape"):
        hosts_of(f"mongodb://user:{password}@db.invalid/shop", "uri")


def test_the_same_servers_have_one_name():
    uris = ["mongodb://b:1,a", "mongodb://u:p%40@A:27017,b:1/shop?appName=@x@", "mongodb://a,b:1/?"]
    assert {hosts_of(uri, "uri") for uri in uris} == {"a,b:1"}


@pytest.mark.parametrize(
    "given",
    [
        "debezium { field.exclude.list = shop.t.card }",
        "debezium { skipped { operations = d } }",
        "debezium.field.renames = a",
    ],
)
def test_a_debezium_option_that_would_change_the_data_is_refused(project, given):
    source = 'MongoDB-CDC { hosts = "db.invalid", collection = [shop.t], stop.mode = latest, %s }'
    assert not plan_job(project.job(source % "debezium { max.queue.size = 9 }", MIRROR)).warnings
    with pytest.raises(ConfigError, match="is not supported here"):
        plan_job(project.job(source % given, MIRROR))


@pytest.mark.parametrize(
    "time",
    [
        "new Date(86400000)",
        "ISODate('1970-01-02')",
        'ISODate("1970-01-02T01:00+01:00")',
        '{$date: "1970-01-02T00:00:00Z"}',
    ],
)
def test_a_query_may_be_spelled_as_in_the_shell(time):
    query = parse_query(f"{{a.b: {{$in: [{time}, 'it\\'s, ]',],}},}}", "match.query")
    assert query == {"a.b": {"$in": [dt.datetime(1970, 1, 2), "it's, ]"]}}
