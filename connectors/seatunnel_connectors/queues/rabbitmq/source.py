"""The RabbitMQ source."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Sequence

from seatunnel_connectors.queues.partitions import Broker, Page, Partition
from seatunnel_connectors.queues.rabbitmq.client import Client
from seatunnel_connectors.queues.rabbitmq.intake import MessageSpool, refuse_unfit, take
from seatunnel_connectors.queues.rabbitmq.options import QueueOptions, RabbitSourceOptions
from seatunnel_connectors.queues.source import QueueSource
from seatunnel_core.api import ConfigError, Dataset, Json, Reach, SeaTunnelError, SourceSplit, TableId

log = logging.getLogger("seatunnel.queues")


class RabbitSource(QueueSource[QueueOptions, RabbitSourceOptions]):
    """Reads queues by way of spools on disk, since an acknowledgement cannot wait for another process."""

    may_repeat_rows = True  # a crash can come between the spool and the acknowledgement

    def check_config(self) -> None:
        if self.options.queue_name and self.options.tables_configs:
            raise ConfigError("give either `queue_name` or `tables_configs`.", option="queue_name")
        super().check_config()

    def begin_run(self, state_id: str, splits: Sequence[SourceSplit]) -> None:
        super().begin_run(state_id, splits)
        own = {self.spool_of(table.options.queue_name or "") for table in self.tables.values()}
        for spool in set(map(MessageSpool, self.job.storage.glob("*/"))) - own:
            if (extent := spool.extent()) and extent.stop > extent.start:
                log.warning(
                    "%s holds %d messages of a queue that the job no longer reads, and the broker has no "
                    "copy. To deliver them, run once with the former `queue_name`",
                    spool.folder,
                    extent.stop - extent.start,
                )

    def spool_of(self, queue: str) -> MessageSpool:
        """The spool of a queue."""
        # A queue's name may have any character, and names that differ only in case are different queues.
        return MessageSpool(self.job.storage / hashlib.sha256(queue.encode()).hexdigest()[:16])

    def connect(self) -> Broker[QueueOptions]:
        return _Queues(self)

    def check_table(self, table: QueueOptions) -> None:
        if not table.queue_name:
            raise ConfigError("the option 'queue_name' is required. Add it.")

    def name_table(self, table: QueueOptions) -> TableId:
        return TableId(table.queue_name or "") if self.options.tables_configs else self.job.default_table_id

    def datasets_of(self, table: QueueOptions) -> Sequence[Dataset]:
        return [self.options.dataset(table.queue_name or "")]

    def describe_place(self, name: str, position: Json) -> str:
        return f"queue {name} after {position['offset'] if position else 0:,} messages"

    def is_bounded(self, table: QueueOptions) -> bool:
        return self.options.ends or super().is_bounded(table)

    def is_incremental(self) -> bool:
        return True

    def get_reach(self) -> Reach:
        return Reach.SHARED_STORAGE

    def check_full_refresh(self) -> None:
        raise ConfigError("a queue does not keep what has been read. Run without a full refresh.")


class _Queues(Broker[QueueOptions]):
    """The queues of one virtual host."""

    def __init__(self, source: RabbitSource) -> None:
        self._source = source
        self._client = Client(source.options, source.job)

    def find_partitions(self, table: QueueOptions) -> Sequence[str]:
        name = table.queue_name or ""
        if self._client.count(name) is None:
            raise self._client.missing(name)
        return [name]

    def partition(self, name: str, table: QueueOptions) -> Partition:
        return _SpooledQueue(self._source, self._client, name)

    def close(self) -> None:
        self._client.close()


class _SpooledQueue(Partition):
    """A queue behind its spool. A position is one in the spool, or None for whatever that starts with."""

    def __init__(self, source: RabbitSource, client: Client, name: str) -> None:
        self._source = source
        self._client = client
        self._name = name
        self._spool = source.spool_of(name)
        self._left_to_take: int | None = None
        """In a bounded read, what remains of the messages that the queue had as it began."""

    def first(self) -> Json:
        return None

    def start(self) -> Json:
        if not (self._source.is_in_a_run or self._source.is_previewed):
            raise ConfigError("reading a queue removes its messages, so only a run of the job may do that.")

    def end(self) -> Json:
        return "drained"

    def count_after(self, position: Json) -> int:
        extent = self._spool.extent()
        if position and (extent is None or extent.id != position["spool"]):
            raise SeaTunnelError(
                f"the spool in {self._spool.folder} is gone, with any messages that were taken and not yet "
                "committed. Give every run the same state folder. To go on, run `seatunnel state reset`."
            )
        return self._count_ready() + (extent.stop - extent.offset_of(position) if extent else 0)

    def _count_ready(self) -> int:
        if (count := self._client.count(self._name)) is None:
            raise self._client.missing(self._name)
        return count

    def hold(self, position: Json) -> None:
        refuse_unfit(self._client, self._name)
        with self._spool.as_sole_writer():
            pass  # that has made it. Two runs that add to it do no harm

    def fetch(self, position: Json, end: Json, limit: int) -> Page:
        extent = self._spool.extent()
        if self._source.is_previewed:
            # Even a look would count as a delivery, and a quorum queue drops a message after twenty.
            return Page([], position, is_caught_up=True)
        if extent is None:
            raise SeaTunnelError(f"the spool in {self._spool.folder} was removed during the run.")
        offset = extent.offset_of(position)
        if offset == extent.stop:
            if not (wanted := self._count_wanted(is_bounded=end is not None)):
                return Page([], position, is_caught_up=True)
            count = min(wanted, limit, self._source.options.prefetch_count or limit)
            taken = len(take(self._client, self._name, count, self._spool))
            if self._left_to_take is not None:
                self._left_to_take -= taken
        # From the spool even now, since a run that has lost its lease may have added to it too.
        values = self._spool.read(offset, limit)
        after = extent.position_at(offset + len(values)) if values else position
        return Page(values, after, False, lambda index: f"queue {self._name} message {offset + index + 1}")

    def _count_wanted(self, *, is_bounded: bool) -> int:
        ready = self._count_ready()
        if is_bounded and self._left_to_take is None:
            self._left_to_take = ready
        return ready if self._left_to_take is None else min(ready, self._left_to_take)

    def release(self, position: Json) -> None:
        self._spool.trim(position)
