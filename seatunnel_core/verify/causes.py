"""Tells lag from damage, as far as a job's sources and its state allow."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection

from seatunnel_core.api import Batch, TableId
from seatunnel_core.kit.tables.comparing import FollowsLog
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.step import SourceStep
from seatunnel_core.runs.state import read_state
from seatunnel_core.runtime.coordinator.lease import is_live
from seatunnel_core.runtime.coordinator.positions import select_positions
from seatunnel_core.runtime.coordinator.table_positions import table_positions
from seatunnel_core.verify.outcome import Cause
from seatunnel_core.verify.rehearsal import Rehearsal
from seatunnel_core.verify.targets import Target

_INTERVALS_OF_PATIENCE = 3
_LEAST_PATIENCE_SECONDS = 10
_PAUSE_SECONDS = 0.2

READ_WHOLE = (
    "The source is read whole, so a change there since the last run looks the same as damage to the target."
)
BEHIND = (
    "The changes that wait in the source's log could not be followed, so lag looks the same as damage. "
    "Verify again while the job runs, or once it has caught up."
)


class Causes:
    """What the state says of one sink's sources, at a moment between the two looks."""

    def __init__(
        self, listed: Plan, rehearsal: Rehearsal, pending: Callable[[Batch], None], *, holds_lease: bool
    ) -> None:
        """If a stream is running, this waits for it to commit all that the first look has seen.

        If none is, `pending` gets the changes that wait for it.
        """
        self._listed = listed
        self._logs = rehearsal.logs
        self._origins = rehearsal.sink.origins_by_table()
        logged = [source for source in rehearsal.plan.sources if source.id in self._logs]
        behind = [source for source in logged if not self._await(source, may_wait=not holds_lease)]
        checkpoint = select_positions(listed, read_state(listed).checkpoint)
        self.positions = checkpoint.sources
        self.has_other_positions = bool(checkpoint.parked)
        """Whether the job has been run with other values of its filter, whose rows are in the targets too."""
        self._unseen = {
            source.id
            for source in behind
            if source.id in self.positions and not rehearsal.peek(source, self.positions[source.id], pending)
        }
        """The sources whose logs have waiting changes that could not be looked at."""

    def is_foreseeable(self, target: Target) -> bool:
        """Whether a rehearsal from the stored positions shows what the next run will bring to a target."""
        return all(
            source.id not in self._logs and _has_position(source, table)
            for source, table in self._origins_of(target)
        )

    def settle(self, target: Target) -> tuple[Cause, str | None]:
        """The cause of a difference that stands still and is not foreseen, and why if that is unknown."""
        sources = {source.id for source, _ in self._origins_of(target)}
        if sources and sources <= self._logs.keys() - self.positions.keys():
            return Cause.lag, None
        if sources & self._unseen:
            return Cause.unknown, BEHIND
        if sources and (sources <= self._logs.keys() or self.is_foreseeable(target)):
            return Cause.damage, None
        return Cause.unknown, READ_WHOLE

    def _origins_of(self, target: Target) -> Collection[tuple[SourceStep, TableId]]:
        return [origin for table in target.tables for origin in self._origins.get(table.id, ())]

    def _await(self, source: SourceStep, *, may_wait: bool) -> bool:
        """Whether the job has committed all that the log holds now."""
        log: FollowsLog = self._logs[source.id]
        [real] = (step for step in self._listed.sources if step.id == source.id)
        patience = _INTERVALS_OF_PATIENCE * self._listed.env.interval / 1000
        deadline = time.monotonic() + max(_LEAST_PATIENCE_SECONDS, patience)
        with source.blamed():
            end = log.find_log_end()
        while True:
            state = read_state(self._listed)
            if position := state.checkpoint.sources.get(source.id):
                with source.blamed():
                    if log.has_reached(position.splits, end):
                        return True
                    if real.plugin.get_lag(position.enumerator, position.splits) == 0:
                        return True
            if not (may_wait and state.lease and is_live(state.lease)) or time.monotonic() > deadline:
                return False
            time.sleep(_PAUSE_SECONDS)


def _has_position(source: SourceStep, table: TableId) -> bool:
    plugin = table_positions(source)
    return plugin.has_cursor(table) if plugin else source.plugin.is_incremental()
