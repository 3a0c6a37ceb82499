"""What an engine is given for one epoch, and what it brings back."""

from __future__ import annotations

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from seatunnel_core.api import Json, SeaTunnelError, SourceSplit, Transaction
from seatunnel_core.runtime.pace import EpochBounds
from seatunnel_core.state.records import SinkState

log = logging.getLogger("seatunnel")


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


@dataclass
class Work:
    epoch: int
    bounds: EpochBounds
    """For each subtask."""
    transactions: Mapping[str, Transaction]
    sink_states: Mapping[str, SinkState]
    started: float = field(default_factory=time.monotonic)
    cancelled: threading.Event = field(default_factory=threading.Event)
    results: list[SubtaskResult] = field(default_factory=list)
    """Filled as subtasks finish, so that what they prepared can be aborted if another fails."""


class Runnable(Protocol):
    def run(self, work: Work) -> SubtaskResult: ...


class Engine(Protocol):
    """Decides where subtasks run, and nothing else."""

    def run(self, subtasks: Sequence[Runnable], work: Work, watch: Callable[[], None]) -> None:
        """Run them all into `work.results`, calling `watch` at once and then several times a second.

        If one fails, or `watch` raises, cancel the others and raise that error.
        """


@contextmanager
def best_effort(what: str) -> Iterator[None]:
    """For a step that no promise rests on, whose failure must not hide the run's real outcome."""
    try:
        yield
    except SeaTunnelError as error:
        log.warning("could not %s: %s", what, error)
