import json

import pytest

from seatunnel_core.testing import ConformanceSuite, Subject
from tests.connectors.queues.jobs import ON_BROKERS
from tests.servers.queues.rabbitmq import RabbitMq

pytestmark = [*ON_BROKERS, pytest.mark.exhaustive]


class Place(Subject):
    def __init__(self, broker):
        self.broker, self.secret = broker, broker.password
        self.name = self.witness = broker.place()

    def sink(self, table):
        return self.broker.sink(self.name)

    def source(self, table):
        return self.broker.source(self.name) | {"schema": self.schema(table)}

    stream = source

    def ids(self):
        return [json.loads(value)["id"] for value in self.broker.read(self.witness)]


class Queue(Place):
    """The source empties its queue, so an exchange gives each message to a second one too."""

    def __init__(self, broker):
        super().__init__(broker)
        self.witness, self.route = broker.place(), {"exchange": "amq.direct", "routing_key": self.name}
        with broker.channel() as channel:
            for queue in (self.name, self.witness):
                channel.queue_bind(queue, **self.route)

    def sink(self, table):
        return super().sink(table) | self.route


class TestConformance(ConformanceSuite):
    @pytest.fixture
    def subject(self, broker):
        return Queue(broker) if isinstance(broker, RabbitMq) else Place(broker)
