"""RabbitMQ, which a job reaches through a proxy."""

from tests.connectors.queues.soaking import Reading, Writing
from tests.servers.queues.rabbitmq import RabbitMq
from tests.support.proxy import proxy_to

TAKES_KEYS = CAN_OVERWRITE = False


class Taking(Reading):
    repeats = True
    can_go_back = False


def running():
    return RabbitMq().running()


def _new_queue(world):
    server = world.servers.get("rabbitmq")
    if "rabbitmq" not in world.proxies:
        world.proxies["rabbitmq"] = world.enter_context(proxy_to(server))
    queue = server.place(arguments={"x-queue-type": world.random.choice(["classic", "quorum"])})
    return server, queue, server.source(queue, world.proxies["rabbitmq"].port) | {"requested_heartbeat": 2}


def source(world, *, is_keyed):
    return Taking(world, *_new_queue(world))


def sink(world, options, *, is_keyed):
    return Writing(*_new_queue(world))
