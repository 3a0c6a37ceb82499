"""Sends an epoch's staged records in one Kafka transaction, with a marker that says it is done.

The marker is the metadata of an offset in a consumer group that is the sink's own. Kafka commits it with the
messages or not at all, and it needs no topic. The group and the transactional id have the same name, which
every run of the sink uses: so a run that starts a transaction ends that of any run before it.

That name holds the id of the job's state. So that a job whose state is lost can find its marker, a second
group, named by the job's lineage, holds the scope of the state that last wrote. It is optional: a user
without the rights to it only goes without that check.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from confluent_kafka import Consumer, KafkaException, TopicPartition

from seatunnel_connectors.kafka.client import KafkaClient
from seatunnel_connectors.kafka.sender import Sender
from seatunnel_core.api import ConfigError, Json, SeaTunnelError, SinkAggregatedCommitter, Transaction
from seatunnel_core.kit.continuity import Marker, check_marker_format
from seatunnel_core.kit.staging import StagingLostError, read_arrow_file

MARKER_FORMAT = 1
# A marker is a (token, epoch). This one is written before the first commit.
_NOTHING_YET = (0, 0)
# The most that a broker allows by default. A whole batch load has to be sent within it.
_DEFAULTS = {"transaction.timeout.ms": 900_000}


class KafkaCommitter(SinkAggregatedCommitter):
    """Sends the files that the writers staged in `folder`, unless the marker shows that they were sent."""

    def __init__(self, client: KafkaClient, folder: Path, prefix: str, transaction: Transaction) -> None:
        self._client = client
        self._folder = folder
        self._name = f"{prefix}-{transaction.scope}"
        self._prefix = prefix
        self._transaction = transaction
        self._own_marker = (transaction.token, transaction.epoch)

    def combine(self, infos: Sequence[Json]) -> Json:
        if not infos:
            return None
        info = {
            "servers": self._client.servers,
            "name": self._name,
            "topic": min(info["topic"] for info in infos),
            "max_bytes": min(info["max_bytes"] for info in infos),
            "files": {info["file"]: info["bytes"] for info in infos},
        }
        if self._transaction.is_resumed:
            self._check_staged(info)
        # A first, empty marker proves that transactions work, and lets `commit` tell "never" from "expired".
        marker = read_marker(self._client, self._name)
        if marker is None:
            with _transaction(self._client, info) as sender:
                marker = read_marker(self._client, self._name, stable=True) or _NOTHING_YET
                _commit_with_marker(self._client, sender, info, marker)
        if marker >= self._own_marker:
            raise SeaTunnelError(
                "Kafka holds a later commit than the job's state knows of, as after a restore from a backup. "
                "Put the current state back, or run `seatunnel state reset`."
            )
        if lineage := self._transaction.lineage:
            note = json.dumps({"format": MARKER_FORMAT, "scope": self._transaction.scope})
            with suppress(ConfigError):
                self._client.alter_group(
                    f"{self._prefix}-{lineage}", [TopicPartition(info["topic"], 0, 0, note)]
                )
        return info

    def commit(self, info: Json) -> None:
        if info is None:
            return
        client = self._client.for_servers(info["servers"])
        # Asked first without a transaction, so that a stale run does not break into that of a live one.
        if (read_marker(client, info["name"]) or _NOTHING_YET) >= self._own_marker:
            return
        with _transaction(client, info) as sender:
            marker = read_marker(client, info["name"], stable=True)
            if marker is None:
                raise SeaTunnelError(
                    f"the commit marker in the group {info['name']!r} has expired or was deleted, so there "
                    "is no telling whether this epoch was sent. Look in the topic before sending it again."
                )
            if marker < self._own_marker:
                for records in self._staged_records(info):
                    sender.send(records)
            _commit_with_marker(client, sender, info, max(marker, self._own_marker))

    def _staged_records(self, info: Json) -> Iterator[pa.RecordBatch]:
        self._check_staged(info)
        for name in info["files"]:
            yield from read_arrow_file(self._folder / name)

    def _check_staged(self, info: Json) -> None:
        for name, size in info["files"].items():
            path = self._folder / name
            if not path.exists() or path.stat().st_size != size:
                raise StagingLostError(f"Kafka at {info['servers']}", path)


def find_markers(client: KafkaClient, prefix: str, transaction: Transaction) -> list[Marker]:
    """Find the marker of the transaction's own scope or, if it has none, those of other states of the job."""

    def markers_of(scope: str) -> list[Marker]:
        marker = read_marker(client, f"{prefix}-{scope}") or _NOTHING_YET
        return [] if marker == _NOTHING_YET else [Marker(scope, *marker)]

    own = markers_of(transaction.scope)
    if own or not transaction.lineage:
        return own
    try:
        notes = client.group_offsets(f"{prefix}-{transaction.lineage}")
        scopes = {json.loads(note.metadata or "")["scope"] for note in notes} - {transaction.scope}
        return [marker for scope in sorted(scopes) for marker in markers_of(scope)]
    except (ConfigError, ValueError, LookupError, TypeError):
        return []


def read_marker(client: KafkaClient, name: str, *, stable: bool = False) -> tuple[int, int] | None:
    """The token and the epoch of the last commit in the group `name`, or None if the group has no marker.

    With `stable`, it first waits for any open transaction that would change the marker.
    """
    markers = []
    for offset in client.group_offsets(name, stable=stable):
        try:
            marker = json.loads(offset.metadata or "")
            check_marker_format(marker["format"], MARKER_FORMAT, f"the group {name!r}")
            markers.append((marker["token"], marker["epoch"]))
        except (ValueError, LookupError, TypeError):
            raise SeaTunnelError(
                f"the group {name!r} holds an offset that is not a commit marker. Delete the group, "
                "and let no consumer use it."
            ) from None
    return max(markers, default=None)


@contextmanager
def _transaction(client: KafkaClient, info: Json) -> Iterator[Sender]:
    """Begin the sink's Kafka transaction, which ends that of any earlier run. An error aborts it."""
    sender = Sender(client, info["max_bytes"], _DEFAULTS, transactional_id=info["name"])
    with client.errors("run a transaction"):
        sender.producer.init_transactions(client.timeout)
        sender.producer.begin_transaction()
        try:
            yield sender
        except BaseException:
            # Left open, it would hold up every read_committed consumer until the next run.
            with suppress(KafkaException):
                sender.producer.abort_transaction(min(5, client.timeout))
            raise


def _commit_with_marker(client: KafkaClient, sender: Sender, info: Json, marker: tuple[int, int]) -> None:
    """Add the marker to the open transaction, and commit both."""
    sender.flush()
    token, epoch = marker
    text = json.dumps({"format": MARKER_FORMAT, "token": token, "epoch": epoch})
    # The group's description comes only from a consumer. This one is given no broker.
    with closing(Consumer({"group.id": info["name"], "log_level": 0})) as consumer:
        group = consumer.consumer_group_metadata()
    offsets = [TopicPartition(info["topic"], 0, 0, text)]
    sender.producer.send_offsets_to_transaction(offsets, group, client.timeout)
    sender.commit()
