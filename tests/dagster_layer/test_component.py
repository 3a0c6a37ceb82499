import json
import os
import subprocess

import dagster as dg
import pytest

from seatunnel_dagster import SeaTunnelJobComponent
from tests.dagster_layer.reading import counts
from tests.support.project import BIN, parquet_sink

PYPROJECT = """
[project]
name = "mine"
version = "0"
[tool.dg]
directory_type = "project"
[tool.dg.project]
root_module = "mine"
[tool.dg.cli]
suppress_warnings = ["project_and_activated_venv_mismatch"]
"""
DEFINITIONS = """
from pathlib import Path
import dagster as dg
defs = dg.load_from_defs_folder(path_within_project=Path(__file__).parent)
"""


@pytest.fixture
def dg_command(project):
    project.write("pyproject.toml", PYPROJECT)
    project.write("mine/definitions.py", DEFINITIONS)
    for name in ("mine/__init__.py", "mine/defs/__init__.py"):
        project.write(name, "")

    def run(*arguments):
        environment = {
            **os.environ,
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(project.folder),
        }
        done = subprocess.run(
            [BIN / "dg", *arguments], cwd=project.folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return run


@pytest.mark.packaging
def test_a_scaffolded_component_runs_and_discovered_tables_load_with_no_database(project, dg_command):
    def assets():
        done = dg_command("list", "defs", "--json")
        return {
            asset["asset_key"]: asset["dependency_keys"]
            for asset in json.loads(done.stdout[done.stdout.index("{") :])["assets"]
        }, done.stderr

    dg_command("scaffold", "defs", "seatunnel_dagster.SeaTunnelJobComponent", "people")
    project.sql(
        "CREATE TABLE a (n INTEGER); CREATE TABLE b (n INTEGER); INSERT INTO a VALUES (1); INSERT INTO b VALUES (2)"
    )
    project.write(
        "mine/defs/shop/defs.yaml",
        "type: seatunnel_dagster.SeaTunnelJobComponent\nattributes:\n  path: job.conf\n",
    )
    source = 'Jdbc { url = "jdbc:sqlite:../../../shop.db", table_path = ".*", use_regex = true }'
    project.job(source, parquet_sink("../../../lake/${table_name}"), name="mine/defs/shop/job")
    (project / "shop.db").rename(project / "away.db")
    found, warnings = assets()
    assert found["lake/all_tables"] == ["shop"] and "not discovered" in warnings

    (project / "away.db").rename(project / "shop.db")
    dg_command("utils", "refresh-defs-state")
    (project / "shop.db").rename(project / "away.db")
    assert assets()[0] == {
        "data/people": [],
        "lake/a": ["shop/a"],
        "lake/b": ["shop/b"],
        "shop/a": [],
        "shop/b": [],
    }
    (project / "away.db").rename(project / "shop.db")
    dg_command("launch", "--assets", "lake/b,data/people")
    assert (project.parquet("lake"), len(project.parquet("data/people"))) == ([(2,)], 100)


def discovered_assets(project):
    component = SeaTunnelJobComponent(path=str(project / "job.conf"), strict=True)
    component.write_state_to_path(project / "found")
    return component.build_defs_from_state(None, project / "found").assets


EVERY_TABLE = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = ".*", use_regex = true, cursor_column = n, plugin_output = shop }'


@pytest.mark.parametrize("known", ["a", "a b"])
def test_a_table_that_is_newer_than_the_discovery_reaches_every_sink(project, monkeypatch, known):
    def create(table):
        project.sql(f"CREATE TABLE {table} (n INTEGER); INSERT INTO {table} VALUES (1)")

    monkeypatch.chdir(project.folder)
    for table in [*known.split(), "x"]:
        create(table)
    filters = ", ".join(
        f'TableFilter {{ plugin_input = shop, plugin_output = {name}, table_pattern = "{pattern}" }}'
        for name, pattern in (("one", "[acx]"), ("two", "[bc]"))
    )
    sinks = ", ".join(
        parquet_sink(f"{name}/${{table_name}}", f"plugin_input = {name}") for name in ("one", "two")
    )
    project.job(EVERY_TABLE, sinks, filters)
    assets = discovered_assets(project)
    create("c")
    dg.materialize(assets, selection=[dg.AssetKey(["one", "a"])])
    dg.materialize(assets)
    assert project.parquet("one/c") == project.parquet("two/c") == project.parquet("one/x") == [(1,)]


def test_a_table_that_is_gone_since_the_discovery_is_warned_of(project, monkeypatch, caplog):
    monkeypatch.chdir(project.folder)
    project.sql("CREATE TABLE a (n INTEGER); CREATE TABLE b (n INTEGER); INSERT INTO a VALUES (1)")
    project.job(EVERY_TABLE, parquet_sink("lake/${table_name}"))
    assets = discovered_assets(project)
    project.sql("DROP TABLE b")
    assert counts(dg.materialize(assets)) == {"lake/a": 1}
    assert [m for m in caplog.messages if "is gone" in m] == [
        "the table of lake/b is gone, so it was not loaded. Refresh the definitions"
    ]
