"""The pytest plugin that offers the servers as fixtures, and deals the tests out so that each starts once.

Each worker has its own fixtures, so the tests of a server form a group, which goes to one worker.
"""

import os

import pytest

from tests.servers.files.ftp import ftp
from tests.servers.files.hdfs import hdfs
from tests.servers.files.minio import minio
from tests.servers.files.openssh import openssh
from tests.servers.kafka import kafka
from tests.servers.lakes.glue import glue
from tests.servers.lakes.hive import hive_metastore
from tests.servers.lakes.seaweedfs import rest_catalog
from tests.servers.lakes.spark import lake_spark
from tests.servers.mongodb import mongodb, mongodb_alone
from tests.servers.mysql import mariadb, mysql, mysql80
from tests.servers.pgbouncer import pgbouncer
from tests.servers.postgres import postgres, postgres18
from tests.servers.redis import redis_cluster, redis_server

__all__ = [
    "ftp",
    "glue",
    "hdfs",
    "hive_metastore",
    "kafka",
    "lake_spark",
    "mariadb",
    "minio",
    "mongodb",
    "mongodb_alone",
    "mysql",
    "mysql80",
    "openssh",
    "pgbouncer",
    "postgres",
    "postgres18",
    "redis_cluster",
    "redis_server",
    "rest_catalog",
]

# A test that needs several goes with the first, which takes longest to start. The others start again there.
SERVERS = (
    "lake_spark",
    "kafka",
    "hdfs",
    "hive_metastore",
    "rest_catalog",
    "mysql",
    "mysql80",
    "mariadb",
    "pgbouncer",
    "postgres",
    "postgres18",
    "mongodb",
    "glue",
    "minio",
    "openssh",
    "ftp",
)

# The conformance tests that `make test` runs on each server. `make test-all` runs the others too.
ON_EVERY_SERVER = (
    "test_every_type_is_written_and_read_back",
    "test_parallel_subtasks_move_each_row_once",
    "test_a_repeated_commit_adds_nothing",
    "test_changes_are_applied_by_key",
    "test_an_overwrite_happens_once_and_only_at_the_commit",
    "test_a_killed_stream_resumes_with_no_gap_and_no_repeat",
)


def servers_of(item):
    """Those that a test names as a fixture, as a parameter, or in its `server` mark."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    words = {value.partition("_")[0] for value in parameters if isinstance(value, str)}
    marked = {name for mark in item.iter_markers("server") for name in mark.args}
    return [name for name in SERVERS if name in {*item.fixturenames, *words, *marked}]


def group_of(item):
    """None for a test that any worker may run."""
    if chosen := item.get_closest_marker("xdist_group"):
        return chosen.args[0]
    if not item.get_closest_marker("server"):
        return "releases" if "release" in item.fixturenames else None  # one takes seconds to unpack
    return next(iter(servers_of(item)), item.path.stem)  # or else its module starts a server of its own


def repeats_mariadb(item):
    """Whether this is the MySQL case of a test that runs on every database, and would go just as on MariaDB."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    on_mysql = any(parameters.get(fixture) == "mysql" for fixture in ("db", "served", "my", "mirror"))
    return on_mysql and not item.get_closest_marker("differs_on_mysql")


def repeats_the_suite(item):
    """Whether it is a conformance test on a server that `make test` leaves to files, SQLite and the lakes."""
    is_of_the_suite = item.function.__module__.startswith("seatunnel_core.testing.")
    return is_of_the_suite and item.get_closest_marker("server") and item.originalname not in ON_EVERY_SERVER


@pytest.hookimpl(tryfirst=True)  # before `-m` and xdist read the marks
def pytest_collection_modifyitems(config, items):
    is_in_a_hurry = "not exhaustive" in config.getoption("markexpr") and os.environ.get("CI") != "true"
    for item in items:
        if is_in_a_hurry and item.get_closest_marker("slow"):
            item.add_marker(
                pytest.mark.skip(reason="it is slow: run `CI=true make test`, or `make test-all`")
            )
        if repeats_mariadb(item) or repeats_the_suite(item):
            item.add_marker(pytest.mark.exhaustive)
        if (group := group_of(item)) and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(group))
    # The groups and the tests that ask for more time go first, so that the workers finish together.
    items.sort(key=lambda item: (not item.get_closest_marker("timeout"), not group_of(item)))
