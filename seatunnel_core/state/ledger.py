"""Every change to a job's state, each one atomic and checked against the fencing token."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from seatunnel_core.api import Json
from seatunnel_core.state.records import (
    FORMAT_VERSION,
    FROM_STORE,
    Checkpoint,
    Decision,
    Handover,
    History,
    Holder,
    Lease,
    Savepoint,
)
from seatunnel_core.state.store import StateError, Store, Texts

HISTORY_LENGTH = 50
_StoredT = TypeVar("_StoredT", Lease, Checkpoint, Decision, History, Handover, Savepoint)


class LeaseLostError(StateError):
    """Another run has taken the job over, so this one may change nothing more."""


@dataclass(frozen=True)
class JobState:
    """All of a job's records, read at one moment."""

    lease: Lease | None
    checkpoint: Checkpoint
    decision: Decision | None
    history: History
    savepoint: Savepoint | None


@dataclass(frozen=True)
class Ledger:
    """The records of one job, or of one of its partitions, in a store."""

    store: Store
    job: str
    partition: str = ""

    def read(self) -> JobState:
        """Read all the records at once."""
        with self.store.transaction(self.job, self.partition, write=False) as texts:
            return JobState(
                self._get(texts, Lease),
                self._get(texts, Checkpoint) or Checkpoint(),
                self._get(texts, Decision),
                self._get(texts, History) or History(),
                self._get(texts, Savepoint),
            )

    def acquire(self, holder: Holder, timeout: float, is_dead: Callable[[Holder], bool]) -> Lease:
        """Take the lease if it is free, expired or its holder is dead. Returns it, whoever has it now."""
        with self.store.transaction(self.job, self.partition, write=True) as texts:
            lease = self._get(texts, Lease) or Lease(state_id=_new_state_id())
            other = lease.holder
            if other is None or other.id == holder.id or lease.expires < time.time() or is_dead(other):
                lease.token, lease.holder, lease.expires = lease.token + 1, holder, time.time() + timeout
                _put(texts, lease)
                texts.put(Handover.name, None)
            return lease

    def renew(self, lease: Lease, timeout: float) -> None:
        """Keep the lease for another `timeout` seconds."""
        with self._fenced(lease) as (texts, current):
            current.expires = time.time() + timeout
            _put(texts, current)

    def release(self, lease: Lease) -> None:
        """Free the lease."""
        with self._fenced(lease) as (texts, current):
            current.holder = None
            _put(texts, current)

    def hand_over(self, lease: Lease, handover: Handover, timeout: float) -> None:
        """Store an open epoch. The run keeps the lease, and this process lets go of it."""
        with self._fenced(lease) as (texts, current):
            assert current.holder
            current.holder.pid, current.expires = 0, time.time() + timeout
            _put(texts, current)
            _put(texts, handover)

    def read_handover(self, run_id: str) -> tuple[Lease, Handover] | None:
        """The lease and the open epoch of this run, if it has one."""
        with self.store.transaction(self.job, self.partition, write=False) as texts:
            return self._handed_to(run_id, texts)

    def add_results(self, lease: Lease, results: Mapping[int, Json]) -> None:
        """Add subtasks' results to the open epoch. One that has run twice keeps its first result."""
        with self._fenced(lease) as (texts, _):
            handover = self._get(texts, Handover)
            assert handover
            handover.results = {**results, **handover.results}
            _put(texts, handover)

    def take_over(self, holder: Holder, timeout: float) -> tuple[Lease, Handover] | None:
        """Claim the run's open epoch and its lease, if every subtask has run. Only one process gets it."""
        with self.store.transaction(self.job, self.partition, write=True) as texts:
            handed = self._handed_to(holder.id, texts)
            if handed is None or len(handed[1].results) < len(handed[1].assignments):
                return None
            handed[0].holder, handed[0].expires = holder, time.time() + timeout
            _put(texts, handed[0])
            texts.put(Handover.name, None)
            return handed

    def _handed_to(self, run_id: str, texts: Texts) -> tuple[Lease, Handover] | None:
        lease, handover = self._get(texts, Lease), self._get(texts, Handover)
        return (
            (lease, handover) if lease and handover and lease.holder and lease.holder.id == run_id else None
        )

    def keep_savepoint(self, lease: Lease, savepoint: Savepoint | None) -> None:
        """Store a load's progress, or with None forget it."""
        with self._fenced(lease) as (texts, _):
            if savepoint:
                _put(texts, savepoint)
            else:
                texts.put(Savepoint.name, None)

    def decide(self, lease: Lease, decision: Decision) -> None:
        """Store the decision. This is the commit point."""
        with self._fenced(lease) as (texts, current):
            current.epoch = decision.report.epoch
            _put(texts, current)
            _put(texts, decision)

    def complete(self, lease: Lease, decision: Decision) -> None:
        """Make the decision's position the job's, now that every sink has published."""
        with self._fenced(lease) as (texts, _):
            reports = [*(self._get(texts, History) or History()).reports, decision.report]
            latest_of_each_run = {(report.run_id, *report.skipped): report for report in reports}
            _put(texts, History(reports=list(latest_of_each_run.values())[-HISTORY_LENGTH:]))
            _put(texts, decision.checkpoint)
            texts.put(Decision.name, None)

    def abandon(self, lease: Lease) -> None:
        """Drop the decision, unpublished."""
        with self._fenced(lease) as (texts, _):
            texts.put(Decision.name, None)

    def save(self, lease: Lease, record: Checkpoint | Decision) -> None:
        """Store a checkpoint or a decision as it is now."""
        with self._fenced(lease) as (texts, _):
            _put(texts, record)

    def overtake(self, lease: Lease, token: int) -> None:
        """Raise the token past one that a target holds and the state has forgotten, as after a restore."""
        with self._fenced(lease) as (texts, current):
            # `lease` changes inside the transaction, so that its heartbeat never sees the two differ.
            current.token = lease.token = token + 1
            _put(texts, current)

    def accept(self, lease: Lease, checkpoint: Checkpoint, epoch: int) -> None:
        """Store a checkpoint that was made to fit the targets, whose last commit has this epoch."""
        with self._fenced(lease) as (texts, current):
            current.epoch = epoch
            _put(texts, current)
            _put(texts, checkpoint)

    def reset(self, lease: Lease) -> None:
        """Start a new life of the job. Its new id keeps old commit markers from skipping new loads."""
        with self._fenced(lease) as (texts, current):
            current.state_id, current.is_reset = _new_state_id(), True
            _put(texts, current)
            for name in (Checkpoint.name, History.name, Savepoint.name):
                texts.put(name, None)

    @contextmanager
    def _fenced(self, lease: Lease) -> Iterator[tuple[Texts, Lease]]:
        with self.store.transaction(self.job, self.partition, write=True) as texts:
            current = self._get(texts, Lease)
            if current is None or current.token != lease.token or current.holder != lease.holder:
                raise LeaseLostError(
                    f"another run took over {self.job}, so this one stops. Run the job again."
                )
            yield texts, current

    def _get(self, texts: Texts, kind: type[_StoredT]) -> _StoredT | None:
        if (text := texts.get(kind.name)) is None:
            return None
        try:
            stored = json.loads(text)
            if stored["format"] > FORMAT_VERSION:
                raise StateError(
                    f"the state in {self.store} is from a later release. Upgrade seatunnel-dagster."
                )
            return kind.model_validate(stored["record"], context=FROM_STORE)
        except (ValueError, KeyError, TypeError):
            message = f"the {kind.name} of {self.job} in {self.store} is damaged. Restore it from a backup."
            raise StateError(message) from None


def _put(texts: Texts, record: Lease | Checkpoint | Decision | History | Handover | Savepoint) -> None:
    if isinstance(record, Checkpoint | Decision):  # a savepoint goes on from the position before it
        texts.put(Savepoint.name, None)
    texts.put(record.name, f'{{"format":{FORMAT_VERSION},"record":{record.model_dump_json()}}}')


def _new_state_id() -> str:
    return os.urandom(8).hex()
