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

from seatunnel_connectors.kafka.client import Cluster
from seatunnel_connectors.kafka.sender import Sender
from seatunnel_core.api import ConfigError, Json, SeaTunnelError, SinkAggregatedCommitter, Transaction
from seatunnel_core.kit.continuity import Marker

MARKER_FORMAT = 1
_NOTHING_YET = (0, 0)
# The most that a broker allows by default. A whole batch load has to be sent within it.
_DEFAULTS = {"transaction.timeout.ms": 900_000}


class KafkaCommitter(SinkAggregatedCommitter):
    def __init__(self, cluster: Cluster, folder: Path, prefix: str, transaction: Transaction) -> None:
        self._cluster = cluster
        self._folder = folder
        self._name = f"{prefix}-{transaction.scope}"
        self._prefix = prefix
        self._transaction = transaction
        self._mine = (transaction.token, transaction.epoch)

    def combine(self, infos: Sequence[Json]) -> Json:
        if not infos:
            return None
        info = {
            "servers": self._cluster.servers,
            "name": self._name,
            "topic": min(info["topic"] for info in infos),
            "max_bytes": min(info["max_bytes"] for info in infos),
            "files": {info["file"]: info["bytes"] for info in infos},
        }
        # A first, empty marker proves that transactions work, and lets `commit` tell "never" from "expired".
        if (marker := read_marker(self._cluster, self._name)) is None:
            with _transaction(self._cluster, info) as sender:
                marker = read_marker(self._cluster, self._name, stable=True) or _NOTHING_YET
                _finish(self._cluster, sender, info, marker)
        if marker >= self._mine:
            raise SeaTunnelError(
                "Kafka holds a later commit than the job's state knows of, as after a restore from a backup. "
                "Put the current state back, or run `seatunnel state reset`."
            )
        if lineage := self._transaction.lineage:
            note = json.dumps({"format": MARKER_FORMAT, "scope": self._transaction.scope})
            with suppress(ConfigError):
                self._cluster.alter_group(
                    f"{self._prefix}-{lineage}", [TopicPartition(info["topic"], 0, 0, note)]
                )
        return info

    def commit(self, info: Json) -> None:
        if info is None:
            return
        cluster = self._cluster.at(info["servers"])
        # Asked first without a transaction, so that a stale run does not break into that of a live one.
        if (read_marker(cluster, info["name"]) or _NOTHING_YET) >= self._mine:
            return
        with _transaction(cluster, info) as sender:
            if (marker := read_marker(cluster, info["name"], stable=True)) is None:
                raise SeaTunnelError(
                    f"the commit marker in the group {info['name']!r} has expired or was deleted, so there "
                    "is no telling whether this epoch was sent. Look in the topic before sending it again."
                )
            if marker < self._mine:
                for records in self._staged(info["files"]):
                    sender.send(records)
            _finish(cluster, sender, info, max(marker, self._mine))

    def _staged(self, files: dict[str, int]) -> Iterator[pa.RecordBatch]:
        for name, size in files.items():
            path = self._folder / name
            if not path.exists() or path.stat().st_size != size:
                raise SeaTunnelError(f"the staged file {path} has vanished or changed, and was not sent.")
            with pa.OSFile(str(path)) as file:
                yield from pa.ipc.open_stream(file)


def find_markers(cluster: Cluster, prefix: str, transaction: Transaction) -> list[Marker]:
    """The marker of the transaction's own scope or, if it has none, those of other states of the job."""

    def markers_of(scope: str) -> list[Marker]:
        marker = read_marker(cluster, f"{prefix}-{scope}") or _NOTHING_YET
        return [] if marker == _NOTHING_YET else [Marker(scope, *marker)]

    if (own := markers_of(transaction.scope)) or not transaction.lineage:
        return own
    try:
        notes = cluster.group_offsets(f"{prefix}-{transaction.lineage}")
        scopes = {json.loads(note.metadata or "")["scope"] for note in notes} - {transaction.scope}
        return [marker for scope in sorted(scopes) for marker in markers_of(scope)]
    except (ConfigError, ValueError, LookupError, TypeError):
        return []


def read_marker(cluster: Cluster, name: str, *, stable: bool = False) -> tuple[int, int] | None:
    """The token and the epoch of the last commit."""
    markers = []
    for offset in cluster.group_offsets(name, stable=stable):
        try:
            marker = json.loads(offset.metadata or "")
            if marker["format"] > MARKER_FORMAT:
                raise SeaTunnelError(
                    f"the commit marker in the group {name!r} is from a later release. Upgrade."
                )
            markers.append((marker["token"], marker["epoch"]))
        except (ValueError, LookupError, TypeError):
            raise SeaTunnelError(
                f"the group {name!r} holds an offset that is not a commit marker. Delete the group, "
                "and let no consumer use it."
            ) from None
    return max(markers, default=None)


@contextmanager
def _transaction(cluster: Cluster, info: Json) -> Iterator[Sender]:
    sender = Sender(cluster, info["max_bytes"], _DEFAULTS, transactional_id=info["name"])
    with cluster.errors("run a transaction"):
        sender.producer.init_transactions(cluster.timeout)
        sender.producer.begin_transaction()
        try:
            yield sender
        except BaseException:
            # Left open, it would hold up every read_committed consumer until the next run.
            with suppress(KafkaException):
                sender.producer.abort_transaction(min(5, cluster.timeout))
            raise


def _finish(cluster: Cluster, sender: Sender, info: Json, marker: tuple[int, int]) -> None:
    sender.flush()
    text = json.dumps({"format": MARKER_FORMAT, "token": marker[0], "epoch": marker[1]})
    # The group's description comes only from a consumer. This one is given no broker.
    with closing(Consumer({"group.id": info["name"], "log_level": 0})) as consumer:
        group = consumer.consumer_group_metadata()
    offsets = [TopicPartition(info["topic"], 0, 0, text)]
    sender.producer.send_offsets_to_transaction(offsets, group, cluster.timeout)
    sender.commit()
