from importlib.util import find_spec

import pytest

from tests.servers.base import need

need(find_spec("confluent_kafka"), "confluent-kafka", "make setup")


@pytest.fixture
def topic(kafka):
    return kafka.topic()
