"""RabbitMQ, which a job reaches through a proxy."""

import json

from tests.connectors.queues.soaking import Reading, Writing
from tests.servers.queues.rabbitmq import RabbitMq
from tests.support.proxy import proxy_to

TAKES_KEYS = CAN_OVERWRITE = False


class Taking(Reading):
    repeats = True
    can_go_back = False


class Publishing(Writing):
    """It keeps what it has read, since a quorum queue drops a message that has been put back twenty times."""

    _seen = ()

    def rows(self):
        self._seen = [*self._seen, *map(json.loads, self.server.read(self._name, removes=True))]
        return self._seen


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
    return Publishing(*_new_queue(world))
