"""A network namespace with nothing but loopback, so that no peer can call home."""

import os
import socket
import subprocess
from collections.abc import Sequence


def isolated(command: Sequence[str]) -> list[str]:
    user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    return ["unshare", "--net", *user, "sh", "-c", 'ip link set lo up && exec "$@"', "-", *command]


def can_isolate() -> bool:
    try:
        return subprocess.run(isolated(["true"]), capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def is_isolated() -> bool:
    return [name for _, name in socket.if_nameindex()] == ["lo"]
