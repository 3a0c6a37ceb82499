"""Jobs with table patterns that write into one schema or folder."""

from functools import partial

import dagster as dg
import pytest

from seatunnel_core import SeaTunnelError
from seatunnel_dagster import SeaTunnelJobComponent, SeaTunnelTranslator, build_definitions
from tests.dagster_layer.reading import execute, files, graph, metadata
from tests.support.project import parquet_sink, sqlite_sink

SHOP = "jdbc:sqlite:shop.db"
SERVER = "jdbc:postgresql://db.invalid"  # loading definitions connects to nothing
MIRROR = sqlite_sink("table_mode = mirror", "copy.db")
TABLES = """CREATE TABLE crm_a (n INTEGER PRIMARY KEY); CREATE TABLE erp_b (n INTEGER PRIMARY KEY);
    INSERT INTO crm_a VALUES (1); INSERT INTO erp_b VALUES (2)"""


def matching(pattern, options="", url=SHOP):
    return f'Jdbc {{ url = "{url}", table_path = """{pattern}""", use_regex = true, {options} }}'


def table(name, url="jdbc:sqlite:copy.db"):
    return f'Jdbc {{ url = "{url}", table_path = "{name}" }}'


def parents_of_a_reader(project, source):
    project.job(source, parquet_sink("report"), name="reader")
    return graph(project.folder, strict=True)["report"]


@pytest.mark.parametrize(
    ("sink", "key"), [(MIRROR, "copy"), (parquet_sink("lake/${table_name}"), "lake/all_tables")]
)
def test_each_job_has_its_asset_and_its_schedule_and_the_first_keeps_its_key(project, sink, key):
    hourly = 'dagster.schedule = "0 * * * *"'
    project.job(matching("crm_.*"), sink, env=hourly, name="crm")
    assert graph(project.folder) == {"shop": [], key: ["shop"]}
    project.job(matching("erp_.*"), sink, env=hourly, name="erp")
    assert graph(project.folder) == {"shop": [], key: ["shop"], f"{key}_from_erp": ["shop"]}
    schedules = build_definitions(project.folder).schedules
    assert [(s.name, s.default_status.value) for s in schedules] == [
        ("crm_schedule", "RUNNING"),
        ("erp_schedule", "RUNNING"),
    ]


@pytest.mark.slow
def test_both_jobs_load_their_own_tables(project):
    project.sql(TABLES)
    for name in ("crm", "erp"):
        project.job(matching(f"{name}_.*"), MIRROR, name=name)
    assert [list(metadata(execute(project, name))) for name in ("crm", "erp", "crm")] == [
        ["copy"],
        ["copy_from_erp"],
        ["copy"],
    ]
    assert project.sql("SELECT * FROM crm_a, erp_b", "copy.db") == [(1, 2)]


BOTH = ["copy", "copy_from_b"]
RENAME = 'TableRename { replacements_with_regex = [{ replace_from = "^x_", replace_to = "" }] }'


@pytest.mark.parametrize(
    ("second", "transform", "read", "parents"),
    [
        (matching("erp_.*"), "", "crm_a", ["copy"]),
        (matching("erp_.*"), "", "erp_b", ["copy_from_b"]),
        (matching("erp_.*"), "", "neither", BOTH),
        (matching(r"main\.ERP_.*"), "", "erp_b", ["copy_from_b"]),
        (matching(".*_a"), "", "crm_a", BOTH),
        (matching(".*", 'exclude_tables = ["crm_.*"]'), "", "crm_a", ["copy"]),
        (matching(".*"), 'TableFilter { table_pattern = "erp_.*" }', "crm_a", ["copy"]),
        (matching("x_.*"), RENAME, "crm_a", BOTH),
        (matching("crm_.*", url="jdbc:sqlite:other.db"), "", "crm_a", BOTH),
        (matching(".*", url="jdbc:sqlite:other.db"), "TableRename { prefix = o_ }", "crm_a", ["copy"]),
    ],
)
def test_a_reader_follows_the_jobs_that_may_write_its_table(project, second, transform, read, parents):
    project.job(matching("crm_.*"), MIRROR, name="a")
    project.job(second, MIRROR, transform, name="b")
    assert parents_of_a_reader(project, table(read)) == parents


def test_a_reader_of_files_follows_its_tables_job_and_one_of_the_whole_folder_follows_both(project):
    for name in ("crm", "erp"):
        project.job(matching(f"{name}_.*"), parquet_sink("lake/${table_name}"), name=name)
    assert parents_of_a_reader(project, files("lake/erp_b/day=1")) == ["lake/all_tables_from_erp"]
    assert parents_of_a_reader(project, files("lake")) == ["lake/all_tables", "lake/all_tables_from_erp"]


def test_two_patterns_of_one_job_are_one_asset(project):
    entries = '[{ table_path = "a_.*" }, { table_path = "b_.*" }]'
    lake = parquet_sink("lake/${table_name}")
    project.job(matching("crm_.*"), lake, name="crm")
    project.job(f'Jdbc {{ url = "{SHOP}", use_regex = true, table_list = {entries} }}', lake, name="two")
    assert parents_of_a_reader(project, files("lake/b_1")) == ["lake/all_tables_from_two"]


def test_schemas_prefixes_change_capture_and_named_tables_on_a_server(project):
    pytest.importorskip("psycopg")
    shop, warehouse = f"{SERVER}/shop", f"{SERVER}/wh"
    sink = f'Jdbc {{ url = "{warehouse}", schema = raw, table_mode = mirror, MORE }}'
    capture = rf'Postgres-CDC {{ url = "{shop}", username = u, table-pattern = """shop\.public\.log_.*""" }}'
    project.job(matching(r"public\.crm_.*", url=shop), sink.replace("MORE", ""), name="a")
    project.job(matching(r"(eu|us)\.erp_.*", url=shop), sink.replace("MORE", ""), name="b")
    project.job(matching(r"public\.crm_.*", url=shop), sink.replace("MORE", "tablePrefix = old_"), name="c")
    project.job(capture, sink.replace("MORE", ""), env="job.mode = STREAMING", name="d")
    project.job(table("public.staff", shop), sink.replace("MORE", ""), name="e")
    expected = {
        "crm_a": "wh/raw",
        "erp_b": "wh/raw_from_b",
        "old_crm_a": "wh/raw_from_c",
        "log_1": "wh/raw_from_d",
        "staff": "wh/raw/staff",
    }
    for name, key in expected.items():
        assert parents_of_a_reader(project, table(f"raw.{name}", warehouse)) == [key]
    assert parents_of_a_reader(project, matching(r"raw\..*", url=warehouse)) == sorted(expected.values())


@pytest.mark.parametrize(
    ("second", "sink", "message"),
    [
        ("crm_.*", MIRROR, "some of the same tables"),
        (".*", MIRROR, "some of the same tables"),
        ("erp_.*", sqlite_sink("table = one", "copy.db"), "an asset has one job"),
        ("erp_.*", parquet_sink("lake"), "an asset has one job"),
    ],
)
def test_jobs_that_are_sure_to_write_one_table_are_refused(project, second, sink, message):
    project.job(matching("crm_.*"), sink, name="a")
    project.job(matching(second), sink, name="b")
    with pytest.raises(SeaTunnelError, match=rf"b\.conf:4: .*a\.conf writes .* too.*{message}"):
        build_definitions(project.folder, strict=True)


def test_a_translator_can_tie_each_key_to_its_job(project):
    class ByJob(SeaTunnelTranslator):
        def get_asset_spec(self, dataset):
            spec = super().get_asset_spec(dataset)
            is_mirror = dataset.job_name in ("crm", "erp")
            return spec.replace_attributes(key=dg.AssetKey(["raw", dataset.job_name])) if is_mirror else spec

    for name in ("crm", "erp"):
        project.job(matching(f"{name}_.*"), MIRROR, name=name)
    project.job(table("erp_b"), parquet_sink("report"), name="reader")
    assert graph(project.folder, translator=ByJob())["report"] == ["raw/erp"]


def test_discovered_tables_have_their_own_keys_and_one_that_two_jobs_write_is_refused(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.sql(TABLES)
    project.job(matching("crm_.*"), MIRROR, name="crm")
    project.job(matching("erp_.*"), MIRROR, name="erp")
    component = SeaTunnelJobComponent(path=".", strict=True)
    load = partial(component.build_defs_from_state, None, project / "state")
    component.write_state_to_path(project / "state")
    keys = {key.to_user_string() for assets in load().assets for key in assets.keys}
    assert keys == {"copy/crm_a", "copy/erp_b"}

    project.job(matching(".*_a"), MIRROR, name="late")
    load()  # until the next refresh, nothing tells that it overlaps
    component.write_state_to_path(project / "state")
    with pytest.raises(SeaTunnelError, match=r"late\.conf:4: .*crm\.conf writes .*/crm_a too"):
        load()


def test_a_table_that_the_other_job_has_loaded_is_refused_before_a_row_moves(project):
    project.sql(TABLES)
    project.sql("CREATE TABLE crm_a (n INTEGER PRIMARY KEY); INSERT INTO crm_a VALUES (9)", "other.db")
    project.job(matching(".*"), MIRROR, name="one")
    project.job(matching(".*", url="jdbc:sqlite:other.db"), MIRROR, name="two")
    assert not execute(project, "two").success  # even before the first has run, since it may be running
    assert execute(project, "one").success
    failure = execute(project, "two").failure_data_for_node("two__sync").user_failure_data.description
    assert "one.conf loads" in failure and "crm_a too" in failure
    assert project.sql("SELECT * FROM crm_a", "copy.db") == [(1,)] and execute(project, "one").success


def test_a_table_stays_with_the_later_job_if_that_has_loaded_it(project):
    project.sql(TABLES)
    project.sql("CREATE TABLE other (n INTEGER PRIMARY KEY)", "other.db")
    project.job(matching(".*", url="jdbc:sqlite:other.db"), MIRROR, name="one")
    project.job(matching(".*"), MIRROR, name="two")
    assert execute(project, "two").success
    project.sql("CREATE TABLE crm_a (n INTEGER PRIMARY KEY)", "other.db")
    assert [execute(project, name).success for name in ("one", "two")] == [False, True]


def test_the_second_job_keeps_its_key_while_the_first_is_broken(project):
    for name in ("crm", "erp"):
        project.job(matching(f"{name}_.*"), MIRROR, name=name)
    before = graph(project.folder)
    project.write("crm.conf", "source {")
    assert graph(project.folder) == {**before, "broken_jobs/crm_conf": []}
