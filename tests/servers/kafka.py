"""The fixture of the Kafka broker. It is apart from the broker's class, which needs the driver to import."""

import shutil
from importlib.util import find_spec

import pytest

from tests.servers.base import need


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    need(find_spec("confluent_kafka"), "confluent-kafka", "make setup")
    from tests.servers.kafka_broker import JARS, running_broker

    need(JARS.exists() and shutil.which("java"), "The Kafka broker", "make servers")
    need(shutil.which("openssl"), "OpenSSL", "apt-get install openssl")
    with running_broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker
