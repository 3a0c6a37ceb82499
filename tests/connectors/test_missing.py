"""A job that names a system with no plugin is told so, with the nearest route. That needs no driver."""

import pytest

from seatunnel_connectors import missing
from seatunnel_core.api import ConfigError
from seatunnel_core.plan.building.registry import installed, load_plugin
from tests.support.project import fixed_rows


def error_for(role, name):
    with pytest.raises(ConfigError) as raised:
        load_plugin(role, name)
    return str(raised.value)


@pytest.mark.parametrize(
    ("role", "name", "route"),
    [
        ("sink", "Snowflake", "Dlt { destination = snowflake,"),
        ("source", "Snowflake", "Use Jdbc"),
        ("source", "doris", "jdbc:mysql://"),
        ("sink", "StarRocks", "Iceberg"),
        ("sink", "Paimon", "Iceberg, DeltaLake and Hive"),
        ("source", "Hudi", "Parquet files"),
        ("source", "Oracle-CDC", "cursor_column"),
        ("source", "BosFile", "S3File"),
        ("transform", "LLM", "Python"),
    ],
)
def test_a_missing_plugin_has_a_route_and_no_guess(role, name, route):
    error = error_for(role, name)
    assert f"there is no {role} named {name!r}" in error and route in error and "Did you mean" not in error


def test_no_route_is_for_a_plugin_that_is_here():
    for roles, names, _ in missing._ROUTES:
        assert not any(set(names.lower().split()) & installed(role).keys() for role in roles.split())


@pytest.mark.parametrize("name", ["Informix-CDC", "MSSQL-CDC", "NfsFile", "ZeroMQ", "Redash", "Hydra"])
def test_another_system_is_not_taken_for_a_slip(name):
    assert "Did you mean" not in error_for("source", name)


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        ("Postgre-CDC", "Postgres-CDC"),
        ("LocalFiel", "LocalFile"),
        ("Kafak", "Kafka"),
        ("MySQLCDC", "MySQL-CDC"),
        ("Mongo", "MongoDB"),
        ("Jbdc", "Jdbc"),
        ("S3", "S3File"),
    ],
)
def test_a_slip_still_gets_its_guess(slip, meant):
    assert f"Did you mean {meant!r}?" in error_for("source", slip)


def test_the_route_is_shown_with_its_line_and_by_the_plugins_command(project):
    assert "job.conf:4: there is no sink named 'Doris'" in project.error(
        fixed_rows("id = int", "1"), "Doris {}"
    )
    done = project.cli("plugins", "Doris")
    assert done.returncode == 1 and "routine load" in done.stderr and "jdbc:mysql://" in done.stderr
