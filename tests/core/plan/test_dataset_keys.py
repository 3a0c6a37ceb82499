from importlib.util import find_spec

import pytest

from seatunnel_core.plan.plan import dataset_names, datasets_of
from tests.servers.base import need
from tests.support.project import fixed_rows, sqlite_sink

ROWS = fixed_rows("id = int", "1", options="plugin_output = orders")
TABLE = "table = orders, generate_sink_sql = true"
FILES = "file_format_type = parquet, "
DRIVERS = {"S3File": "boto3", "DeltaLake": "deltalake", "Kafka": "confluent_kafka"}


def sink_of(project, plugin, connection, own):
    project.write("connections.conf", f"target {{ {connection} }}")
    return project.plan(ROWS, f"{plugin} = ${{target}} {{ {own} }}", name="jobs/job").sinks[0]


@pytest.mark.parametrize(
    ("plugin", "connection", "own", "key"),
    [
        ("Jdbc", 'url = "jdbc:sqlite:data/dev/shop.db"', TABLE, "orders"),
        ("Jdbc", 'url = "jdbc:duckdb:/srv/shop.duckdb"', TABLE, "orders"),
        ("Jdbc", 'url = "jdbc:duckdb:shop.duckdb"', TABLE + ", schema = shop", "shop/orders"),
        ("Jdbc", 'url = "jdbc:postgresql://db.invalid/shop_dev"', TABLE, "orders"),
        ("Jdbc", 'url = "jdbc:postgresql://db.invalid/shop"', TABLE + ", schema = shop", "shop/orders"),
        ("Jdbc", 'url = "jdbc:mysql://db.invalid/shop"', TABLE, "orders"),
        ("LocalFile", FILES + 'base_path = "../lake/dev"', 'path = "sales/${table_name}"', "sales/orders"),
        ("LocalFile", FILES + 'base_path = "/sales"', 'path = "/sales/orders/"', "sales/orders"),
        ("LocalFile", FILES + 'base_path = "dev"', 'path = "${schema_name}/${table_name}"', "orders"),
        ("LocalFile", FILES + 'path = "dev/${table_name}"', "", "orders"),
        ("LocalFile", FILES + 'path = "dev/orders"', "", ""),
        ("S3File", FILES + 'bucket = "s3a://dev", base_path = "/lake"', 'path = "sales/orders"', "sales/orders"),
        ("S3File", FILES + 'bucket = "s3a://dev"', 'path = "/sales/orders"', "sales/orders"),
        ("DeltaLake", 'base_path = "s3://dev/lake"', 'path = "sales/orders"', "sales/orders"),
        ("Kafka", 'bootstrap.servers = "broker.invalid:9092"', "topic = orders", "orders"),
    ],
)  # fmt: skip
def test_a_prefix_replaces_the_root_of_a_key_and_nothing_else(project, plugin, connection, own, key):
    if plugin in DRIVERS:
        need(find_spec(DRIVERS[plugin]), DRIVERS[plugin], "make setup")
    [plain] = datasets_of(sink_of(project, plugin, connection, own))
    sink = sink_of(project, plugin, f'{connection}, asset_key_prefix = "a/b"', own)
    [prefixed] = datasets_of(sink)
    assert ("/".join(prefixed.key), prefixed.relative) == (f"a/b/{key}".rstrip("/"), False)
    assert (prefixed.uri, prefixed.table_name) == (plain.uri, plain.table_name)
    assert dataset_names([prefixed]) == dataset_names([plain])
    # The runtime compares these to tell whether a table has a target of its own, which it may replace.
    assert {prefixed} & set(sink.plugin.get_datasets(sink.input_tables[0]))


def test_without_a_prefix_the_key_is_that_of_a_job_which_spells_the_path(project):
    [spelled] = datasets_of(
        project.plan(ROWS, sqlite_sink(TABLE, "../data/shop.db"), name="jobs/job").sinks[0]
    )
    [connected] = datasets_of(sink_of(project, "Jdbc", 'url = "jdbc:sqlite:data/shop.db"', TABLE))
    assert (connected.uri, connected.key, connected.relative) == (spelled.uri, spelled.key, True)
