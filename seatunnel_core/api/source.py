"""The source roles of SeaTunnel's connector V2. Most connectors need only `SimpleSource`."""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from threading import Event as StopSignal
from typing import ClassVar, Protocol, TypeAlias

from seatunnel_core.api.bad_rows import BadRow
from seatunnel_core.api.errors import ConfigError
from seatunnel_core.api.plugin import Dataset, JobMode, Json, OptionsT, Plugin
from seatunnel_core.api.table import Batch, Column, Event, RawBatch, RowKind, Table
from seatunnel_core.api.table_id import TableId


class Boundedness(enum.Enum):
    """Whether a source's readers end by themselves. A batch job refuses an unbounded source."""

    BOUNDED = "bounded"
    UNBOUNDED = "unbounded"


@dataclass(frozen=True)
class SourceSplit:
    """A piece of the input for one reader. Make a new one to move on: never change its data in place."""

    split_id: str
    spec: Json = None
    """What to read: a path, a key range, a partition."""
    position: Json = None
    """The next thing to read within it. None is its start."""
    skip: int = 0
    """Rows after `position` that are already read. SimpleSource keeps this up, and drops them itself."""


Element: TypeAlias = Batch | RawBatch | Event | BadRow


class Collector(Protocol):
    """Where a reader puts what it has read. The runtime gives one to `poll_next`."""

    def collect(self, element: Element) -> None:
        """Send a batch, an event or a bad row downstream. Blocks while the sinks are behind."""


class EnumeratorContext(Protocol):
    """How an enumerator reaches the readers. The runtime implements it."""

    @property
    def parallelism(self) -> int:
        """How many readers there are. They are numbered from 0."""

    def assign_split(self, reader: int, split: SourceSplit) -> None:
        """Give a reader a split. It arrives through `add_splits`, between two polls."""

    def signal_no_more_splits(self, reader: int) -> None:
        """Tell a reader that no split will follow those that it was assigned."""


class ReaderContext(Protocol):
    """How a reader reaches the enumerator and the job. The runtime implements it."""

    @property
    def index(self) -> int:
        """This reader's number."""

    def get_boundedness(self) -> Boundedness:
        """Whether the source ends by itself."""

    def get_row_limit(self) -> int:
        """The most rows that the next poll should emit, for the job's rate limit and the epoch's bound."""

    def send_split_request(self) -> None:
        """Have the enumerator's `handle_split_request` called for this reader."""

    def signal_no_more_element(self) -> None:
        """Say that this reader has finished. It is not polled again."""


class SourceSplitEnumerator(ABC):
    """Finds splits and hands them to readers. There is one, and its methods never run at the same time."""

    @abstractmethod
    def run(self) -> None:
        """Find splits, and assign them or keep them for requests.

        Called after the readers have registered. An unbounded source is called again several times
        a second, to look for new splits if it is time to.
        """

    def register_reader(self, reader: int) -> None:
        """Take note of a new reader, with no splits. One that replaces a failed reader has had no signal."""

    def handle_split_request(self, reader: int) -> None:
        """Answer a reader that wants a split, now or later."""

    @abstractmethod
    def add_splits_back(self, splits: Sequence[SourceSplit]) -> None:
        """Take back splits to assign again, at the positions that they carry.

        They come from a failed reader or, after `restore_enumerator`, from the readers of the last run.
        """

    @abstractmethod
    def snapshot_state(self) -> Json:
        """What `restore_enumerator` needs, apart from the splits that are already assigned."""

    def prepare_acknowledgement(self) -> Json:
        """Provisional. If `Source.is_acknowledged`, what its `acknowledge` needs. None if nothing."""

    def notify_checkpoint_complete(self, epoch: int) -> None:
        """Hear that the last snapshot is committed. A crash can lose this notice; a later one covers it."""

    def close(self) -> None:
        """Let go of what the enumerator has open."""


class SourceReader(ABC):
    """Reads splits in one subtask. Its methods never run at the same time, but their thread may vary."""

    @abstractmethod
    def poll_next(self, collector: Collector) -> None:
        """Emit about one batch, or nothing if none is ready within a moment, and return.

        An epoch can end between any two calls, if `can_snapshot`.
        """

    @abstractmethod
    def add_splits(self, splits: Sequence[SourceSplit]) -> None:
        """Take splits to read, each from the position that it carries."""

    def handle_no_more_splits(self) -> None:
        """Hear that no split will follow. Call `signal_no_more_element` once those in hand are read."""

    def can_snapshot(self) -> bool:
        """Whether an epoch may end here. Say no in the middle of what must be committed whole."""
        return True

    def can_pause(self) -> bool:
        """Provisional. Whether a load may save its progress here. It then goes on in the same epoch.

        It has new writers from then on, so an epoch that pauses must have no event.
        """
        return self.can_snapshot()

    def has_backlog(self) -> bool:
        """Whether rows are waiting, though some polls were empty. If not, a micro-batch may end."""
        return False

    @abstractmethod
    def snapshot_state(self) -> Sequence[SourceSplit]:
        """The unfinished splits, each positioned just after the last row that was emitted."""

    def notify_checkpoint_complete(self, epoch: int) -> None:
        """Hear that the last snapshot is committed, and may be acknowledged. The notice can be lost."""

    def notify_checkpoint_aborted(self, epoch: int) -> None:
        """Hear that what was emitted in this epoch is discarded. `close` follows."""

    def close(self) -> None:
        """Let go of what the reader has open."""


class Receiver(ABC):
    """Holds the connection of a source that cannot replay, and spools what arrives for its readers."""

    @abstractmethod
    def run(self, stop: StopSignal) -> None:
        """Receive until `stop`. While another process is receiving, stand by."""

    @abstractmethod
    def is_running(self) -> bool:
        """Whether some process is receiving. Must write nothing."""


class Source(Plugin[OptionsT]):
    """One block of the job file's `source`. It tells its tables, and makes the enumerator and the readers."""

    lag_unit: ClassVar[str] = "rows"
    """What `get_lag` counts, in the plural."""
    may_repeat_rows: ClassVar[bool] = False
    """Provisional. Whether a failure can make it give rows again that a commit already has."""
    can_leave_out: ClassVar[bool] = False
    """Whether it neither prepares nor reads the tables in `left_out`, and keeps their positions."""
    needed_columns: Mapping[TableId, frozenset[str]] = {}
    """Set after `prepare`, for the tables of which the job reads only some columns.

    The source may leave the others NULL. Its tables keep all their columns.
    """
    raw_tables: frozenset[TableId] = frozenset()
    """Provisional. Set before reading: the tables that it may emit as RawBatch, in its raw encoding."""
    native_text: Callable[[Table, Column], bool] | None = None
    """Provisional. Set after `prepare`: tells whether a column reaches only sinks that take its native text.

    A batch may then have that column as text, for values that its Arrow type cannot hold.
    """
    may_start_again: bool = False
    """Provisional. Set before `prepare`: whether a reader may raise the kit's ColumnsChangedError.

    If so, the source may take its columns from a sample.
    """
    is_previewed: bool = False
    """Provisional. Set before `prepare`: whether only a few of its rows are wanted, to show them."""

    @abstractmethod
    def get_tables(self) -> Sequence[Table]:
        """The tables that this source emits.

        Before `prepare`, answer from the options alone, with no columns where they are not known yet.
        A stream is asked again before each epoch: answer with the tables as of the last commit.
        """

    def list_tables(self) -> Sequence[TableId]:
        """Provisional. The ids of its tables, with any pattern matched. It is called without `prepare`."""
        return [table.id for table in self.get_tables()]

    def begin_run(self, state_id: str, splits: Sequence[SourceSplit]) -> None:
        """Get ready for a run that holds the lease, and goes on from these splits. Called before `prepare`.

        Workers elsewhere read without calling this. So does `seatunnel check`: create nothing for it. Mark
        what you create with `state_id`, which lasts until a reset.
        """

    def recall(self, state: Json) -> None:
        """Provisional. Hear the enumerator's state that the run goes on from, for tables that depend on it.

        It follows `begin_run`, with None if there is no position.
        """

    def look_closer(self) -> bool:
        """Provisional. If its columns are from a sample, look at all rows, and return whether they change.

        It is called when the job does not fit the columns. `prepare` follows if they have changed.
        """
        return False

    def get_placeholders(self) -> Collection[str]:
        """Provisional. The names of each `${name}` that it fills in itself, and so is no missing variable."""
        return ()

    def get_findings(self) -> Json:
        """Provisional. What `prepare` has found out that its instances in other processes should not redo."""

    def adopt_findings(self, findings: Json) -> None:
        """Provisional. In a worker, hear the coordinator's `get_findings`. It comes before `prepare`."""

    def reset(self, state_id: str) -> None:
        """Remove what runs have created at the source, for `seatunnel state reset`.

        Called without `prepare`.
        """

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        """What `table` is read from, by the options alone."""
        return ()

    def get_boundedness(self) -> Boundedness:
        """Whether the source ends by itself, by the options and the job's mode."""
        return Boundedness.BOUNDED

    def get_raw_encoding(self) -> str | None:
        """Provisional. The name of the encoding in which it can emit rows unparsed, if it has one."""
        return None

    def get_row_kinds(self) -> frozenset[RowKind]:
        """The kinds of row that this source may emit."""
        return frozenset({RowKind.INSERT})

    def keep_private(self, table: TableId, columns: frozenset[str]) -> None:
        """Provisional. Hear which columns the job masks. Their values must be in no split and no position.

        Raise ConfigError if the options need them there.
        """

    def is_incremental(self) -> bool:
        """Whether a run goes on from where the last one committed. If not, no position is stored."""
        return self.job.mode is JobMode.STREAMING

    def starts_from_now(self) -> bool:
        """Provisional. Whether, with no position, the place where it starts depends on when it is asked.

        If so, the enumerator's first `run` must fix that place in its state or in the splits that it
        assigns. They are stored before a row is read, so that a failure cannot move the start.
        """
        return False

    def is_acknowledged(self) -> bool:
        """Provisional. Whether its server keeps its position, which each commit moves by `acknowledge`."""
        return False

    def acknowledge(self, info: Json) -> None:
        """Provisional. Move a position that the source's own server keeps, as the last part of the commit.

        Unlike a notice it cannot be lost: the next run calls it again, without `prepare`. Be idempotent.
        """

    def get_lag(self, state: Json, splits: Sequence[SourceSplit]) -> int | None:
        """How many `lag_unit` wait after this stored position, or None if only a run can tell.

        The sensor launches a run unless it is 0. `state` is None before the first commit.
        It is called without `prepare`, and must consume and write nothing.
        """
        return None

    def describe_position(self, state: Json, splits: Sequence[SourceSplit]) -> str:
        """A stored position, in words for people.

        A source of several tables gives a line for each, which starts with the table's id and ": ".
        """
        begun = [split for split in splits if split.position is not None]
        reached = ", ".join(f"{split.split_id} at {_in_words(split.position)}" for split in begun)
        return reached or (_in_words(state) if state else "its start")

    def check_full_refresh(self) -> None:
        """Raise if a run with no position would miss what earlier ones read, which the sinks would lose."""
        if self.create_receiver():
            raise ConfigError("it cannot read again what it has received. Run without a full refresh.")

    def create_receiver(self) -> Receiver | None:
        """Make the receiver of a source that cannot replay. Any other has none."""
        return None

    @abstractmethod
    def create_enumerator(self, context: EnumeratorContext) -> SourceSplitEnumerator:
        """Make the enumerator of a run that has no position to go on from."""

    @abstractmethod
    def restore_enumerator(self, context: EnumeratorContext, state: Json) -> SourceSplitEnumerator:
        """An enumerator that goes on from a committed `snapshot_state`, maybe with other parallelism."""

    def count_useful_readers(self) -> int:
        """Provisional. How many readers its rows would keep busy. It is asked after `prepare`.

        If the job sets no parallelism, it may get up to that many, by `set_parallelism`. So only a source
        whose rows come in no set order may say more than one.
        """
        return 1

    def set_parallelism(self, parallelism: int) -> None:
        """Provisional. Take another parallelism, before an enumerator is made."""
        self.job = replace(self.job, parallelism=parallelism)

    def can_resume(self) -> bool:
        """Provisional. Whether it has `resume_enumerator`, by the options alone."""
        return False

    def resumes_by_default(self) -> bool:
        """Provisional. Whether its first load saves its progress even if the job does not ask for that."""
        return False

    def resume_enumerator(self, context: EnumeratorContext, state: Json) -> SourceSplitEnumerator:
        """Provisional. An enumerator that finishes an epoch in which another run has paused with this state.

        Raise a SeaTunnelError, here or in its first `run`, to have the load start again instead. A reader
        has the kit's CannotResumeError for that.
        """
        return self.restore_enumerator(context, state)

    @abstractmethod
    def create_reader(self, context: ReaderContext) -> SourceReader:
        """Make the reader of one subtask."""


def _in_words(value: Json) -> str:
    """Plain data without JSON's punctuation."""
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_in_words(member)}" for name, member in value.items()) or "none"
    if isinstance(value, list | tuple):
        return " ".join(map(_in_words, value)) or "none"
    return "none" if value is None else str(value)
