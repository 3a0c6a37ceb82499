"""A client of RocketMQ's remoting protocol, which name servers and brokers speak.

The makers' Python client reaches only a gRPC proxy, which can neither read from an offset nor tell one.
"""

from __future__ import annotations

import base64
import hmac
import itertools
import json
import re
import socket
import struct
from collections.abc import Collection
from contextlib import ExitStack
from enum import IntEnum
from io import BufferedReader
from typing import NamedTuple

from seatunnel_connectors.queues.partitions import PATIENCE_SECONDS
from seatunnel_connectors.queues.rocketmq.options import ClusterOptions
from seatunnel_core.api import ConfigError, TransientError

_VERSION = 401  # 4.9.4, from which servers answer in standard JSON
_CONNECT_SECONDS = 10
_MOST_FRAME_BYTES = 64 << 20
_IS_REPLY = 1
_MASTER = "0"
_WRITE, _READ = 2, 4


class Request(IntEnum):
    """The codes of the requests that are used here."""

    SEND_MESSAGE = 10
    PULL_MESSAGE = 11
    QUERY_CONSUMER_OFFSET = 14
    UPDATE_CONSUMER_OFFSET = 15
    SEARCH_OFFSET_BY_TIMESTAMP = 29
    GET_MAX_OFFSET = 30
    GET_MIN_OFFSET = 31
    GET_ROUTE = 105


class Status(IntEnum):
    """The codes of the replies that are told apart here."""

    SUCCESS = 0
    SYSTEM_ERROR = 1
    MESSAGE_ILLEGAL = 13
    NO_PERMISSION = 16
    TOPIC_NOT_EXIST = 17
    PULL_NOT_FOUND = 19
    PULL_RETRY_IMMEDIATELY = 20
    PULL_OFFSET_MOVED = 21
    QUERY_NOT_FOUND = 22
    SUBSCRIPTION_GROUP_NOT_EXIST = 26
    INVALID_PARAMETER = 29


_ADVICE: dict[int, str] = {
    Status.NO_PERMISSION: "Correct `acl.enabled`, `access.key` and `secret.key`, or grant the right.",
    Status.SUBSCRIPTION_GROUP_NOT_EXIST: "Create the group, or correct `consumer.group`.",
    Status.INVALID_PARAMETER: "Correct the options.",
}
"""For each refusal that another try would not change."""


class Reply(NamedTuple):
    """A server's answer."""

    status: int
    remark: str
    fields: dict[str, str]
    body: bytes


class Queue(NamedTuple):
    """One of a topic's queues on one broker."""

    topic: str
    broker: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}/{self.broker}/{self.number}"

    @classmethod
    def parse(cls, text: str) -> Queue:
        """The queue that `str` has given this text for."""
        topic, _, rest = text.partition("/")
        broker, _, number = rest.rpartition("/")
        return cls(topic, broker, int(number))


class Client:
    """Sends one request at a time, over a connection to each server."""

    def __init__(self, options: ClusterOptions) -> None:
        self._options = options
        self._links: dict[str, tuple[socket.socket, BufferedReader]] = {}
        self._open = ExitStack()
        self._masters: dict[str, str] = {}
        self._numbers = itertools.count()

    def queues(self, topic: str, *, to_write: bool = False) -> list[Queue]:
        """The queues of a topic that can be read, or written, in the order of Java's client."""
        reply = self._ask_name_servers(topic)
        if reply.status == Status.TOPIC_NOT_EXIST:
            # It also says so while the topic's brokers are down, or have not yet registered again.
            raise TransientError(
                f"no broker at {self._options.servers} has the topic {topic!r}. Create it, correct the "
                "name, or start its broker."
            )
        # Old servers leave the numbers that are keys bare.
        route = json.loads(re.sub(rb'([{,])(\d+):"', rb'\1"\2":"', reply.body))
        for broker in route["brokerDatas"]:
            if address := broker["brokerAddrs"].get(_MASTER):
                self._masters[broker["brokerName"]] = address
        for broker in () if to_write else route["queueDatas"]:
            if not broker["perm"] & _READ or broker["readQueueNums"] < broker["writeQueueNums"]:
                raise TransientError(
                    f"some queues of the topic {topic!r} on {broker['brokerName']} cannot be read, so their "
                    "messages would be left out. Correct its `perm`, or raise `readQueueNums`."
                )
        right, count = (_WRITE, "writeQueueNums") if to_write else (_READ, "readQueueNums")
        return sorted(
            Queue(topic, broker["brokerName"], number)
            for broker in route["queueDatas"]
            if broker["perm"] & right and (broker["brokerName"] in self._masters or not to_write)
            for number in range(broker[count])
        )

    def _ask_name_servers(self, topic: str) -> Reply:
        *others, last = self._options.servers.split(";")
        fields = {"topic": topic}
        for address in others:
            try:
                return self._ask(address, Request.GET_ROUTE, fields, b"", ())
            except TransientError:
                continue
        return self._ask(last, Request.GET_ROUTE, fields, b"", [Status.TOPIC_NOT_EXIST])

    def ask(
        self,
        queue: Queue,
        request: Request,
        body: bytes = b"",
        accept: Collection[int] = (),
        **fields: object,
    ) -> Reply:
        """Send a request about a queue to its broker. Raises for a failure that is not in `accept`."""
        if queue.broker not in self._masters:
            self.queues(queue.topic)
        if queue.broker not in self._masters:
            raise TransientError(f"the broker {queue.broker} of topic {queue.topic} has no master. Start it.")
        texts = {name: str(value) for name, value in fields.items()}
        texts |= {"topic": queue.topic, "queueId": str(queue.number)}
        return self._ask(self._masters[queue.broker], request, self._signed(texts, body), body, accept)

    def _signed(self, fields: dict[str, str], body: bytes) -> dict[str, str]:
        options = self._options
        if not (options.signs and options.access_key and options.secret_key):
            return fields
        fields = {**fields, "AccessKey": options.access_key}
        content = "".join(fields[name] for name in sorted(fields)).encode() + body
        signature = hmac.digest(options.secret_key.get_secret_value().encode(), content, "sha1")
        return {**fields, "Signature": base64.b64encode(signature).decode()}

    def _ask(
        self, address: str, request: Request, fields: dict[str, str], body: bytes, accept: Collection[int]
    ) -> Reply:
        number = next(self._numbers) % (1 << 31)
        header = {"code": request, "language": "PYTHON", "version": _VERSION, "opaque": number, "flag": 0}
        head = json.dumps({**header, "extFields": fields}).encode()
        try:
            link, replies = self._links.pop(address) if address in self._links else self._connect(address)
            link.sendall(struct.pack(">ii", 4 + len(head) + len(body), len(head)) + head + body)
            reply = _read_reply(replies, number)
        except (OSError, ValueError, KeyError, struct.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise TransientError(
                f"cannot reach RocketMQ at {address} ({cause}). Check the server, and `name.srv.addr`."
            ) from None
        self._links[address] = link, replies  # only now, so that no later request gets this one's reply
        if reply.status == Status.SUCCESS or reply.status in accept:
            return reply
        remark = reply.remark.partition("\n")[0]
        failure = f"{address} refuses {request.name} for topic {fields['topic']} ({reply.status}: {remark})."
        if reply.status in _ADVICE:
            raise ConfigError(f"{failure} {_ADVICE[reply.status]}")
        raise TransientError(failure)

    def _connect(self, address: str) -> tuple[socket.socket, BufferedReader]:
        host, _, port = address.rpartition(":")
        link = self._open.enter_context(
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS)
        )
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.settimeout(PATIENCE_SECONDS)
        return link, self._open.enter_context(link.makefile("rb"))

    def close(self) -> None:
        """Close the connections."""
        self._links.clear()
        self._open.close()


def _read_reply(replies: BufferedReader, number: int) -> Reply:
    """The reply to the request of this number. A broker's own requests are passed over."""
    while True:
        size, head_size = struct.unpack(">ii", _read(replies, 8))
        if not 0 < head_size < size <= _MOST_FRAME_BYTES:
            raise ValueError("it speaks another protocol")
        header = json.loads(_read(replies, head_size))
        body = _read(replies, size - 4 - head_size)
        if header["flag"] & _IS_REPLY and header["opaque"] == number:
            return Reply(header["code"], header.get("remark") or "", header.get("extFields") or {}, body)


def _read(replies: BufferedReader, count: int) -> bytes:
    if len(data := replies.read(count)) < count:
        raise ConnectionError("it has closed the connection")
    return data
