"""What an engine is given for one epoch, and what it brings back."""

from __future__ import annotations

import json
import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from seatunnel_core.api import Json, SeaTunnelError, SourceSplit, Transaction
from seatunnel_core.runtime.limits import EpochBounds
from seatunnel_core.state.records import SinkState

log = logging.getLogger("seatunnel")
_BY_PLACE = ("written", "written_bytes", "previews")


class CancelledError(BaseException):
    """Unwinds a subtask whose epoch has failed elsewhere. Not an Exception, so that no plugin swallows it."""


@dataclass
class SubtaskResult:
    """Plain data. The mappings of sinks go by step id."""

    subtask: int
    splits: Sequence[SourceSplit] = ()
    read: Counter[str] = field(default_factory=Counter)
    written: Counter[tuple[str, str]] = field(default_factory=Counter)
    written_bytes: Counter[tuple[str, str]] = field(default_factory=Counter)
    previews: dict[tuple[str, str], list[list[str]]] = field(default_factory=dict)
    rejected: Counter[str] = field(default_factory=Counter)
    unreadable: int = 0
    """The rejected rows that the source could not read, and so are not in `read`."""
    set_aside: int = 0
    """The rejected rows that count against `env.bad_rows`."""
    spools: list[tuple[str, int, str]] = field(default_factory=list)
    """The rows that wait for a stage: its step id, the position of the input, and a file."""
    infos: dict[str, Json] = field(default_factory=dict)
    writer_states: dict[str, Json] = field(default_factory=dict)
    finished: bool = False
    """Whether its reader has no more to read, ever."""

    def to_json(self) -> Json:
        pairs = {
            name: [[*place, value] for place, value in getattr(self, name).items()] for name in _BY_PLACE
        }
        return json.loads(
            json.dumps({**vars(self), **pairs, "splits": [vars(split) for split in self.splits]})
        )

    @classmethod
    def from_json(cls, data: Json) -> SubtaskResult:
        pairs = {name: {(sink, table): value for sink, table, value in data[name]} for name in _BY_PLACE}
        result = cls(**{**data, **pairs, "splits": [SourceSplit(**split) for split in data["splits"]]})
        for name in ("read", "written", "written_bytes", "rejected"):
            setattr(result, name, Counter(getattr(result, name)))
        return result


@dataclass
class Work:
    epoch: int
    bounds: EpochBounds
    """For each subtask."""
    job: Transaction
    """The part in the epoch of what belongs to no step."""
    transactions: Mapping[str, Transaction]
    sink_states: Mapping[str, SinkState]
    first_attempt: int = 0
    started: float = field(default_factory=time.monotonic)
    cancelled: threading.Event = field(default_factory=threading.Event)
    results: list[SubtaskResult] = field(default_factory=list)
    """Filled as subtasks finish, so that what they prepared can be aborted if another fails."""


@contextmanager
def best_effort(what: str) -> Iterator[None]:
    """For a step that no promise rests on, whose failure must not hide the run's real outcome."""
    try:
        yield
    except SeaTunnelError as error:
        log.warning("could not %s: %s", what, error)
