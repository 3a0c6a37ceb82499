import pytest

from tests.servers.kafka import kafka  # noqa: F401


@pytest.fixture
def topic(kafka):  # noqa: F811
    return kafka.topic()
