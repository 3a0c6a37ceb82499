"""What the fixtures of real servers share."""

import os
import socket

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
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
