"""What is stored for a job. These are a promise to users: see docs/state.md before changing one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationInfo, WrapValidator

from seatunnel_core.api import SourceSplit, TableId, Transaction

FORMAT_VERSION = 1
FROM_STORE = "from the store"
"""The context in which a record that was parsed from JSON is validated."""


def _unless_stored(value: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
    """What was parsed from JSON needs no proof that it is JSON, which is slow for a long list of files."""
    return value if info.context == FROM_STORE else validate(value)


class Record(BaseModel):
    """The base of everything that is stored, as JSON."""

    model_config = ConfigDict(defer_build=True, ser_json_inf_nan="constants")


class Holder(Record):
    """The run, and its process, that holds a lease."""

    id: str
    """The run. Another process of the same run may take the lease over."""
    label: str
    host: str
    pid: int
    started: float
    """When the process started, which tells it from a later one with the same pid."""

    @property
    def is_unattended(self) -> bool:
        """Whether the run holds the lease with no one process."""
        return not self.pid


class Lease(Record):
    """Who may change the job's state, and the counters that fence everyone else."""

    name: ClassVar[str] = "lease"

    state_id: str
    token: int = 0
    epoch: int = 0
    """The last epoch that was decided."""
    holder: Holder | None = None
    expires: float = 0
    is_reset: bool = False
    """Whether an operator has started this life of the state, so that it is not taken for a lost one."""


class FilterDigest(Record):
    """The filters between a source and its sinks. Digests, since their values may be private."""

    text: str
    equalities: dict[str, str]


class TableTerms(Record):
    """What one table's position was reached for."""

    datasets: list[str]
    """The table, and its targets."""
    recipe: str
    """A digest of the filter, the transforms and the table modes that its rows have passed."""


class Position(Record):
    """Where one incremental source stands: its enumerator's state, and its unfinished splits."""

    version: int
    datasets: list[str]
    """What the source read and its sinks wrote, when this position was reached."""
    enumerator: Annotated[JsonValue, WrapValidator(_unless_stored)]
    splits: list[SourceSplit]
    filter: FilterDigest | None = None
    """The one that it was reached with, if that is known."""
    tables: dict[str, TableTerms] = {}
    """By table, if each has a position of its own."""


class LoadedTable(Record):
    """What a table's target must show, to prove that it still holds what was committed."""

    epoch: int
    """Its marker has at least this one. 0 if it has no marker."""
    has_rows: bool = False
    """Whether it was seen to have rows after the last commit."""
    identity: tuple[str, str] | None = None


class SinkState(Record):
    """What is remembered of an incremental sink."""

    loaded: bool = False
    """Whether rows have been committed, after which save modes no longer apply."""
    writers: dict[int, JsonValue] = {}
    tables: dict[str, LoadedTable] = {}
    other_lives: list[str] = []
    """The scopes of the markers that earlier states of the job had left in the targets."""


class Checkpoint(Record):
    """What the job's last commit has left, for the next epoch to go on from."""

    name: ClassVar[str] = "checkpoint"

    epoch: int = 0
    sources: dict[str, Position] = {}
    sinks: dict[str, SinkState] = {}
    parked: dict[str, list[Position]] = {}
    """By source, its positions for other values of its filter, the latest first."""
    columns: dict[str, dict[str, dict[str, str]]] = {}
    """By sink and table, the columns that a table mode has last written, with their types in the input."""
    trusts_targets: bool = False
    """Whether an operator has accepted the targets as they are. The next run takes note of them."""


class Output(Record):
    """What one sink wrote of one table."""

    sink: str
    table: str
    rows: int
    columns: list[tuple[str, str]]
    bytes: int = 0
    """The rows' size in memory."""
    changes: dict[str, int] = {}
    """Those of the rows that are no inserts, by the name of their kind."""
    targets: list[str] = []
    """The URIs of the datasets that it went to."""
    is_idle: bool = False
    """Whether the epoch has left the target as it was."""
    is_whole: bool = False
    """Whether these rows, if all are inserts, are just those that the target now has of the table."""
    preview: list[list[str]] = Field([], exclude=True)
    """A few rows, if the job asks for them. They are never stored here."""


class Report(Record):
    """What one epoch has moved."""

    run_id: str
    epoch: int
    read: dict[str, int]
    outputs: list[Output]
    rejected: dict[str, int] = {}
    failed: dict[str, str] = {}
    """The tables that were left out, each with its error."""
    skipped: list[tuple[str, str]] = []
    """The sinks and tables that the run was not asked for."""
    seconds: float = 0
    times: dict[tuple[str, str], float] = Field(default={}, exclude=True)
    """Seconds by phase and table. They are not stored, since they go on past the decision."""


class History(Record):
    """The latest commits, by which a retry knows that its work is already done."""

    name: ClassVar[str] = "history"

    reports: list[Report] = []


class SinkCommit(Record):
    """What one sink must publish: its writers' commit infos, and its combined one."""

    version: int
    first_load: bool
    infos: list[JsonValue]
    aggregated: JsonValue


class Decision(Record):
    """An epoch that will be committed, whatever happens. It is stored until every sink has published."""

    name: ClassVar[str] = "decision"

    token: int
    commits: dict[str, SinkCommit]
    checkpoint: Checkpoint
    report: Report
    published: list[str] = []
    acknowledgements: dict[str, JsonValue] = {}
    """By source, what it tells its server once the sinks have published."""


class Savepoint(Record):
    """What an unfinished load has staged, and where its readers stood. It goes when the position changes."""

    name: ClassVar[str] = "savepoint"

    terms: dict[str, str]
    """Digests of what the rows were staged for."""
    token: int
    """That of the run which began the load. It names the staging, and the commit."""
    run_id: str
    began: float
    saved: float
    rounds: int
    resumptions: int
    rows: int
    sources: dict[str, Position]
    results: list[JsonValue]
    """Those of each subtask in each round, in order."""
    has_failed_at_gate: bool


class WorkerSpec(Record):
    """What every subtask of an epoch is told, if it runs in another process."""

    release: str
    host: str
    epoch: int
    bounds: tuple[float, float, bool]
    job: Transaction
    transactions: dict[str, Transaction]
    sink_states: dict[str, SinkState]
    steps: dict[str, list[TableId]]
    """The steps that take part, each with the tables that it leaves out."""
    skipped: list[tuple[str, str]]
    tables: dict[str, dict[str, str | None]]
    """By source and table, a digest of its columns."""
    witnesses: dict[str, list[str]]
    """By step, the probes: paths that a worker must find, to prove that it shares those folders."""
    findings: dict[str, JsonValue] = {}
    """By source, its `get_findings`."""


class Assignment(Record):
    """The splits that one subtask reads, if it runs in another process."""

    subtask: int
    source: str
    index: int
    splits: list[SourceSplit]
    no_more: bool


class Handover(Record):
    """An open epoch, between the processes of one run. It is void once the lease has another token."""

    name: ClassVar[str] = "handover"

    job_digest: str
    orders: WorkerSpec
    assignments: list[Assignment]
    enumerators: dict[str, JsonValue]
    """By source, its state once the splits were dealt."""
    began: float
    recovered: Report | None
    results: dict[int, JsonValue] = {}
