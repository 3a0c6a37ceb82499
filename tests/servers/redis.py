"""Real Redis servers: one with a password and a TLS port, and a cluster of three."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack
from importlib.util import find_spec

import pytest

from tests.servers.base import INSTALLED, free_port, need
from tests.servers.process import ServerProcess
from tests.support.certificates import write_certificates
from tests.support.project import wait_until


class Redis(ServerProcess):
    program = shutil.which("redis-server", path=f"{INSTALLED / 'redis/bin'}{os.pathsep}{os.environ['PATH']}")
    crash_signal = signal.SIGKILL

    def __init__(self, *, in_cluster=False):
        need(self.program, "Redis", "make servers")
        need(find_spec("redis"), "redis-py", "make setup")
        super().__init__()
        self.other_port, self.in_cluster = free_port(), in_cluster

    def install(self):
        self.authority, self.certificate = write_certificates(self.folder)

    def command(self):
        settings = {"bind": self.host, "port": self.port, "save": "", "requirepass": self.password}
        if self.in_cluster:
            settings |= {
                "cluster-enabled": "yes",
                "cluster-port": self.other_port,
                "cluster-announce-ip": self.host,
            }
        else:
            settings |= {"tls-port": self.other_port, "tls-ca-cert-file": self.authority}
            settings |= dict.fromkeys(("tls-cert-file", "tls-key-file"), self.certificate)
        return [
            self.program,
            *(word for name, value in settings.items() for word in (f"--{name}", str(value))),
        ]

    def cli(self, *words, script=None):
        """redis-cli is the independent client. A `script` has a command on each line, and gets a reply for each."""
        command = [
            os.path.join(os.path.dirname(self.program), "redis-cli"),
            "-h",
            self.host,
            "-p",
            str(self.port),
            "-2",
            "--json",
            "-c",
        ]
        done = subprocess.run(
            [*command, *map(str, words)],
            input=script,
            capture_output=True,
            text=True,
            env={"REDISCLI_AUTH": self.password},
        )
        replies = [json.loads(line) for line in done.stdout.splitlines() if not line.startswith("->")]
        return replies if script is not None else replies[0] if replies else None

    def is_ready(self):
        return self.cli("PING") == "PONG"


@pytest.fixture(scope="session")
def redis_server():
    with Redis().running() as server:
        yield server


@pytest.fixture(scope="session")
def redis_cluster():
    def is_up(node):
        return (
            node.cli("EVAL", "return redis.call('CLUSTER', 'INFO'):find('cluster_state:ok')", 0) is not None
        )

    with ExitStack() as stack:
        nodes = [stack.enter_context(Redis(in_cluster=True).running()) for _ in range(3)]
        for number, node in enumerate(nodes):
            node.cli("CLUSTER", "ADDSLOTSRANGE", number * 16384 // 3, (number + 1) * 16384 // 3 - 1)
            node.cli("CLUSTER", "MEET", node.host, nodes[0].port, nodes[0].other_port)
        wait_until(lambda: all(map(is_up, nodes)))
        yield nodes
