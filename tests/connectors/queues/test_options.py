"""Options that are refused with no connection."""

from importlib.util import find_spec

import pytest

from seatunnel_core import SeaTunnelError
from tests.servers.base import need
from tests.support.project import fixed_rows

need(find_spec("pika") and find_spec("pulsar"), "pika or pulsar-client", "make setup")

RABBIT = "RabbitMQ { host = broker, queue_name = q"
PULSAR = 'Pulsar { client.service-url = "pulsar://broker:1", admin.service-url = "http://broker:2", topic = t'
READING = f"{PULSAR}, subscription.name = s"
ROCKET = 'Rocketmq { name.srv.addr = "broker:1"'


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (f"{RABBIT}, auto_delete = true", "'auto_delete' is not supported"),
        (f"{RABBIT}, use_correlation_id = true", "'use_correlation_id' is not supported"),
        (f"{RABBIT}, format = avro", "needs the columns"),
        (f'{RABBIT}, url = "amqp://user:hidden/part@broker"', "`url` must be like"),
        (
            "RabbitMQ { host = h, tables_configs = [{ queue_name = q }, { queue_name = q, schema.table = b }]",
            "two tables",
        ),
        (PULSAR, "'subscription.name' is required"),
        (f"{READING}, topic-pattern = t", "give one of"),
        (f"{READING}, cursor.stop.mode = TIMESTAMP", "cursor.stop.timestamp"),
        (f'{READING}, topic = "non-persistent://a/b/c"', "must be a name"),
        (f"{READING}, auth.plugin-class = Other, auth.params = hidden", "the only `auth.plugin-class`"),
        (f"{ROCKET}, topics = t, acl.enabled = true", "needs `access.key`"),
        (f"{ROCKET}, topics = t, start.mode = CONSUME_FROM_TIMESTAMP", "start.mode.timestamp"),
    ],
)
def test_a_source_is_refused(project, source, words):
    with pytest.raises(SeaTunnelError) as raised:
        project.plan(source + " }", "Console {}")
    assert words in str(raised.value) and "hidden" not in str(raised.value)


@pytest.mark.parametrize(
    ("sink", "words"),
    [
        (f"{RABBIT}, exclusive = true", "'exclusive' is not supported"),
        ("RabbitMQ { host = broker", "give `queue_name`"),
        (f"{PULSAR}, semantics = EXACTLY_ONCE", "no transactions"),
        (f"{ROCKET}, topic = t, exactly.once = true", "'exactly.once' is not supported"),
        (f"{ROCKET}, topic = t, partition.key.fields = [m]", "'m'"),
    ],
)
def test_a_sink_is_refused(project, sink, words):
    with pytest.raises(SeaTunnelError, match=words):
        project.plan(fixed_rows("n = int", "1"), sink + " }")
