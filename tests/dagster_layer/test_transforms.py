"""What Mask and Metadata do under Dagster."""

import time

import pytest

from seatunnel_dagster import build_definitions
from tests.core.transforms.test_mask import COPY, SALT, SHOP, hashed, mask
from tests.dagster_layer.reading import execute, graph, keys, metadata
from tests.support.project import fixed_rows, parquet_sink

BOTH = 'Jdbc { url = "jdbc:sqlite:shop.db", table_list = [{ table_path = staff }, { table_path = orders }] }'


def test_dagster_is_told_no_masked_value_and_no_salt(project, history, monkeypatch):
    monkeypatch.setenv("SEASONING", SALT)
    source = fixed_rows("email = string", '"ann@x.org"', options="plugin_output = raw")
    step = "Mask { plugin_input = raw, plugin_output = safe, hash = [email], salt = ${SEASONING} }"
    sinks = f"{parquet_sink('safe', 'plugin_input = safe')}, {parquet_sink('raw', 'plugin_input = raw')}"
    project.job(source, sinks, step, "dagster.preview_rows = 3")
    result = execute(project, instance=history)
    entries = metadata(result)
    assert hashed("ann@x.org")[:20] in entries["safe"]["preview"].value and "preview" not in entries["raw"]
    told = repr(history.all_logs(result.run_id))
    state = b"".join(path.read_bytes() for path in (project / ".seatunnel").rglob("*") if path.is_file())
    assert "ann@x.org" not in told and SALT not in told and SALT.encode() not in state
    job = build_definitions(project.folder).resolve_job_def("job")
    described = repr([job.get_job_snapshot(), job.asset_layer.asset_graph.assets_defs[0].metadata_by_key])
    assert SALT not in described


@pytest.mark.parametrize(("name", "loads"), [("password", True), ("pasword", False)])
def test_a_run_of_one_table_checks_the_names_against_all(project, name, loads):
    project.sql(SHOP)
    project.job(BOTH, COPY, mask(f"hash = [email], drop = [{name}]"))
    [orders] = (key for key in graph(project.folder) if "copy" in key and "orders" in key)
    result = execute(project, asset_selection=keys(orders))
    assert result.success == loads
    tables = project.sql("SELECT name FROM sqlite_master WHERE name IN ('staff', 'orders')", "copy.db")
    assert tables == ([("orders",)] if loads else [])


@pytest.mark.parametrize("fan_out", ["false", "true"])
def test_every_row_has_the_run_id_and_one_load_time(project, fan_out):
    source = "FakeSource { row.num = 2, schema.fields { n = int } }"
    step = 'Metadata { table_match_regex = ".*", metadata_fields { RunId = run, LoadTime = loaded } }'
    project.job(source, parquet_sink(), step, f"parallelism = 2, dagster.fan_out = {fan_out}")
    before = time.time()
    result = execute(project)
    rows = project.parquet(columns="run, epoch(loaded)")
    [(run, loaded)] = set(rows)
    assert len(rows) == 4 and run == result.run_id and before < loaded < time.time()
