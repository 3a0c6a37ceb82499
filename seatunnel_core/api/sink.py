"""The sink roles of SeaTunnel's connector V2. A sink that cannot stage needs only `SimpleSink`."""

from __future__ import annotations

import enum
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from seatunnel_core.api.continuity import TargetStatus
from seatunnel_core.api.errors import ConfigError, DataError
from seatunnel_core.api.placeholders import fill_placeholders
from seatunnel_core.api.plugin import Dataset, Json, OptionsT, Plugin
from seatunnel_core.api.source import Source
from seatunnel_core.api.table import Batch, ColumnChange, Event, RawBatch, RowKind, Table
from seatunnel_core.api.table_id import TableId
from seatunnel_core.api.window import Window


class Guarantee(enum.Enum):
    """What a failure and the next run may do to a sink's rows. See docs/guarantees.md."""

    EXACTLY_ONCE = "exactly once"
    REPEAT_SAFE = "repeat-safe by key"
    AT_LEAST_ONCE = "at least once"


class SchemaSaveMode(enum.StrEnum):
    """What to do about the target itself. The job knows of it only by the option `schema_save_mode`."""

    CREATE_SCHEMA_WHEN_NOT_EXIST = "CREATE_SCHEMA_WHEN_NOT_EXIST"
    RECREATE_SCHEMA = "RECREATE_SCHEMA"
    ERROR_WHEN_SCHEMA_NOT_EXIST = "ERROR_WHEN_SCHEMA_NOT_EXIST"
    IGNORE = "IGNORE"


class DataSaveMode(enum.StrEnum):
    """What to do about the rows in the target. The sink applies it at the commit of a `first_load`.

    Name the option `data_save_mode`: the job's guards for an overwrite go by it. A full refresh or a
    partition sets it to DROP_DATA, unless it is CUSTOM_PROCESSING or the block has a `query`.
    """

    APPEND_DATA = "APPEND_DATA"
    DROP_DATA = "DROP_DATA"
    ERROR_WHEN_DATA_EXISTS = "ERROR_WHEN_DATA_EXISTS"
    CUSTOM_PROCESSING = "CUSTOM_PROCESSING"


class TableMode(enum.StrEnum):
    """Provisional. How a target is kept in step with its input. It takes the place of `data_save_mode`."""

    mirror = "mirror"
    """The target ends equal to the input."""
    soft_delete = "soft_delete"
    """The same, but a removed row stays, with the time of its removal."""
    history = "history"
    """Every version of a row stays, with the times between which it held."""


@dataclass(frozen=True)
class Capabilities:
    """What a sink can do. A job that needs more is refused."""

    guarantee: Guarantee
    row_kinds: frozenset[RowKind] = frozenset(RowKind)
    save_modes: frozenset[SchemaSaveMode | DataSaveMode] = frozenset()
    """APPEND_DATA, CREATE_SCHEMA_WHEN_NOT_EXIST and IGNORE need not be named."""
    unchanged_cells: bool = False
    """Whether it keeps what is there for `Batch.unchanged`. If not, it gets such cells only in removals."""
    column_changes: frozenset[ColumnChange] = frozenset()
    """Provisional. The kinds of schema change that it applies. The conformance suite holds it to them."""
    native_text: str | None = None
    """Provisional. The kind of `Column.native_type` whose values it also takes as that system's own text."""
    table_modes: frozenset[TableMode] = frozenset()
    """Provisional. The table modes that it can keep."""
    starts_tables_alone: bool = False
    """Provisional. Whether it goes by `Transaction.starts`, and so can overwrite only some of its tables."""


@dataclass(frozen=True)
class Rule:
    """What a sink demands of a table before any sink commits. Dagster shows it as an asset check."""

    name: str
    """Set it as the `rule` of the error that says it is broken."""
    description: str


@dataclass(frozen=True)
class Transaction:
    """One sink's part in one epoch. Within a `scope`, a later one has a greater (token, epoch)."""

    scope: str
    """Letters, digits and `_`, unique to this sink in this life of the job's state."""
    token: int
    """The run's fencing token."""
    epoch: int
    first_load: bool
    """Whether save modes apply. False when the epoch continues a stream or an incremental load."""
    lineage: str = field(default="", compare=False)
    """Provisional. Hex digits that are the same in every life of the state, if the load is incremental.

    A committer has it, and `baselines`, only in `combine`.
    """
    baselines: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Provisional. By table id, what `Sink.take_baselines` gave."""
    starting: frozenset[str] = field(default=frozenset(), compare=False)
    """Provisional. The ids of the tables to which save modes apply, though it is no `first_load`."""
    whole: frozenset[str] = field(default=frozenset(), compare=False)
    """Provisional. The ids of the tables of which the epoch has every row. A table mode removes the rest."""
    earlier_columns: Mapping[str, Mapping[str, str]] = field(default_factory=dict, compare=False)
    """Provisional. For a table with a table mode, the type of each column at the last commit."""
    run_id: str = field(default="", compare=False)
    """Provisional. The run's id, in the transaction that `Transform.begin_epoch` gets."""
    began: float = field(default=0, compare=False)
    """Provisional. When the epoch began, in seconds since 1970. It is 0 outside an epoch."""
    is_resumed: bool = field(default=False, compare=False)
    """Provisional. Whether an earlier run has staged some of it, so that `combine` must find that there."""
    may_be_lost: bool = field(default=False, compare=False)
    """Provisional. Whether it is a batch's only commit, whose rows need not be durable before it is made.

    If they are gone by then, `commit` raises the kit's CommitLostError, and they are read again.
    """

    def starts(self, table: TableId) -> bool:
        """Provisional. Whether save modes apply to this table. A committer knows it only in `combine`."""
        return self.first_load or str(table) in self.starting

    @property
    def name(self) -> str:
        """Text that no other transaction has, to start the names of its staging with."""
        return f"{self.scope}_{self.token}_{self.epoch}"

    def covers(self, name: str) -> bool:
        """Whether `name` starts with the name of a transaction of this run or of an older one."""
        match = re.match(rf"{self.scope}_(\d+)_\d+", name)
        return match is not None and int(match[1]) <= self.token


@dataclass(frozen=True)
class WriterContext:
    """What a writer knows of itself. Each try of a subtask, and each round, has another `attempt`."""

    transaction: Transaction
    subtask: int
    attempt: int
    restored_states: Mapping[int, Json] = field(default_factory=dict)
    """By subtask, the last committed `snapshot_state` of a stream or an incremental load."""
    round: int = 0
    """Provisional. How often the load has paused to save its progress. A later round has later rows."""

    @property
    def name(self) -> str:
        """A name to stage under, which no other writer ever has."""
        return f"{self.transaction.name}_{self.subtask}_{self.attempt}"


class SinkWriter(ABC):
    """Writes one subtask's rows for one epoch, from one thread. It is created when the first rows arrive."""

    @abstractmethod
    def write(self, batch: Batch) -> None:
        """Take rows of any of the sink's tables. They need not be durable until `prepare_commit`."""

    def write_raw(self, batch: RawBatch) -> None:
        """Provisional. As `write`, for a table that `Sink.accept_raw` has named. Batches may come too."""
        raise NotImplementedError

    def apply_event(self, event: Event) -> None:
        """Apply a schema change or a truncate, in order with the batches."""
        raise DataError(f"table {event.table.id} had a {type(event).__name__}, which this sink cannot apply.")

    def prepare_commit(self) -> Json:
        """Make everything written durable, and return what the committers need to publish it, or None.

        Prove here all that can be proved, so that the commit has no reason to refuse.
        """

    def snapshot_state(self) -> Json:
        """State for the writers of the next epoch, or None. Called after `prepare_commit`."""

    def abort_prepare(self) -> None:
        """Undo what this attempt wrote, if that is possible, since it has failed. `close` follows."""

    def close(self) -> None:
        """Let go of what the writer has open. It is always called last."""


class SinkCommitter(ABC):
    """Publishes each subtask's work by itself."""

    @abstractmethod
    def commit(self, info: Json) -> None:
        """Publish what one `prepare_commit` returned. After a crash it is called again: be idempotent."""

    def abort(self, info: Json) -> None:
        """Undo one `prepare_commit`, since the epoch has failed before its decision."""


class SinkAggregatedCommitter(ABC):
    """Publishes the work of all subtasks in one place, after their own committers. Prefer this one."""

    @abstractmethod
    def combine(self, infos: Sequence[Json]) -> Json:
        """Merge what the writers prepared, which may be nothing, into one commit info. Publish nothing.

        This is the gate: raise, and no sink of the job commits.
        """

    @abstractmethod
    def commit(self, info: Json) -> None:
        """Publish, idempotently. If the staged data is neither there nor published, raise.

        A later run may call this without `prepare`, and with other variables in its options.
        So `info` has to say where the data goes.
        """

    def abort(self, info: Json) -> None:
        """Undo `combine`, since the epoch has failed between it and the decision."""


class Sink(Plugin[OptionsT]):
    """One block of the job file's `sink`. One instance serves every table that reaches it."""

    tables: Sequence[Table] = ()
    """The input tables. Their columns are known by the time of `prepare`."""

    @abstractmethod
    def get_capabilities(self) -> Capabilities:
        """What the sink can do, by the options alone."""

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        """What `table` is written to, by the options alone."""
        return ()

    def check_table(self, table: Table) -> None:
        """Raise ConfigError if the options do not fit this table's columns. Must open no connection."""

    def get_rules(self, table: Table) -> Sequence[Rule]:
        """What the sink demands of this table's rows, by the options alone."""
        return ()

    @classmethod
    def options_to_overwrite(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Provisional. The options to set over the `given` ones, for a full refresh or for a partition.

        The default is what `DataSaveMode` describes. Return none if the sink cannot overwrite.
        """
        runs_own_sql = str(given.get("data_save_mode")).upper() == "CUSTOM_PROCESSING" or "query" in given
        if runs_own_sql or "data_save_mode" not in cls.options_class.fields_by_key():
            return {}
        return {"data_save_mode": DataSaveMode.DROP_DATA.name}

    def replaces_by_key(self) -> bool:
        """Provisional. Whether, by the options alone, a row replaces the one that has its key."""
        return bool(getattr(self.options, "primary_keys", None))

    def get_key(self, table: Table) -> tuple[str, ...]:
        """Provisional. The columns by which this table's rows are replaced and deleted. There may be none."""
        return ()

    def get_table_mode(self, table: Table) -> TableMode | None:
        """Provisional. The mode that the options give this table, if any."""
        return None

    def check_window(self, window: Window) -> None:
        """Raise ConfigError unless DROP_DATA will replace only `job.window`.

        Called if the job has partitions.
        """
        if any(map(self.get_datasets, self.tables)):
            raise ConfigError(
                "it cannot replace one partition. Choose another sink, or remove the partitions."
            )

    def written_part(self, table: Table) -> Table:
        """Provisional. The table with only the columns that are written. By default that is all."""
        return table

    def create_source(self, table: Table) -> Source[Any] | None:
        """A source of what has been written of `table`: of `job.window` alone, if that is set.

        Under a table mode, it has only the rows that are current.
        """
        return None

    def check_target(self, transaction: Transaction) -> None:
        """Raise if the target as it is rules this load out. Called before data moves. Must not write."""

    def inspect_targets(self, transaction: Transaction) -> Mapping[TableId, TargetStatus]:
        """Provisional. The target of each table as it is now, for the check of continuity. Must not write.

        A sink that reports markers stores one, with the scope and the lineage, in every commit that has rows.
        It is called as a run begins and, if the load is incremental, around each commit.
        """
        return {}

    def take_baselines(self, transaction: Transaction, tables: Collection[TableId]) -> Mapping[TableId, str]:
        """Provisional. A digest of each of these targets, which the job is about to read and then overwrite.

        The sink raises TransientError at the gate if one has changed since: the change would be lost.
        """
        return {}

    def accept_raw(self, encoding: str, transaction: Transaction) -> Collection[TableId]:
        """Provisional. The tables whose rows its writers can take in this encoding, by `write_raw`.

        It is asked before data moves, and only if nothing else in the job looks at the source's rows.
        """
        return ()

    def find_obstacle_to_resuming(self) -> str | None:
        """Provisional. Why, by the options alone, one run cannot publish what another has staged.

        The words follow the sink's name. There is none if each writer stages under its own name.
        """
        return None

    def can_combine_again(self, transaction: Transaction) -> bool:
        """Provisional. Whether `combine` leaves the staging as it is. If not, a savepoint ends there."""
        return self.create_aggregated_committer(transaction) is None

    def options_for(self, table: Table) -> OptionsT:
        """The options, with `${table_name}` and the other placeholders filled in for `table`."""
        return self.options.model_copy(update={k: fill_placeholders(v, table) for k, v in self.options})

    @abstractmethod
    def create_writer(self, context: WriterContext) -> SinkWriter:
        """Make the writer of one subtask, for one attempt at one epoch."""

    def create_committer(self, transaction: Transaction) -> SinkCommitter | None:
        """Make the committer of each subtask's own work, if the sink has one."""
        return None

    def create_aggregated_committer(self, transaction: Transaction) -> SinkAggregatedCommitter | None:
        """Make the committer of all the subtasks' work, if the sink has one."""
        return None

    def discard_staged(self, transaction: Transaction) -> None:
        """Find and remove all staging whose name `transaction.covers`.

        Called when a run begins and after each epoch, and only while no decided commit is waiting.
        """


class SimpleSink(Sink[OptionsT]):
    """A sink that writes straight to its target, so that a failed run may repeat rows."""

    @abstractmethod
    def write_batch(self, batch: Batch) -> None:
        """Deliver the rows before returning. Subtasks call this at the same time."""

    def get_capabilities(self) -> Capabilities:
        return Capabilities(Guarantee.AT_LEAST_ONCE)

    def create_writer(self, context: WriterContext) -> SinkWriter:
        return _DirectWriter(self)


class _DirectWriter(SinkWriter):
    """Passes each batch to a SimpleSink."""

    def __init__(self, sink: SimpleSink[Any]) -> None:
        self._sink = sink

    def write(self, batch: Batch) -> None:
        self._sink.write_batch(batch)
