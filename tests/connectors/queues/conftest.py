import pytest

from tests.servers.queues.pulsar import Pulsar
from tests.servers.queues.rabbitmq import RabbitMq
from tests.servers.queues.rocketmq import RocketMq


@pytest.fixture(scope="session")
def rabbitmq():
    with RabbitMq().running() as server:
        yield server


@pytest.fixture(scope="session")
def pulsar():
    with Pulsar().running() as server:
        yield server


@pytest.fixture(scope="session")
def rocketmq():
    with RocketMq().running() as server:
        yield server


@pytest.fixture(params=["rabbitmq", "pulsar", "rocketmq"])
def broker(request):
    return request.getfixturevalue(request.param)
