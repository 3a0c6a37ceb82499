"""A real RabbitMQ broker on loopback, with a plain and a TLS listener."""

import os
import signal
import socket
import uuid
import warnings
from contextlib import contextmanager, suppress
from importlib.util import find_spec

from tests.servers.base import INSTALLED, free_port, need
from tests.servers.process import ServerProcess
from tests.support.certificates import write_certificates
from tests.support.project import wait_until

HOME = INSTALLED / "rabbitmq"


class RabbitMq(ServerProcess):
    """Also a plain client, which shares no code with the connector."""

    user = "tester"
    max_message_bytes = 1 << 20

    def __init__(self):
        need((HOME / "bin/rabbitmq-server").exists(), "RabbitMQ", "make servers")
        need(find_spec("pika"), "pika", "make setup")
        super().__init__()
        self.tls_port, self._node_port, self._mapper_port = free_port(), free_port(), free_port()
        self._quorum_queues = []

    def install(self):
        self.authority, certificate = write_certificates(self.folder)
        settings = {
            "listeners.tcp.1": f"{self.host}:{self.port}",
            "listeners.ssl.1": f"{self.host}:{self.tls_port}",
            "ssl_options.certfile": certificate,
            "ssl_options.keyfile": certificate,
            "distribution.listener.interface": self.host,
            "default_user": self.user,
            "default_pass": self.password,
            "max_message_size": self.max_message_bytes,
        }
        (self.folder / "rabbitmq.conf").write_text("".join(f"{k} = {v}\n" for k, v in settings.items()))
        (self.folder / "plugins").write_text("[].")
        self.run_as = {"process_group": 0}  # a script starts it, and the kill must reach what that starts

    def command(self):
        flags = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none"
        variables = {
            "PATH": f"{HOME / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "HOME": self.folder,
            "RABBITMQ_CONFIG_FILE": self.folder / "rabbitmq.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": self.folder / "plugins",
            "RABBITMQ_MNESIA_BASE": self.folder / "data",
            "RABBITMQ_LOG_BASE": self.folder / "logs",
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_DIST_PORT": self._node_port,
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": flags,
            "ERL_EPMD_ADDRESS": self.host,
            "ERL_EPMD_PORT": self._mapper_port,
        }
        # Erlang's own port mapper would outlive the broker.
        script = f"epmd -address {self.host} -port {self._mapper_port} & exec rabbitmq-server"
        return ["env", *(f"{name}={value}" for name, value in variables.items()), "sh", "-c", script]

    def is_ready(self):
        return all(map(self._listens_on, (self.port, self.tls_port)))

    def _listens_on(self, port):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, port)) == 0

    def crash(self):
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait(60)
            # Only the script is our child, and the broker takes longer to die.
            ports = (self.port, self.tls_port, self._node_port, self._mapper_port)
            wait_until(lambda: not any(map(self._listens_on, ports)))

    def restart(self):
        """A quorum queue says that it is empty until it has replayed its log, so this waits for that."""
        counts = {queue: self.count(queue) for queue in self._quorum_queues}
        super().restart()
        wait_until(lambda: all(self.count(queue) >= count for queue, count in counts.items()))

    @contextmanager
    def channel(self):
        import pika

        login = pika.PlainCredentials(self.user, self.password)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            connection = pika.BlockingConnection(pika.ConnectionParameters(self.host, self.port, "/", login))
        with connection:
            yield connection.channel()

    def place(self, **settings):
        """The name of a new, empty queue."""
        name = f"q{uuid.uuid4().hex[:12]}"
        with self.channel() as channel:
            channel.queue_declare(name, **{"durable": True, **settings})
        if settings.get("arguments", {}).get("x-queue-type") == "quorum":
            self._quorum_queues.append(name)
        return name

    def send(self, queue, values):
        import pika

        kept = pika.BasicProperties(delivery_mode=2)
        with self.channel() as channel:
            channel.tx_select()  # its commit waits for the disk
            for value in values:
                channel.basic_publish("", queue, value, kept)
            channel.tx_commit()

    def count(self, queue):
        with self.channel() as channel:
            return channel.queue_declare(queue, passive=True).method.message_count

    def read(self, queue, *, removes=False):
        """Every message. Unless it `removes` them, they go back into the queue."""
        with self.channel() as channel:
            count = channel.queue_declare(queue, passive=True).method.message_count
            deliveries = channel.consume(queue, auto_ack=removes)
            values = [next(deliveries)[2] for _ in range(count)]
            channel.close()
        return values

    def source(self, queue, port=None):
        login = {"username": self.user, "password": self.password}
        return {
            "plugin_name": "RabbitMQ",
            "host": self.host,
            "port": port or self.port,
            **login,
            "queue_name": queue,
        }

    sink = source
