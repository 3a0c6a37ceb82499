import json

import pytest

from seatunnel_core.testing import ConformanceSuite, Subject
from tests.connectors.queues.jobs import ON_BROKERS

pytestmark = [*ON_BROKERS, pytest.mark.exhaustive]


class Place(Subject):
    def __init__(self, broker):
        self.broker, self.name, self.secret = broker, broker.place(), broker.password

    def sink(self, table):
        return self.broker.sink(self.name)

    def source(self, table):
        return self.broker.source(self.name) | {"schema": self.schema(table)}

    stream = source

    def ids(self):
        return [json.loads(value)["id"] for value in self.broker.read(self.name)]


class TestConformance(ConformanceSuite):
    @pytest.fixture
    def subject(self, broker):
        return Place(broker)
