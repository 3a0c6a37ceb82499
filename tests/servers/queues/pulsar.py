"""A real Apache Pulsar broker and its bookie on loopback, with tokens, and with plain and TLS listeners."""

import base64
import hmac
import os
import shutil
import signal
import uuid
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec

import requests
from cryptography.hazmat.primitives import serialization

from tests.servers.base import INSTALLED, free_port, need
from tests.servers.process import ServerProcess
from tests.servers.queues.java import broker_command
from tests.support.certificates import write_certificates

JARS = INSTALLED / "pulsar"
TOKENS = "org.apache.pulsar.client.impl.auth.AuthenticationToken"
_KEY = b"the key that signs the tests' tokens"


def token_for(role):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    claims = encoded(b'{"alg":"HS256"}') + b"." + encoded(b'{"sub":"%s"}' % role.encode())
    return (claims + b"." + encoded(hmac.digest(_KEY, claims, "sha256"))).decode()


class Pulsar(ServerProcess):
    """Also a plain client, which shares no code with the connector. Jobs may only produce and consume."""

    crash_signal = signal.SIGKILL
    password = token_for("job")
    max_message_bytes = 1 << 20

    def __init__(self, **settings):
        need(JARS.exists() and shutil.which("java"), "Pulsar", "make servers")
        need(find_spec("pulsar"), "pulsar-client", "make setup")
        super().__init__()
        self._settings = settings
        self.web_port, self.tls_port, self.web_tls_port, self._bookie_port = (free_port() for _ in range(4))

    def install(self):
        self.authority, certificate = write_certificates(self.folder)
        key = serialization.load_pem_private_key(certificate.read_bytes(), None)
        forms = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (self.folder / "key.pem").write_bytes(key.private_bytes(*forms))
        (self.folder / "chain.pem").write_text(
            "-----BEGIN CERT" + certificate.read_text().partition("-----BEGIN CERT")[2]
        )
        settings = {
            "clusterName": "standalone",
            **dict.fromkeys(("bindAddress", "advertisedAddress"), self.host),
            "listeningInterface": "lo",
            "allowLoopback": "true",
            "brokerServicePort": self.port,
            "webServicePort": self.web_port,
            "brokerServicePortTls": self.tls_port,
            "webServicePortTls": self.web_tls_port,
            "tlsCertificateFilePath": self.folder / "chain.pem",
            "tlsKeyFilePath": self.folder / "key.pem",
            **{f"managedLedgerDefault{part}": 1 for part in ("EnsembleSize", "WriteQuorum", "AckQuorum")},
            **dict.fromkeys(("authenticationEnabled", "authorizationEnabled"), "true"),
            "authenticationProviders": "org.apache.pulsar.broker.authentication.AuthenticationProviderToken",
            "tokenSecretKey": f"data:;base64,{base64.b64encode(_KEY).decode()}",
            "superUserRoles": "admin",
            "brokerClientAuthenticationPlugin": TOKENS,
            "brokerClientAuthenticationParameters": f"token:{token_for('admin')}",
            "allowAutoTopicCreation": "false",
            "maxMessageSize": self.max_message_bytes,
            **dict.fromkeys(
                ("loadBalancerEnabled", "topicLevelPoliciesEnabled", "systemTopicEnabled"), "false"
            ),
            "defaultNumberOfNamespaceBundles": 1,
            "diskUsageThreshold": 0.999,
            "diskUsageWarnThreshold": 0.99,
            **dict.fromkeys(("dbStorage_writeCacheMaxSizeMb", "dbStorage_readAheadCacheMaxSizeMb"), 32),
            **self._settings,
        }
        (self.folder / "broker.conf").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))

    def command(self):
        return [
            *broker_command(self.folder, JARS, "-Dio.netty.tryReflectionSetAccessible=true"),
            *("org.apache.pulsar.PulsarStandaloneStarter", "-c", "broker.conf", "-nfw", "-nss"),
            *("--bookkeeper-port", str(self._bookie_port)),
        ]

    def is_ready(self):
        with suppress(requests.RequestException):
            self.admin("POST", "namespaces/public/default/permissions/job", ["produce", "consume"])
            return True
        return False

    def admin(self, method, path, body=None):
        url, login = f"http://{self.host}:{self.web_port}/admin/v2/{path}", f"Bearer {token_for('admin')}"
        reply = requests.request(method, url, json=body, headers={"Authorization": login}, timeout=60)
        reply.raise_for_status()
        return reply.json() if reply.content else None

    def on_topic(self, method, path, body=None):
        return self.admin(method, f"persistent/public/default/{path}", body)

    @contextmanager
    def client(self):
        import pulsar

        quiet = pulsar.FileLogger(pulsar.LoggerLevel.Error, os.devnull)
        login = pulsar.AuthenticationToken(token_for("admin"))
        with closing(pulsar.Client(f"pulsar://{self.host}:{self.port}", login, logger=quiet)) as client:
            yield client

    def place(self, partitions=0, name=None, *, keeps=True):
        """The name of a new, empty topic. If it `keeps` its messages, a subscription holds them all."""
        name = name or f"t{uuid.uuid4().hex[:12]}"
        self.on_topic("PUT", f"{name}/partitions" if partitions else name, partitions or None)
        if keeps:
            self.on_topic("PUT", f"{name}/subscription/keeper")
        return name

    def send(self, topic, values, batch=7):
        outcomes = []
        with self.client() as client:
            producer = client.create_producer(
                topic,
                batching_enabled=batch > 1,
                batching_max_messages=max(batch, 2),
                block_if_queue_full=True,
            )
            for value in values:
                producer.send_async(value, lambda result, _: outcomes.append(result.name))
            producer.flush()
        assert set(outcomes) <= {"Ok"}

    def messages(self, topic):
        import pulsar

        found = []
        with self.client() as client:
            for partition in client.get_topic_partitions(topic):
                reader = client.create_reader(partition, pulsar.MessageId.earliest)
                while reader.has_message_available():
                    found.append(reader.read_next(30_000))
        return found

    def read(self, topic):
        return [message.data() for message in self.messages(topic)]

    def sink(self, topic, port=None):
        return {
            "plugin_name": "Pulsar",
            "client.service-url": f"pulsar://{self.host}:{port or self.port}",
            "admin.service-url": f"http://{self.host}:{port or self.web_port}",
            "auth.plugin-class": TOKENS,
            "auth.params": f"token:{self.password}",
            "topic": topic,
        }

    def source(self, topic, port=None):
        return self.sink(topic, port) | {"subscription.name": "ours", "cursor.startup.mode": "EARLIEST"}
