"""The dbt recipe, with the real dbt and dagster-dbt, which have an environment of their own."""

import json
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

from seatunnel_core import SeaTunnelError
from seatunnel_dagster import build_definitions, link_dbt
from tests.servers.base import INSTALLED, need
from tests.support.project import ROOT, Project, parquet_sink

RECIPE = (ROOT / "docs/recipes/dbt.md").read_text()
SCRIPTS = INSTALLED / "dbt/bin"

SHOP = """CREATE TABLE customer (id INTEGER PRIMARY KEY, name TEXT);
    CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, amount REAL);
    INSERT INTO customer VALUES (1, 'Ann'), (2, 'Bo'); INSERT INTO orders VALUES (1, 1, 2.5), (2, 1, 4), (3, 2, 1)"""

# These are added after the recipe's run. They are parsed and loaded, but not built.
MORE_SOURCES = """
sources:
  - { name: x, schema: CRM, tables: [{ name: crm_a, columns: [{ name: n, data_tests: [not_null] }] }, { name: erp_b }, { name: by_hand }] }
  - { name: y, schema: named, tables: [{ name: people, identifier: '"Staff"' }] }
  - { name: other_file, database: elsewhere, schema: named, tables: [{ name: staff }] }
  - { name: server, database: wh, schema: eu, tables: [{ name: pg_orders }] }
"""
MORE_MODELS = {
    "of_crm": "select * from {{ source('x', 'crm_a') }}",
    "passing": "{{ config(materialized='ephemeral') }} select * from {{ source('x', 'erp_b') }}",
    "of_erp": "{{ config(alias='Renamed') }} select * from {{ ref('passing') }}",
    "of_nothing": "select * from {{ source('x', 'by_hand') }}, {{ source('other_file', 'staff') }}",
    "of_staff": "select * from {{ source('y', 'people') }}",
    "of_server": "select * from {{ source('server', 'pg_orders') }}",
}


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", RECIPE, re.DOTALL)


def shell(project, script):
    # dagster-dbt calls `dbt --version`, whose look for a newer release has no switch. It ends at this port.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        environment = {
            **{name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")},
            "https_proxy": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(project.folder),
            "DO_NOT_TRACK": "1",
            "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
        }
        done = subprocess.run(
            ["sh", "-ec", script], cwd=project.folder, env=environment, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def write_other_cases(project):
    def job(name, source, sink, **more):
        project.job(source, sink, name=f"more_jobs/{name}", **more)

    shop, warehouse = 'url = "jdbc:sqlite:../shop.db"', 'url = "jdbc:duckdb:../warehouse.duckdb"'
    for name in ("crm", "erp"):
        pattern = f'Jdbc {{ {shop}, table_path = "{name}_.*", use_regex = true }}'
        job(name, pattern, f"Jdbc {{ {warehouse}, schema = crm, table_mode = mirror }}")
    job("staff", f"Jdbc {{ {shop}, table_path = staff }}", f"Jdbc {{ {warehouse}, table = named.staff }}")
    job(  # loading definitions connects to nothing
        "server",
        'Jdbc { url = "jdbc:postgresql://db.invalid/app", table_path = ".*", use_regex = true }',
        'Jdbc { url = "jdbc:postgresql://db.invalid/wh", table = "${schema_name}.pg_${table_name}" }',
    )
    query = f'Jdbc {{ {warehouse}, query = "select * from marts.renamed, marts.unknown" }}'
    job("query", query, parquet_sink("queried"))
    job("namesake", f"Jdbc {{ {shop}, table_path = revenue }}", parquet_sink("namesake"))
    revenue = f"Jdbc {{ {warehouse}, table_path = marts.revenue }}"
    job("fanned", revenue, parquet_sink("fanned"), env="dagster.fan_out = true")

    project.write("pyproject.toml", '[tool.dg]\ndirectory_type = "project"\nproject.root_module = "mine"\n')
    project.write("mine/__init__.py", "")
    project.write("mine/defs/__init__.py", "")
    project.write("mine/definitions.py", blocks("python")[1])
    project.write(
        "mine/defs/jobs/defs.yaml",
        "type: seatunnel_dagster.SeaTunnelJobComponent\nattributes: { path: ../../../jobs }",
    )
    project.write(
        "mine/defs/dbt/defs.yaml",
        "type: dagster_dbt.DbtProjectComponent\nattributes: { project: ../../../analytics, select: revenue }",
    )


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    """The recipe's folder after its commands, and what they printed."""
    need((SCRIPTS / "dbt").exists(), "dbt", "make servers")
    project = Project(tmp_path_factory.mktemp("dbt"))
    project.sql(SHOP)
    settings, profile, sources = blocks("yaml")
    offline = "schema: marts, config_options: { autoinstall_known_extensions: false }"
    contents = {
        "jobs/shop.conf": blocks("hocon")[0],
        "jobs/export.conf": blocks("hocon")[1],
        "analytics/dbt_project.yml": settings,
        "analytics/profiles.yml": profile.replace("schema: marts", offline),
        "analytics/models/sources.yml": sources,
        "analytics/models/revenue.sql": blocks("sql")[0],
        "definitions.py": blocks("python")[0],
    }
    for name, text in contents.items():
        assert f"`{name}`" in RECIPE
        project.write(name, text)
    return project, shell(project, blocks("sh")[0])


@pytest.fixture(scope="module")
def graphs(recipe):
    """Each asset's parents, for the ways of loading in `dbt_graphs.py`."""
    project, _ = recipe
    write_other_cases(project)
    project.write("analytics/models/more.yml", MORE_SOURCES)
    for name, query in MORE_MODELS.items():
        project.write(f"analytics/models/{name}.sql", query)
    script = Path(__file__).with_name("dbt_graphs.py")
    until_the_launch = blocks("sh")[0].partition("dg launch")[0]
    printed = shell(project, f"{until_the_launch}python '{script}'")
    assert re.search("fanned.* fans out.*env.dagster.deps", printed)
    return json.loads((project / "graphs.json").read_text())


@pytest.mark.server
@pytest.mark.slow
class TestWithDbt:
    def test_one_run_loads_then_builds_the_model_then_exports_it(self, recipe):
        project, printed = recipe
        assert project.parquet("exports/revenue") == [("Ann", 6.5), ("Bo", 1)]
        order = re.findall(r"ASSET_MATERIALIZATION - Materialized value (.*)\.", printed)
        assert order == ["warehouse raw", "revenue", "exports revenue"]

    def test_components_meet_and_no_stand_in_is_left(self, graphs):
        assert graphs["components"] == {
            "shop": [],
            "warehouse/raw": ["shop"],
            "revenue": ["warehouse/raw"],
            "exports/revenue": ["revenue"],
        }

    def test_a_model_follows_the_discovered_tables_that_it_reads(self, graphs):
        assert graphs["discovered"]["revenue"] == ["warehouse/raw/customer", "warehouse/raw/orders"]

    @pytest.mark.parametrize(
        ("asset", "parents"),
        [
            ("of_crm", ["ours/warehouse/crm"]),  # its source has a test
            ("of_erp", ["ours/warehouse/crm_from_erp"]),
            ("of_staff", ["ours/warehouse/named/staff"]),
            ("of_server", ["ours/wh/public"]),
            ("of_nothing", ["other_file/staff", "x/by_hand"]),
            ("ours/queried", ["of_erp", "warehouse/marts/unknown"]),
            ("ours/namesake", ["shop/revenue"]),
            ("ours/fanned", ["warehouse/marts/revenue"]),
        ],
    )
    def test_tables_meet_by_their_place_in_the_database(self, graphs, asset, parents):
        assert graphs["translated"][asset] == parents

    def test_an_input_that_is_a_model_has_no_external_asset(self, graphs):
        assert "warehouse/marts/renamed" not in graphs["translated"]


def test_definitions_with_no_dbt_assets_are_refused(project):
    project.job("Numbers {}", "Console {}")
    with pytest.raises(SeaTunnelError, match="found no dbt assets"):
        link_dbt(build_definitions(project.folder))
