"""RocketMQ. Its brokers tell clients their own address, so no proxy can stand in between."""

from tests.connectors.queues.soaking import Reading, Writing
from tests.servers.queues.rocketmq import RocketMq

TAKES_KEYS = CAN_OVERWRITE = False


def running():
    return RocketMq().running()


def source(world, *, is_keyed):
    topic = (server := world.servers.get("rocketmq")).place(2)
    return Reading(world, server, topic, server.source(topic) | {"incremental": True})


def sink(world, options, *, is_keyed):
    topic = (server := world.servers.get("rocketmq")).place(2)
    return Writing(server, topic, server.sink(topic))
