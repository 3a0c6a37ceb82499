"""What the fixtures of real servers share."""

import atexit
import os
import socket
from contextlib import ExitStack, suppress

import pytest

from tests.support.project import ROOT

INSTALLED = ROOT / ".servers"


def need(present, what, command):
    """Skips for want of a server or a driver. In CI, where all must be there, that is a failure."""
    if not present:
        message = f"{what} is not installed: run `{command}`"
        if os.environ.get("CI") == "true":
            pytest.fail(message)
        pytest.skip(message, allow_module_level=True)


def free_port():
    """One that stays free while a server starts or restarts, with other tests running beside it.

    It lies below the ports that the system deals out. Its UDP twin is held, so no other test takes it.
    """
    for port in range(20_000, 32_000):
        with suppress(OSError), ExitStack() as claim, socket.socket() as trial:
            claim.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
            trial.bind(("127.0.0.1", port))
            atexit.register(claim.pop_all().close)
            return port
    raise OSError("no port is free")
