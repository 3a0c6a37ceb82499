import datetime as dt
from decimal import Decimal

import dagster as dg
import pyarrow as pa
import pytest

from seatunnel_core import SeaTunnelError
from seatunnel_dagster import SeaTunnelResource, build_definitions, seatunnel_assets, seatunnel_op
from tests.dagster_layer.reading import counts, metadata
from tests.support.project import fixed_rows, numbered, parquet_sink, sqlite_sink


def test_assets_with_a_body_and_config_of_the_users(project, monkeypatch):
    class Size(dg.Config):
        rows: int

    @seatunnel_assets(project.job('Numbers { rows = "${rows:1}", splits = "${splits:1}" }', parquet_sink()))
    def landed(context: dg.AssetExecutionContext, config: Size, seatunnel: SeaTunnelResource):
        yield from seatunnel.run(context, variables={"rows": config.rows})

    monkeypatch.setenv("SPLITS", "2")
    renamed = landed.with_attributes(asset_key_replacements={dg.AssetKey("out"): dg.AssetKey("mine")})
    resources = {"seatunnel": SeaTunnelResource(variables={"splits": dg.EnvVar("SPLITS")})}
    for assets, key in ((landed, "out"), (renamed, "mine")):
        result = dg.materialize(
            [assets], resources=resources, run_config=dg.RunConfig({"landed": Size(rows=3)})
        )
        assert counts(result) == {key: 6}


def test_a_job_as_a_mapping(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    job = {
        "source": {"Numbers": {"rows": 2, "incremental": True}},
        "sink": {"LocalFile": {"path": "out", "file_format_type": "parquet"}},
    }

    @seatunnel_assets(job)
    def landed(context: dg.AssetExecutionContext, seatunnel: SeaTunnelResource):
        yield from seatunnel.run(context)

    assert [counts(dg.materialize([landed], resources={"seatunnel": SeaTunnelResource()})) for _ in "12"] == [
        {"out": 2},
        {"out": 0},
    ]
    with pytest.raises(SeaTunnelError, match="needs a name"):
        seatunnel_op(job)


def test_an_op_in_the_users_job_loads_each_time_that_it_is_used(project):
    load = seatunnel_op(project.job('Numbers { rows = "${rows:2}" }', parquet_sink(), name="load"))

    @dg.job
    def twice():
        load.alias("again")(after=load())

    result = twice.execute_in_process({"ops": {"again": {"config": {"variables": {"rows": 1}}}}})
    assert (result.output_for_node("load"), result.output_for_node("again")) == ({"out": 2}, {"out": 1})
    assert (project.parquet(), list(metadata(result))) == ([(0,), *numbered(2)], ["out"])


@pytest.mark.parametrize(
    "sink",
    [
        *(
            f"LocalFile {{ path = out, file_format_type = {kind} }}"
            for kind in ("csv", "json", "text", "excel", "orc")
        ),
        'LocalFile { path = out, file_format_type = csv, enable_header_write = true, field_delimiter = ";", compress_codec = gzip }',
        parquet_sink(options="partition_by = [day]"),
        sqlite_sink(),
    ],
)
def test_a_downstream_asset_gets_the_sinks_data_as_arrow(project, sink):
    project.job(
        fixed_rows(
            'day = date, id = int, code = string, price = "decimal(5, 2)"', '"2026-01-02", 1, "007", "1.50"'
        ),
        sink,
    )

    @dg.asset(ins={"data": dg.AssetIn(["shop", "t"] if "Jdbc" in sink else "out")})
    def downstream(data: pa.Table):
        return data

    data = dg.materialize([*build_definitions(project.folder).assets, downstream]).output_for_node(
        "downstream"
    )
    assert data.to_pylist() == [
        {"day": dt.date(2026, 1, 2), "id": 1, "code": "007", "price": Decimal("1.50")}
    ]
    assert data.schema.types == [pa.date32(), pa.int32(), pa.string(), pa.decimal128(5, 2)]


@pytest.mark.parametrize("is_named", [True, False])
def test_two_uses_of_one_job_file_in_one_run_both_load(project, is_named):
    job = project.job("Numbers { rows = 2 }", parquet_sink("${region:nowhere}"))

    def assets_of(region):
        def landed(context: dg.AssetExecutionContext, seatunnel: SeaTunnelResource):
            yield from seatunnel.run(context)

        landed.__name__ = "landed" if is_named else region
        return seatunnel_assets(job, name=region if is_named else None, variables={"region": region})(landed)

    dg.materialize([assets_of("eu"), assets_of("us")], resources={"seatunnel": SeaTunnelResource()})
    assert project.parquet("eu") == project.parquet("us") == numbered(2)
