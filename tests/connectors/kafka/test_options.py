"""What is known without a broker."""

import json
import socket

import pytest

from seatunnel_core import SeaTunnelError, run_job
from seatunnel_core.api import TableId
from seatunnel_core.plan.plan import datasets_of
from seatunnel_core.plan.selection import select
from tests.connectors.kafka.jobs import sink, source

AT = "127.0.0.1:1"


def test_check_opens_no_connection(project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        servers = f"127.0.0.1:{listener.getsockname()[1]}"
        project.job(source(servers, "a"), f"{sink(servers, 'b')}, {sink(servers, 'c', '')}")
        done = project.cli("check", "-c", "job.conf")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert done.returncode == 0 and "exactly once" in done.stdout and "at least once" in done.stdout


def test_a_topic_is_one_dataset_however_its_servers_are_spelled(project):
    plan = project.plan(
        source("127.0.0.1:2, 127.0.0.1:1", "a,b"), sink("PLAINTEXT://127.0.0.1:1,127.0.0.1:2", "b")
    )
    read, written = ([dataset.uri for dataset in datasets_of(step)] for step in plan.steps)
    assert read == [f"kafka://127.0.0.1:1,127.0.0.1:2/{topic}" for topic in "ab"] and written == read[1:]


def test_java_properties_are_translated(project):
    options = r"""kafka.linger.ms = 7, kafka.config {
        max.poll.records = 1, buffer.memory = 4096, send.buffer.bytes = -1, fetch.max.wait.ms = 5
        ssl.endpoint.identification.algorithm = "", ssl.truststore.location = "ca.pem"
        sasl.jaas.config = "x.ScramLoginModule required\n username = bob password='a\\'b;\"c';" }"""
    plan = project.plan("Numbers {}", sink(AT, "t", options))
    assert plan.warnings == [] and plan.sinks[0].plugin.client.properties == {
        "linger.ms": "7",
        "queue.buffering.max.kbytes": "4",
        "fetch.wait.max.ms": "5",
        "ssl.endpoint.identification.algorithm": "none",
        "ssl.ca.location": str(project / "ca.pem"),
        "sasl.username": "bob",
        "sasl.password": "a'b;\"c",
    }


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ('bootstrap.servers = "user:marker@host"', "host:9092"),
        ('topic = "a b"', "set pattern = true"),
        ('topic = "a(", pattern = true', "the pattern is wrong"),
        ("table_list = [{ topic = b }]", "either `topic` or `table_list`"),
        ("topic = null, table_list = [{ topic = b }]", "'schema' is for one table"),
        ("start_mode = timestamp", "needs `start_mode.timestamp`"),
        ("start_mode = specific_offsets", "needs `start_mode.offsets`"),
        ("format = protobuf", "needs `protobuf_schema`"),
        ('kafka.config { ssl.truststore.location = "a.jks" }', "keytool -list -rfc"),
        ('kafka.config { ssl.keystore.location = "a.jks" }', "keytool -importkeystore"),
        ('kafka.config { sasl.jaas.config = "Krb5LoginModule required keyTab=marker;" }', "ScramLoginModule"),
        ("kafka.config { value.deserializer = io.KafkaAvroDeserializer }", "Use `format`"),
        ("kafka.config { group.id = g }", "`consumer.group`"),
        ("kafka.config { default.api.timeout.ms = soon }", "a whole number"),
    ],
)
def test_a_bad_source_says_what_to_change(project, options, said):
    with pytest.raises(SeaTunnelError) as raised:
        project.plan(source(AT, "t", options), "Console {}")
    assert said in str(raised.value) and "marker" not in str(raised.value)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("topic = null", "'topic' is required"),
        ('topic = "a b"', "Correct `topic`"),
        ('topic = "${m}"', "has no column 'm'"),
        ("partition_key_fields = [m]", "has no column 'm'"),
        ("partition = 0, partition_key_fields = [n]", "not both"),
        ("format = compatible_debezium_json", "has no column 'key'"),
        ("kafka.config { acks = 0 }", "lost unseen"),
        ("semantics = EXACTLY_ONCE, kafka.config { acks = 1 }", "set it to all"),
        ("semantics = EXACTLY_ONCE, kafka.config { retries = 0 }", "rules out the transactions"),
        ("kafka.config { delivery.timeout.ms = 0 }", "above 0"),
    ],
)
def test_a_bad_sink_says_what_to_change(project, options, said):
    with pytest.raises(SeaTunnelError, match=said):
        project.plan("Numbers {}", sink(AT, "t", options))


@pytest.mark.parametrize("mode", ["group_offsets", "latest"])
def test_a_full_refresh_that_would_not_start_at_the_beginning_is_refused(project, mode):
    job = project.job(f'Kafka {{ bootstrap.servers = "{AT}", topic = a, start_mode = {mode} }}', "Console {}")
    with pytest.raises(SeaTunnelError, match="Set start_mode = earliest"):
        run_job(job, full_refresh=True)


def change(form, database, table, n):
    row = {"n": n}
    message = {
        "canal_json": {"database": database, "table": table, "type": "DELETE", "data": [row]},
        "maxwell_json": {"database": database, "table": table, "type": "delete", "data": row},
        "ogg_json": {"table": table and f"{database}.{table}", "op_type": "D", "before": row},
        "debezium_json": {"source": {"db": database, "table": table}, "op": "d", "before": row},
    }
    return json.dumps(message[form]).encode()


@pytest.mark.parametrize("form", ["canal_json", "maxwell_json", "ogg_json", "debezium_json"])
@pytest.mark.parametrize(
    ("options", "kept", "warns"),
    [
        ('FORM.database.include = shop, FORM.table.include = "orders|users"', [1, 2], False),
        ("debezium_record_table_filter { database_name = shop, table_name = orders }", [1], False),
        ('database.include = ".*", FORM { table { include = ".*" } }', [1, 2, 3, 4], False),
        ("table.include = orders", [1, 3], True),
        ("", [1, 2, 3, 4], True),
    ],
)
def test_changes_are_chosen_by_their_table(project, caplog, form, options, kept, warns):
    plan = project.plan(source(AT, "t", f"format = {form}\n{options.replace('FORM', form)}"), "Console {}")
    [decoder] = plan.sources[0].plugin._decoders
    tables = [("shop", "orders"), ("shop", "users"), ("shop2", "orders"), ("shop", "orders_old")]
    batch = decoder.decode([change(form, *table, n) for n, table in enumerate(tables, 1)])
    assert (plan.warnings, batch.data["n"].to_pylist()) == ([], kept)
    assert ("changes of several tables" in caplog.text) == warns
    if options:
        with pytest.raises(SeaTunnelError, match="names no table"):
            decoder.decode([change(form, None, None, 1)])


@pytest.mark.parametrize(
    ("start", "sinks"), [("group_offsets", {"Kafka", "Kafka#2"}), ("earliest", {"Kafka"})]
)
def test_a_run_that_moves_the_group_leaves_no_sink_behind(project, start, sinks):
    plan = project.plan(source(AT, "a", f"start_mode = {start}"), f"{sink(AT, 'b')}, {sink(AT, 'c')}")
    assert select(plan, [("Kafka", TableId("a"))], loaded_sinks=()).sinks == sinks
