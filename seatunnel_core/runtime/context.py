"""What an engine is given for one epoch, and what it brings back."""

from __future__ import annotations

import json
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from seatunnel_core.api import DataError, Json, SeaTunnelError, SourceSplit, Transaction
from seatunnel_core.runtime.limits import EpochBounds
from seatunnel_core.runtime.log import log
from seatunnel_core.runtime.pause import Pause
from seatunnel_core.state.records import SinkState

_KEYED_BY_TUPLES = ("written", "written_bytes", "changes", "events", "previews", "arrived", "times")


class CancelledError(BaseException):
    """Unwinds a subtask whose epoch has failed elsewhere. Not an Exception, so that no plugin swallows it."""


@dataclass
class SubtaskResult:
    """What one subtask has read and prepared in one epoch, as plain data. Sinks go by their step ids."""

    subtask: int
    splits: Sequence[SourceSplit] = ()
    read: Counter[str] = field(default_factory=Counter)
    written: Counter[tuple[str, str]] = field(default_factory=Counter)
    written_bytes: Counter[tuple[str, str]] = field(default_factory=Counter)
    changes: Counter[tuple[str, str, int]] = field(default_factory=Counter)
    """By sink, table and RowKind, those of the written rows that are no inserts."""
    events: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By sink and table, the schema changes and truncates."""
    previews: dict[tuple[str, str], list[list[str]]] = field(default_factory=dict)
    arrived: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By a step's label and a table, the rows that have reached it. They number those with no place."""
    rejected: Counter[str] = field(default_factory=Counter)
    unreadable: int = 0
    """The rejected rows that the source could not read, and so are not in `read`."""
    set_aside: int = 0
    """The rejected rows that count against `env.bad_rows`."""
    spools: list[tuple[str, int, str]] = field(default_factory=list)
    """Its spills, each as a blocking step's id, the number of the input, and a file. The name is stored."""
    infos: dict[str, Json] = field(default_factory=dict)
    writer_states: dict[str, Json] = field(default_factory=dict)
    times: dict[tuple[str, str], float] = field(default_factory=dict)
    """Its seconds, by phase and table."""
    finished: bool = False
    """Whether its reader has no more to read, ever."""

    def to_json(self) -> Json:
        """The result as it is stored, or sent to the coordinator."""
        pairs = {
            name: [[*key, value] for key, value in getattr(self, name).items()] for name in _KEYED_BY_TUPLES
        }
        return json.loads(
            json.dumps({**vars(self), **pairs, "splits": [vars(split) for split in self.splits]})
        )

    @classmethod
    def from_json(cls, data: Json) -> SubtaskResult:
        """Read what `to_json` gave."""
        pairs = {name: {tuple(key): value for *key, value in data.get(name, ())} for name in _KEYED_BY_TUPLES}
        result = cls(**{**data, **pairs, "splits": [SourceSplit(**split) for split in data["splits"]]})
        for name in ("read", "written", "written_bytes", "changes", "events", "arrived", "rejected"):
            setattr(result, name, Counter(getattr(result, name)))
        return result


@dataclass
class EpochContext:
    """What the subtasks of one epoch share, and where their results are collected."""

    number: int
    bounds: EpochBounds
    """What ends the epoch, for each subtask."""
    job: Transaction
    """A transaction of the job itself. It names files that no step owns, such as the folder probes."""
    transactions: Mapping[str, Transaction]
    """By the id of each sink and each blocking step."""
    sink_states: Mapping[str, SinkState]
    first_attempt: int = 0
    started: float = field(default_factory=time.monotonic)
    cancelled: threading.Event = field(default_factory=threading.Event)
    results: list[SubtaskResult] = field(default_factory=list)
    """Filled as subtasks finish, so that what they prepared can be aborted if another fails."""
    pause: Pause | None = None
    """What ends this round, if the load keeps savepoints."""
    round: int = 0
    earlier: list[SubtaskResult] = field(default_factory=list)
    """The results of the rounds before this one, for as long as the epoch is being written."""
    breach: DataError | None = None
    """The first row in this process to break a rule. Rows then go only to the sinks that judge rules."""

    @contextmanager
    def no_other_fault_after_breach(self) -> Iterator[None]:
        """Have a fault that follows a broken rule end the epoch with that rule, and not be tried again.

        Rows have been kept from the sinks, so the epoch must fail even if another try finds the rule met.
        """
        try:
            yield
        except SeaTunnelError as error:
            if self.breach is None or error is self.breach:
                raise
            log.warning("the rules were not judged on all the rows: %s", error)
            raise self.breach from None
