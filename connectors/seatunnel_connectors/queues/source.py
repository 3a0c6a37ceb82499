"""The source that the queues share."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import closing
from typing import Any, Generic, TypeVar

from seatunnel_connectors.queues.decoder import Decoder
from seatunnel_connectors.queues.enumerator import QueueEnumerator, stored_splits
from seatunnel_connectors.queues.partitions import Broker, TableT
from seatunnel_connectors.queues.reader import QueueReader
from seatunnel_connectors.queues.tables import QueueTable, find_partitions
from seatunnel_core import api
from seatunnel_core.api import Boundedness, ConfigError, Json, RowKind, SourceSplit, Table
from seatunnel_core.kit.messages import first_few
from seatunnel_core.kit.sql.row_filters import RowFilter

_OptionsT = TypeVar("_OptionsT", bound=api.Options)


class QueueSource(api.Source[_OptionsT], Generic[TableT, _OptionsT]):
    """Reads partitions, each from a position in the job's state, and releases messages once they commit.

    Its options are those of one table too, and have `tables_configs` for several. They are the last of the
    two type arguments, which is where a plugin's options class is found.
    """

    lag_unit = "messages"
    is_in_a_run = False
    """False in a check, in a sensor and in a worker, none of which may create anything."""

    @abstractmethod
    def connect(self) -> Broker[TableT]:
        """A client of the servers, which has opened nothing yet."""

    @abstractmethod
    def check_table(self, table: TableT) -> None:
        """Raise ConfigError if a table's options, laid over the source's, make no sense."""

    @abstractmethod
    def name_table(self, table: TableT) -> api.TableId:
        """The id of a table whose schema gives none."""

    @abstractmethod
    def datasets_of(self, table: TableT) -> Sequence[api.Dataset]:
        """What a table is read from."""

    @abstractmethod
    def describe_place(self, name: str, position: Json) -> str:
        """A partition and a position in it, in words."""

    def is_bounded(self, table: TableT) -> bool:
        """Whether the reading of a table ends by itself."""
        return self.job.mode is api.JobMode.BATCH

    def get_discovery_millis(self) -> int:
        """How often a running stream looks for new partitions. It never does unless this is over 0."""
        return 0

    def check_config(self) -> None:
        self.tables: dict[str, QueueTable[TableT]] = {}
        for options in self._options_of_tables():
            self.check_table(options)
            decoder = Decoder(options, self.name_table(options))
            if (name := str(decoder.table.id)) in self.tables:
                reason = f"two tables are called {name}. Give each its own `table` in its `schema`."
                raise ConfigError(reason, option="tables_configs")
            self.tables[name] = QueueTable(options, decoder, self.is_bounded(options))
        datasets = [dataset for table in self.tables.values() for dataset in self.datasets_of(table.options)]
        if repeated := [dataset for dataset in datasets if datasets.count(dataset) > 1]:
            reason = f"{repeated[0].key[-1]!r} is in two tables. Give one of them its own source."
            raise ConfigError(reason, option="tables_configs")

    def _options_of_tables(self) -> list[TableT]:
        """Each table's own options, laid over the source's."""
        shared: Any = self.options
        return [
            shared.model_copy(update={name: getattr(own, name) for name in own.model_fields_set})
            for own in shared.tables_configs
        ] or [shared]

    def begin_run(self, state_id: str, splits: Sequence[SourceSplit]) -> None:
        self.is_in_a_run = True

    def prepare(self) -> None:
        with closing(self.connect()) as broker:
            find_partitions(broker, self.tables)

    def get_tables(self) -> Sequence[Table]:
        return [table.decoder.table for table in self.tables.values()]

    def get_datasets(self, table: Table) -> Sequence[api.Dataset]:
        return self.datasets_of(self.tables[str(table.id)].options)

    def get_boundedness(self) -> Boundedness:
        ends = all(table.is_bounded for table in self.tables.values())
        return Boundedness.BOUNDED if ends else Boundedness.UNBOUNDED

    def get_row_kinds(self) -> frozenset[RowKind]:
        return frozenset(kind for table in self.tables.values() for kind in table.decoder.kinds)

    def get_row_filter(self) -> RowFilter | None:
        rules = [rule for table in self.tables.values() if (rule := self.filter_of(table))]
        return RowFilter("\n".join(rules)) if rules else None

    def filter_of(self, table: QueueTable[TableT]) -> str | None:
        """Text that changes when a table's filter does. None if all its messages pass."""
        return table.decoder.origins.rule

    def get_lag(self, state: Json, splits: Sequence[SourceSplit]) -> int | None:
        if state is None and self.starts_from_now():
            return None  # a run must fix the start, even if there is nothing to read
        known = {split.split_id: split.position for split in (*stored_splits(state), *splits)}
        lag = 0
        with closing(self.connect()) as broker:
            for name, table in find_partitions(broker, self.tables).items():
                partition = broker.partition(name, self.tables[table].options)
                lag += partition.count_after(known[name] if name in known else partition.first())
        return lag

    def describe_position(self, state: Json, splits: Sequence[SourceSplit]) -> str:
        places: dict[str, list[str]] = {}
        for split in sorted((*stored_splits(state), *splits), key=lambda split: split.split_id):
            place = self.describe_place(split.split_id, split.position)
            places.setdefault(split.spec["table"], []).append(place)
        prefix = "{}: " if len(self.tables) > 1 else ""
        lines = [prefix.format(table) + first_few(own) for table, own in places.items()]
        return "\n".join(lines) or "no partition yet"

    def create_enumerator(self, context: api.EnumeratorContext) -> QueueEnumerator:
        return self.restore_enumerator(context, None)

    def restore_enumerator(self, context: api.EnumeratorContext, state: Json) -> QueueEnumerator:
        seconds = max(self.get_discovery_millis(), 0) / 1000 or math.inf
        return QueueEnumerator(self.connect, self.tables, context, state, seconds, holds=self.is_in_a_run)

    def create_reader(self, context: api.ReaderContext) -> QueueReader:
        return QueueReader(self.connect(), self.tables, context)
