import json
import os

import pytest

from seatunnel_core import SeaTunnelError, run_job
from seatunnel_core.config.hocon.files import Files
from seatunnel_core.config.job import is_job_file, read_job
from seatunnel_core.plan.building.planner import plan_job
from seatunnel_core.plan.settings import Settings
from seatunnel_core.service import run_to_end
from tests.support.project import parquet_sink

CONNECTIONS = """\
shop { url = "jdbc:sqlite:shop.db" }
lake { file_format_type = parquet }
crm { url = "jdbc:postgresql://crm.invalid/crm", password = ${CRM_PASSWORD} }
environments {
  dev { lake { base_path = "lake/dev" } }
  prod { lake { base_path = ${LAKE_PATH} } }
}
"""
SHOP = "Jdbc = ${shop} { table_path = orders }"
NEW_ORDERS = "Jdbc = ${shop} { table_path = orders, cursor_column = id }"
LAKE = "LocalFile = ${lake} { path = orders }"


@pytest.fixture(autouse=True)
def team(project, monkeypatch):
    monkeypatch.setenv("SEATUNNEL_ENV", "dev")
    project.write("pyproject.toml", "")
    project.write("connections.conf", CONNECTIONS)
    project.sql("CREATE TABLE orders (id INTEGER PRIMARY KEY); INSERT INTO orders VALUES (1), (2)")


@pytest.mark.parametrize("name", ["job", "jobs/sales/job"])
def test_a_connection_means_the_same_in_any_folder_and_needs_no_secret_of_another(project, name):
    project.run(SHOP, LAKE, env="strict = true", name=name)
    assert project.parquet("lake/dev/orders") == [(1,), (2,)]


def test_a_json_job_names_its_connection(project):
    source = {"plugin_name": "Jdbc", "plugin_connection": "shop", "table_path": "orders"}
    sink = {"plugin_name": "LocalFile", "plugin_connection": "lake", "path": "orders"}
    job = {"source": [source], "sink": [sink]}
    run_job(project.write("jobs/job.json", json.dumps(job)))
    assert project.parquet("lake/dev") == [(1,), (2,)]


def test_the_paths_of_single_tables_are_inside_the_base_path(project, rows):
    project.run(SHOP, LAKE)
    source = "LocalFile = ${lake} { tables_configs = [{ path = orders, file_format_type = parquet }] }"
    assert rows(source) == [{"id": 1}, {"id": 2}]


def test_the_jobs_own_options_and_blocks_win(project):
    job = project.job("Jdbc = ${shop} { url = other }", "Console = ${lake} {}")
    job.write_text(job.read_text() + "lake { log.print.data = false }")
    source, sink = read_job(job, {}).plugins
    assert source.options["url"] == "other"
    assert (sink.options, sink.connection) == ({"log.print.data": False}, None)


def test_workers_need_neither_the_file_nor_the_variable(project, on_workers, monkeypatch):
    plan = project.plan(SHOP, LAKE, env=on_workers, name="jobs/job")
    (project / "connections.conf").unlink()
    monkeypatch.delenv("SEATUNNEL_ENV")
    run_to_end(plan, lambda progress: None, None)
    assert project.parquet("lake/dev/orders") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("environment", "edit", "sink", "expected"),
    [
        ("", ("", ""), LAKE, "connections.conf:4: SEATUNNEL_ENV is not set. Set it to one of: dev, prod."),
        ("prd", ("", ""), LAKE, "connections.conf:4: SEATUNNEL_ENV is 'prd', but there is no such environment. Did you mean 'prod'?"),
        ("prod", ("environments", "enviroments"), LAKE, "connections.conf:1: SEATUNNEL_ENV is 'prod', but this file has no `environments`"),
        ("prod", ("", ""), LAKE, "connections.conf:6: ${LAKE_PATH} has no value"),
        ("prod", ("prod { lake", "prod { laek"), LAKE, "connections.conf:6: the connection 'lake' has values for dev, but none for prod"),
        ("dev", ("= parquet", "= parquet, base_path = x"), LAKE, "connections.conf:5: base_path already has a value for every environment, at"),
        ("dev", ("= parquet", "= parket"), LAKE, "connections.conf:2: sink LocalFile: "),
        ("dev", ("= parquet", "= a@b"), LAKE, "connections.conf:2: a special character"),
        ("dev", ('"lake/dev"', '""'), LAKE, "connections.conf:5: base_path must be some text"),
        ("dev", ('lake { base_path = "lake/dev" }', "lake.base_path = a"), LAKE, "connections.conf:5: lake.base_path does not reach into lake"),
        ("prod", ("prod { lake", "prod { more = ${lake} {}, laek"), "LocalFile = ${more} { path = a }", "the connection 'lake' has values for dev, but none for prod"),
        ("dev", ("prod {", "Prod {"), LAKE, "connections.conf:6: 'Prod' cannot name an environment"),
        ("dev", ("prod {", "prod = ${dev} {"), LAKE, "connections.conf:6: prod must be a plain block"),
        ("dev", ("crm {", "inherits_state = live, crm {"), LAKE, "connections.conf:3: inherits_state must be the name"),
        ("dev", ("crm {", "port = 1, crm {"), "Console = ${port} {}", "job.conf:4: port in"),
        ("dev", ("", ""), "LocalFile = ${lakes} {}", "job.conf:4: there is no connection 'lakes' in"),
        ("dev", ("", ""), "LocalFile = ${lake} {}", "job.conf:4: sink LocalFile: the option 'path' is required"),
        ("dev", ("", ""), 'LocalFile = ${lake} { path = "../prod" }', "job.conf:4: the path must stay inside"),
    ],
)  # fmt: skip
def test_a_fault_has_its_file_and_line(project, monkeypatch, environment, edit, sink, expected):
    monkeypatch.setenv("SEATUNNEL_ENV", environment)
    project.write("connections.conf", CONNECTIONS.replace(*edit))
    assert expected in project.error(SHOP, sink)
    assert project.plan("FakeSource { schema { fields { n = int } } }", "Console {}").state_name == "job"


def test_an_overwrite_spares_the_jobs_folder(project):
    project.write("connections.conf", CONNECTIONS.replace("lake/dev", "."))
    sink = "LocalFile = ${lake} { path = jobs, data_save_mode = DROP_DATA }"
    assert "would delete the job file" in project.error(SHOP, sink, name="jobs/job")


def test_the_search_ends_at_the_project(project):
    project.write("other/pyproject.toml", "")
    assert "job.conf:2: there is no connection 'shop', since no" in project.error(
        SHOP, LAKE, name="other/job"
    )


def test_the_file_is_no_job_but_a_job_may_have_its_name(project):
    assert not is_job_file(project / "connections.conf")
    assert not is_job_file(project.write("faulty/connections.conf", "shop {"))
    assert is_job_file(project.write("broken/connections.conf", "source {}\nsink {"))
    with pytest.raises(SeaTunnelError, match="this file holds connections"):
        run_job(project / "connections.conf")
    namesake = project.job(SHOP, LAKE, name="jobs/connections")
    assert is_job_file(namesake)
    assert run_job(namesake).written == {"orders": 2}


def test_the_file_is_parsed_once_yet_every_edit_is_seen(project, monkeypatch):
    def url():
        return read_job(job, {}).plugins[0].options["url"]

    job = project.job(SHOP, LAKE)
    project.write("connections.conf", CONNECTIONS + 'include "local"')
    parsed, parse = [], Files.parse_text
    monkeypatch.setattr(Files, "parse_text", lambda *given: parsed.append(given[2].file) or parse(*given))
    assert url() == url() == "jdbc:sqlite:shop.db"
    assert parsed.count(str(project / "connections.conf")) == 1
    for name in "ab":
        project.write("local.conf", f"shop {{ url = {name} }}")
        assert url() == name
    project.write("connections.conf", CONNECTIONS.replace("shop.db", "shop.dc"))
    assert url() == "jdbc:sqlite:shop.dc"


def test_secrets_are_masked_and_kept_from_the_launchpad_and_from_advice(project, monkeypatch):
    monkeypatch.setenv("CRM_PASSWORD", "open-sesame")
    assert project.plan("Jdbc = ${crm} { table_path = t }", LAKE).secrets.mask("open-sesame") == "******"
    project.write(
        "connections.conf", CONNECTIONS.replace("${CRM_PASSWORD}", '"${word}", user = "${who:ann}"')
    )
    job = project.job("Jdbc = ${crm} { table_path = t }", LAKE)
    described = plan_job(job, settings=Settings(only_described=True))
    assert (described.variables, described.secret_variables()) == ({"word": None, "who": "ann"}, {"word"})
    advice = plan_job(job, {"word": "open-sesame", "who": "bob"}).command_arguments
    assert advice.endswith("-i SEATUNNEL_ENV=dev -i word=... -i who=bob")


def test_a_variable_chooses_the_environment_whatever_the_shell_has(project):
    project.job(SHOP, LAKE)
    printed = project.cli("check", "-c", "job.conf", "-i", "SEATUNNEL_ENV=prod,LAKE_PATH=live").stdout
    assert "environment: prod" in printed and "live/orders" in printed


def test_shading_leaves_connections_alone(project, monkeypatch):
    project.job("Jdbc = ${crm} { table_path = t, username = ann }", LAKE, env="shade.identifier = base64")
    shaded = project.write("shaded.json", project.cli("shade", "-c", "job.conf").stdout)
    monkeypatch.setenv("CRM_PASSWORD", "not base64!")
    options = read_job(shaded, {}).plugins[0].options
    assert (options["username"], options["password"]) == ("ann", "not base64!")


def test_environments_that_share_a_store_have_positions_of_their_own(project, monkeypatch):
    monkeypatch.setenv("LAKE_PATH", "live")
    for environment, folder in [("dev", "lake/dev"), ("prod", "live")] * 2:
        monkeypatch.setenv("SEATUNNEL_ENV", environment)
        project.run(NEW_ORDERS, LAKE)
        assert project.parquet(folder) == [(1,), (2,)]


def test_one_environment_inherits_the_state_of_a_job_that_had_no_connections(project):
    inline = 'Jdbc { url = "jdbc:sqlite:../shop.db", table_path = orders, cursor_column = id }'
    project.run(inline, parquet_sink("../lake/dev/orders"), name="jobs/job")
    assert "write `inherits_state = dev`" in project.error(NEW_ORDERS, LAKE, name="jobs/job")
    project.write("connections.conf", CONNECTIONS + "inherits_state = dev, lake { asset_key_prefix = lake }")
    project.sql("INSERT INTO orders VALUES (3)")
    project.run(NEW_ORDERS, LAKE, name="jobs/job")
    assert project.parquet("lake/dev/orders") == [(1,), (2,), (3,)]


def test_python_takes_what_it_lacks_from_the_env_file_and_changes_no_variable(project):
    project.write(".env", "SEATUNNEL_ENV=prod\nSEATUNNEL_STATE_DIR=state\nTABLE=orders")
    project.run("Jdbc = ${shop} { table_path = ${TABLE} }", LAKE, name="jobs/job")
    assert project.parquet("lake/dev/orders") == [(1,), (2,)]
    assert (project / "state/state.db").exists()
    assert "TABLE" not in os.environ


def test_the_env_file_follows_the_variables_that_it_refers_to(project, monkeypatch):
    project.write(".env", "TABLE=${PREFIX}orders")
    job = project.job("Jdbc = ${shop} { table_path = ${TABLE} }", LAKE)
    for prefix in ("old_", "new_"):
        monkeypatch.setenv("PREFIX", prefix)
        assert read_job(job, {}).plugins[0].options["table_path"] == f"{prefix}orders"
