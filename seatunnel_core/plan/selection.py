"""Narrows a run to some of the job's outputs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeAlias

from seatunnel_core.api import Dataset, TableId
from seatunnel_core.kit.tables.positions import TablePositions
from seatunnel_core.plan.plan import Plan, datasets_of, is_incremental, sources_of, starts_tables_alone
from seatunnel_core.plan.rules.checks import overwrites

StepTable: TypeAlias = tuple[str, TableId]
"""A step's id, and one of its tables."""


@dataclass(frozen=True)
class Selection:
    """The part of a job that a run loads, when only some of its outputs are asked for."""

    sinks: frozenset[str]
    """The ids of the sinks that take part."""
    written: frozenset[StepTable]
    skipped: frozenset[StepTable]
    """The other tables of sinks."""
    unread: frozenset[StepTable]
    """The tables of sources that nothing needs."""
    asked: frozenset[StepTable]
    """The tables of sources behind the outputs that were asked for."""
    refreshed: frozenset[StepTable]
    """Those, and the ones that a full refresh must read again with them."""

    def apply(self, plan: Plan) -> None:
        """Narrow a plan of the same job to this part.

        A table that it has beyond those known here is loaded.
        """
        plan.run.skipped = sorted((sink, str(table)) for sink, table in self.skipped)
        needed = {step for sink in plan.sinks if sink.id in self.sinks for step in sink.upstream()}
        for source in plan.sources:
            if source.plugin.can_leave_out:
                plan.run.leave_out(source, (table for owner, table in self.unread if owner == source.id))
        for sink in plan.sinks:
            plan.run.leave_out(sink, (table for owner, table in self.skipped if owner == sink.id))
        plan.run.asked, plan.run.refreshed = self.asked, self.refreshed
        plan.run.idle = set(plan.steps) - needed


def select(
    plan: Plan, wanted: Collection[StepTable], loaded_sinks: Collection[str], *, refresh: bool = False
) -> Selection:
    """Choose the `wanted` tables of sinks, and with them those that cannot be left behind."""
    ties = _Ties(plan, loaded_sinks)
    refreshed: set[StepTable] = set(wanted)
    if refresh:
        as_one = {source.id for source in plan.sources if not isinstance(source.plugin, TablePositions)}
        refreshed, _ = ties.close(refreshed, as_one)
    as_one = {source.id for source in plan.sources if not source.plugin.can_leave_out}
    written, sinks = ties.close(refreshed, as_one)
    return Selection(
        frozenset(sinks),
        frozenset(written),
        frozenset(ties.roots.keys() - written),
        frozenset(ties.readable - ties.behind(written)),
        frozenset(ties.behind(wanted)),
        frozenset(ties.behind(refreshed)),
    )


class _Ties:
    """What binds a job's outputs to each other: a position, a target or a first load that they share."""

    def __init__(self, plan: Plan, loaded_sinks: Collection[str]) -> None:
        self._plan = plan
        self.roots: dict[StepTable, set[StepTable]] = {}
        """For each table of a sink, the tables of sources whose rows reach it."""
        self._targets: dict[StepTable, set[Dataset]] = {}
        for sink in plan.sinks:
            origins = sink.origins_by_table()
            for table in sink.input_tables:
                self.roots[sink.id, table.id] = {(s.id, origin) for s, origin in origins.get(table.id, ())}
                self._targets[sink.id, table.id] = set(datasets_of(sink, table))
        self.readable = {(source.id, table.id) for source in plan.sources for table in source.output_tables}
        self._positioned = {
            s.id for s in plan.sources if s.plugin.is_incremental() or s.plugin.is_acknowledged()
        }
        # A first load's overwrite happens once, and so for all its tables.
        first = (s for s in plan.sinks if overwrites(s) and is_incremental(s) and s.id not in loaded_sinks)
        self._all_or_none = {sink.id for sink in first if not starts_tables_alone(sink)}

    def behind(self, outputs: Collection[StepTable]) -> set[StepTable]:
        """The tables of sources whose rows reach any of these."""
        return {root for output in outputs for root in self.roots[output]}

    def close(self, outputs: Collection[StepTable], as_one: set[str]) -> tuple[set[StepTable], set[str]]:
        """The outputs with all that are tied to them, and their sinks.

        `as_one` has the sources whose tables can only move together.
        """
        plan, written = self._plan, set(outputs)
        while True:
            read = self.behind(written)
            moving = {root for root in read if root[0] in self._positioned}
            moved = {source for source, _ in moving}
            moving |= {root for root in self.readable if root[0] in moved & as_one}
            taken = {dataset for output in written for dataset in self._targets[output]}
            # A table that has appeared since the discovery moves too, and any sink of its source may want it.
            growing = {s for s in plan.sources if s.id in moved and s.id in plan.settings.discovered}
            busy = {sink for sink, _ in written}
            waiting = {s.id for s in plan.sinks if s.id not in busy and growing & set(sources_of(s))}
            more = {
                output
                for output in self.roots.keys() - written
                if self.roots[output] & moving
                or (self.roots[output] & read and not self._targets[output])  # as an Assert has none
                or self._targets[output] & taken
                or output[0] in self._all_or_none & busy
                or output[0] in waiting
            }
            if not more:
                return written, busy | waiting
            written |= more
