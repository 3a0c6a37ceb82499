from typing import ClassVar

import pytest

from seatunnel_core.kit.http import attempts
from tests.support.web_server import WebServer


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture
def pauses(monkeypatch):
    class Clock:
        taken: ClassVar = []
        sleep = taken.append

    monkeypatch.setattr(attempts, "time", Clock)
    return Clock.taken
