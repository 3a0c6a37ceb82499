"""A real Apache RocketMQ name server and broker on loopback, which demand an access key."""

import base64
import shutil
import signal
import socket
import uuid
from pathlib import Path
from typing import NamedTuple

import requests

from tests.servers.base import INSTALLED, free_port, need
from tests.servers.process import ServerProcess
from tests.servers.queues.java import broker_command

JARS = INSTALLED / "rocketmq"


class Message(NamedTuple):
    value: bytes
    queue: int
    tag: str
    key: str


class RocketMq(ServerProcess):
    """Also a front for RocketMQ's Java client, which shares no code with the connector."""

    crash_signal = signal.SIGKILL
    user = "tester"
    max_message_bytes = 1 << 20

    def __init__(self):
        need(JARS.exists() and shutil.which("javac"), "RocketMQ", "make servers")
        super().__init__()
        self._front_port = free_port()

    def install(self):
        held = [free_port()]
        while held[-1] - 2 not in held:  # the broker also listens two ports below its own
            held.append(free_port())
        self._broker_port = held[-1]

    def command(self):
        ports = map(str, (self.port, self._broker_port, self._front_port))
        program = Path(__file__).with_name("RocketMq.java")
        flags = (f"-Drocketmq.home.dir={self.folder}", "-Dsun.net.httpserver.nodelay=true")
        return [*broker_command(self.folder, JARS, *flags), program, *ports, self.user, self.password]

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self._front_port)) == 0

    def ask(self, *path, body=b""):
        url = "/".join(map(str, (f"http://{self.host}:{self._front_port}", *path)))
        reply = requests.post(url, body, timeout=120)
        assert reply.ok, reply.text
        return reply.content.decode()

    def place(self, queues=1, name=None):
        """The name of a new, empty topic."""
        name = name or f"t{uuid.uuid4().hex[:12]}"
        self.ask("create", name, queues)
        return name

    def send(self, topic, values, queue=0, tag="plain", compression="ZLIB"):
        """The client compresses each message of over 4 KB."""
        self.ask("send", topic, queue, tag, compression, body=b"\n".join(map(base64.b64encode, values)))

    def messages(self, topic):
        lines = (line.split("\t") for line in self.ask("read", topic).splitlines())
        return [Message(base64.b64decode(value), int(queue), *rest) for value, queue, *rest in lines]

    def read(self, topic):
        return [message.value for message in self.messages(topic)]

    def _block(self, port):
        login = {"acl.enabled": True, "access.key": self.user, "secret.key": self.password}
        return {"plugin_name": "Rocketmq", "name.srv.addr": f"{self.host}:{port or self.port}", **login}

    def sink(self, topic, port=None):
        return self._block(port) | {"topic": topic}

    def source(self, topic, port=None):
        return self._block(port) | {"topics": topic, "start.mode": "CONSUME_FROM_FIRST_OFFSET"}
