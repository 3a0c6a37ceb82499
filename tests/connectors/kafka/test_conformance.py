import json

import pytest

from seatunnel_core.testing import ConformanceSuite, Subject
from tests.releases.stored import ReleasedCommits, ReleasedPositions

pytestmark = pytest.mark.server


class Topic(Subject):
    def __init__(self, broker):
        self.broker, self.topic = broker, broker.topic(2)
        self.block = {"plugin_name": "Kafka", "bootstrap.servers": broker.servers, "topic": self.topic}

    def sink(self, table):
        return self.block | {"semantics": "EXACTLY_ONCE"}

    def source(self, table):
        return self.block | {"schema": self.schema(table), "start_mode": "earliest"}

    stream = source

    def ids(self):
        return [json.loads(message.value())["id"] for message in self.broker.read(self.topic)]


class TestConformance(ConformanceSuite, ReleasedCommits, ReleasedPositions):
    @pytest.fixture
    def subject(self, kafka):
        return Topic(kafka)
