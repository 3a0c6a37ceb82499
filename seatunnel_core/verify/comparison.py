"""Compares the targets of one sink with what the job would give it now."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from functools import partial, reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import Batch, RowKind, TableId
from seatunnel_core.kit.arrays import row_kinds
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.rules.checks import overwrites
from seatunnel_core.verify import servers
from seatunnel_core.verify.causes import Causes
from seatunnel_core.verify.outcome import Cause, Kind
from seatunnel_core.verify.pairing import Add, Pairing
from seatunnel_core.verify.rehearsal import Rehearsal
from seatunnel_core.verify.tally import Side, Tally
from seatunnel_core.verify.targets import Target, carries_removals, find_use_of_extras, open_targets


class Comparison:
    """One comparison of some tables of one sink. Making it connects, and `run` reads the rows."""

    def __init__(
        self,
        listed: Plan,
        sink_id: str,
        tables: Collection[TableId],
        tally: Tally,
        scratch: Path,
        lease_holder: str | None,
    ) -> None:
        """`lease_holder` is the id under which the caller holds the job's lease, if it does."""
        self._listed = listed
        self._holds_lease = lease_holder is not None
        self._rehearse = partial(Rehearsal, listed, sink_id, scratch=scratch, run_id=lease_holder or "")
        self._first = self._rehearse(tables)
        [self._declared] = (sink for sink in listed.sinks if sink.id == sink_id)
        self.tally = tally
        self.sink = self._first.sink
        self.targets = open_targets(self._first.plan, self.sink, has_changes=carries_removals(self._declared))
        self.use_of_extras = find_use_of_extras(listed, self._declared)
        """Why a repair must leave the extra rows, if it must."""
        self.causes: Causes | None = None
        """Known once there are differences."""

    def run(self) -> None:
        """Fill in the outcome of each target."""
        targets = [target for target in self.targets if not target.outcome.skipped]
        servers.compare_on_servers(self.sink, targets)
        if unsure := [target for target in targets if target.ranges != set()]:
            is_all = len(unsure) == len(self.targets)
            if differing := self._first_look(self._first if is_all else self._rehearsal_of(unsure), unsure):
                self._second_look(differing)

    def _rehearsal_of(self, targets: Sequence[Target]) -> Rehearsal:
        return self._rehearse([table.id for target in targets for table in target.tables])

    def _first_look(self, rehearsal: Rehearsal, targets: Sequence[Target]) -> list[Target]:
        """Hash all the rows that the servers have not vouched for. Returns the targets that differ."""
        for target in targets:
            servers.keep_to_ranges(rehearsal.sink, target)
        _look(rehearsal, targets, self.tally.add, is_first=True)
        differing = []
        for target in targets:
            rows, differs = self.tally.totals(target)
            target.outcome.rows += rows
            if differs and not target.outcome.skipped:
                differing.append(target)
        return differing

    def _second_look(self, targets: Sequence[Target]) -> None:
        """Read the suspects again, and find out what the next run would do about them."""
        rehearsal = self._rehearsal_of(targets)
        self.tally.load(targets)
        for target in targets:
            numbers = self.tally.find_suspects(target)
            if numbers is None:
                servers.keep_to_ranges(rehearsal.sink, target)
            else:
                servers.keep_to_numbers(rehearsal.sink, target, numbers)
        pending = _by_target(targets, self._add_pending)
        self.causes = causes = Causes(self._listed, rehearsal, pending, holds_lease=self._holds_lease)
        # The positions are from before this look, and the rehearsal is after it. So it has every change
        # that the look may have seen on one side only.
        foreseeable = list(filter(causes.is_foreseeable, targets))
        next_run = self._rehearsal_of(foreseeable) if foreseeable else None
        if next_run:
            next_run.copy_storage()
        _look(rehearsal, targets, self.tally.add_suspects, is_first=False)
        if next_run:
            next_run.run(pending, causes.positions)
        self.tally.load(targets)
        for target in targets:
            cause, reason = causes.settle(target)
            self.tally.conclude(target, cause)
            self._explain(target, reason)

    def _add_pending(self, target: Target, batch: Batch) -> None:
        is_partial = reduce(pc.or_, batch.unchanged.values(), pa.repeat(False, len(batch)))
        is_partial = pc.and_not(is_partial, batch.removals())
        is_whole = pc.invert(is_partial)
        if is_partial.true_count:
            # The row that such an update starts from says nothing either.
            is_whole = pc.and_(is_whole, pc.not_equal(row_kinds(batch), RowKind.UPDATE_BEFORE.value))
        for side, chosen in ((Side.PENDING, is_whole), (Side.PARTIAL, pc.invert(is_whole))):
            if chosen.true_count:
                self.tally.add(target, side, batch.filter(chosen))

    def _explain(self, target: Target, reason: str | None) -> None:
        outcome = target.outcome
        if reason and outcome.count(Cause.unknown):
            outcome.notes.append(reason)
        if outcome.counts and not target.key:
            outcome.notes.append("With no key, a changed row counts as one missing and one extra.")
        elif outcome.counts and not target.shows_keys:
            outcome.notes.append("The keys are not shown, since they come from a masked column.")
        if not outcome.count(Kind.extra):
            return
        if self.causes and self.causes.has_other_positions:
            outcome.notes.append("Extra rows may be those of runs with other values of the source's filter.")
        elif self.use_of_extras:
            outcome.notes.append(f"A repair leaves the extra rows, since {self.use_of_extras}.")
        elif not (carries_removals(self._declared) or overwrites(self._declared)):
            kept = "rows that the source has lost" if target.merges else "all the rows of earlier runs"
            outcome.notes.append(f"The job removes nothing, so the target keeps {kept}.")


def _look(rehearsal: Rehearsal, targets: Sequence[Target], add: Add, *, is_first: bool) -> None:
    """Read both sides of these targets into `add`."""

    def take(target: Target, batch: Batch) -> None:
        if batch.removals().true_count:
            target.outcome.skipped = "the source gives a history of changes, and not the rows as they are"
        else:
            pairing.take(target, batch)

    with closing(Pairing(rehearsal.plan, targets, add, is_first_look=is_first)) as pairing:
        rehearsal.run(_by_target(targets, take), {})
        pairing.finish()


def _by_target(targets: Sequence[Target], take: Callable[[Target, Batch], None]) -> Callable[[Batch], None]:
    """A function that passes the job's rows to `take`, each with its target."""
    target_of = {table.id: target for target in targets for table in target.tables}

    def receive(batch: Batch) -> None:
        if len(batch) and (target := target_of.get(batch.table.id)):
            take(target, batch)

    return receive
