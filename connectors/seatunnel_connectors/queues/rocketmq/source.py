"""The RocketMQ source."""

from __future__ import annotations

import time
from collections.abc import Sequence

from seatunnel_connectors.queues.options import split_names
from seatunnel_connectors.queues.partitions import START_AGAIN, Broker, Page, Partition
from seatunnel_connectors.queues.rocketmq.client import Client, Queue, Reply, Request, Status
from seatunnel_connectors.queues.rocketmq.messages import identify, unpack
from seatunnel_connectors.queues.rocketmq.options import RocketSourceOptions, TopicOptions
from seatunnel_connectors.queues.source import QueueSource
from seatunnel_connectors.queues.tables import QueueTable
from seatunnel_core.api import ConfigError, Dataset, Json, SeaTunnelError, TableId, TransientError
from seatunnel_core.kit.messages import suggest

_FROM_GROUP = "CONSUME_FROM_GROUP_OFFSETS"
_WITH_SUBSCRIPTION = 0x4
_MOST_PULLED = 512
_NOTHING_PULLED = (Status.PULL_NOT_FOUND, Status.PULL_RETRY_IMMEDIATELY, Status.PULL_OFFSET_MOVED)


class RocketSource(QueueSource[TopicOptions, RocketSourceOptions]):
    """Reads RocketMQ topics by offset, and moves a consumer group after each commit."""

    def check_config(self) -> None:
        if self.options.topics and self.options.tables_configs:
            raise ConfigError("give either `topics` or `tables_configs`.", option="topics")
        super().check_config()

    def connect(self) -> Broker[TopicOptions]:
        return _Topics(self.options)

    def check_table(self, table: TopicOptions) -> None:
        if not split_names(table.topics):
            raise ConfigError("the option 'topics' is required. Add it.")
        if table.start_mode == "CONSUME_FROM_TIMESTAMP" and table.start_timestamp is None:
            raise ConfigError("this start mode needs `start.mode.timestamp`. Add it.", option="start.mode")
        if table.start_mode == "CONSUME_FROM_SPECIFIC_OFFSETS" and not table.start_offsets:
            raise ConfigError("this start mode needs `start.mode.offsets`. Add it.", option="start.mode")

    def name_table(self, table: TopicOptions) -> TableId:
        topic = split_names(table.topics)[0]
        return TableId(topic) if self.options.tables_configs else self.job.default_table_id

    def datasets_of(self, table: TopicOptions) -> Sequence[Dataset]:
        return [self.options.dataset(topic, "topics") for topic in split_names(table.topics)]

    def describe_place(self, name: str, position: Json) -> str:
        return f"{name} at offset {position['offset']}"

    def filter_of(self, table: QueueTable[TopicOptions]) -> str | None:
        tags = sorted(split_names(table.options.tags))
        return f"{tags} {super().filter_of(table)}" if tags else super().filter_of(table)

    def get_discovery_millis(self) -> int:
        return self.options.discovery_millis

    def _start_modes(self) -> set[str]:
        return {table.options.start_mode for table in self.tables.values()}

    def is_incremental(self) -> bool:
        follows_group = self.options.moves_group and _FROM_GROUP in self._start_modes()
        return self.options.incremental or follows_group or super().is_incremental()

    def starts_from_now(self) -> bool:
        return bool(self._start_modes() & {"CONSUME_FROM_LAST_OFFSET", _FROM_GROUP})

    def check_full_refresh(self) -> None:
        if self.starts_from_now():
            reason = "this mode would not read the earlier messages again. Set CONSUME_FROM_FIRST_OFFSET."
            raise ConfigError(reason, option="start.mode")


class _Topics(Broker[TopicOptions]):
    """The topics of one cluster."""

    def __init__(self, options: RocketSourceOptions) -> None:
        self._options = options
        self._client = Client(options)

    def find_partitions(self, table: TopicOptions) -> Sequence[str]:
        queues = [queue for topic in split_names(table.topics) for queue in self._client.queues(topic)]
        names = {f"{queue.topic}-{queue.number}" for queue in queues}
        if table.start_mode == "CONSUME_FROM_SPECIFIC_OFFSETS":
            for name in table.start_offsets.keys() - names:
                reason = f"the table reads no queue {name!r}.{suggest(name, sorted(names), 'queues')}"
                raise ConfigError(reason, option="start.mode.offsets")
        return list(map(str, queues))

    def partition(self, name: str, table: TopicOptions) -> Partition:
        return _QueuePartition(self._client, Queue.parse(name), self._options, table)

    def close(self) -> None:
        self._client.close()


class _QueuePartition(Partition):
    """A position has the offset of the next message, and the mark of the one before.

    A topic has no id, so only that mark tells it from one that was made anew.
    """

    def __init__(
        self, client: Client, queue: Queue, options: RocketSourceOptions, table: TopicOptions
    ) -> None:
        self._client = client
        self._queue = queue
        self._options = options
        self._table = table
        self._tags = frozenset(tag.encode() for tag in split_names(table.tags))

    def _offset(self, request: Request, **fields: object) -> int:
        return int(self._client.ask(self._queue, request, b"", (), **fields).fields["offset"])

    def _pull(self, offset: int, count: int) -> Reply:
        return self._client.ask(
            self._queue,
            Request.PULL_MESSAGE,
            accept=_NOTHING_PULLED,
            consumerGroup=self._options.group,
            queueOffset=offset,
            maxMsgNums=min(count, _MOST_PULLED),
            sysFlag=_WITH_SUBSCRIPTION,
            subscription="*",  # the broker compares only hashes of tags, so they are compared here
            expressionType="TAG",
            subVersion=0,
            commitOffset=0,
            suspendTimeoutMillis=0,
        )

    def _position_at(self, offset: int) -> Json:
        stored = self._pull(offset - 1, 1).body if offset > 0 else b""
        found, mark = identify(stored) if stored else (None, None)
        return {"offset": offset, "mark": mark if found == offset - 1 else None}

    def first(self) -> Json:
        return self._position_at(self._first_offset())

    def _first_offset(self) -> int:
        return max(0, self._offset(Request.GET_MIN_OFFSET))

    def end(self) -> int:
        return self._offset(Request.GET_MAX_OFFSET)

    def start(self) -> Json:
        return self._position_at(self._start_offset())

    def _start_offset(self) -> int:
        table, queue = self._table, self._queue
        if table.start_mode == "CONSUME_FROM_LAST_OFFSET":
            return self.end()
        if table.start_mode == "CONSUME_FROM_TIMESTAMP":
            if (table.start_timestamp or 0) > time.time() * 1000:
                reason = "the start is in the future. Give milliseconds since 1970, up to now."
                raise ConfigError(reason, option="start.mode.timestamp")
            return self._offset(Request.SEARCH_OFFSET_BY_TIMESTAMP, timestamp=table.start_timestamp)
        if table.start_mode == "CONSUME_FROM_SPECIFIC_OFFSETS":
            return table.start_offsets.get(f"{queue.topic}-{queue.number}", self._first_offset())
        if table.start_mode == _FROM_GROUP:
            request, unknown = Request.QUERY_CONSUMER_OFFSET, [Status.QUERY_NOT_FOUND]
            reply = self._client.ask(queue, request, accept=unknown, consumerGroup=self._options.group)
            # A broker answers 0 for a group that it does not know, even if that offset has expired.
            return int(reply.fields.get("offset", 0)) or self._first_offset()
        return self._first_offset()

    def count_after(self, position: Json) -> int:
        offset = int(position["offset"])
        if offset < (first := self._first_offset()):
            fault = f"has expired: the messages before {first} were deleted"
        elif offset > (end := self.end()):
            fault = f"is past the end, {end}, as when a topic is made anew"
        else:
            self._check_mark(position)
            return end - offset
        raise self._lost(offset, fault)

    def _check_mark(self, position: Json) -> None:
        offset, mark = position["offset"], position["mark"]
        if mark and self._position_at(offset)["mark"] not in (None, mark):
            raise self._lost(offset, "follows another message than it did, as when a topic is made anew")

    def _lost(self, offset: int, fault: str) -> SeaTunnelError:
        return SeaTunnelError(f"offset {offset} of {self._queue} {fault}. {START_AGAIN}")

    def fetch(self, position: Json, end: Json, limit: int) -> Page:
        found: list[tuple[int, bytes]] = []
        offset = position["offset"]
        stop = offset + limit if end is None else min(offset + limit, end)
        is_caught_up = False
        while offset < stop and not is_caught_up:  # a broker gives 32 messages at a time, by default
            reply = self._pull(offset, stop - offset)
            if reply.status == Status.PULL_OFFSET_MOVED:
                self.count_after({"offset": offset, "mark": None})
                raise TransientError(f"{self._queue} has moved under the reader, at offset {offset}.")
            after = offset if reply.status == Status.PULL_NOT_FOUND else int(reply.fields["nextBeginOffset"])
            # A broker skips what its log has lost, some time before the queue's first offset shows that.
            if (given := identify(reply.body)[0] if reply.body else after) > offset:
                raise self._lost(offset, f"has expired: the messages before {given} were deleted")
            found += unpack(reply.body, self._tags)
            is_caught_up = after >= int(reply.fields["maxOffset"])
            if after <= offset:
                break
            offset = after
        if offset != position["offset"]:
            self._check_mark(position)
            position = self._position_at(offset)
        values = [body for _, body in found]
        is_caught_up = is_caught_up if end is None else offset >= end
        return Page(values, position, is_caught_up, lambda index: f"{self._queue} offset {found[index][0]}")

    def release(self, position: Json) -> None:
        if self._options.moves_group:
            request, offset = Request.UPDATE_CONSUMER_OFFSET, position["offset"]
            self._client.ask(self._queue, request, consumerGroup=self._options.group, commitOffset=offset)
