"""Narrows a run to some of the job's outputs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeAlias

from seatunnel_core.api import TableId
from seatunnel_core.plan.lineage import source_tables
from seatunnel_core.plan.plan import Plan, datasets_of, is_incremental, sources_of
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
        plan.run.idle = set(plan.steps) - needed


def select(plan: Plan, wanted: Collection[StepTable], loaded_sinks: Collection[str]) -> Selection:
    """Choose the `wanted` tables of sinks, and with them those that cannot be left behind."""
    sinks = {sink.id: sink for sink in plan.sinks}
    sources = {source.id: source for source in plan.sources}
    tables = {(sink.id, table.id): table for sink in plan.sinks for table in sink.input_tables}
    roots = {
        output: {(s.id, t.id) for s, t in source_tables(sinks[output[0]], output[1])} for output in tables
    }
    targets = {output: set(datasets_of(sinks[output[0]], table)) for output, table in tables.items()}
    readable = {(source.id, table.id) for source in plan.sources for table in source.output_tables}
    # A first load's overwrite happens once, and so for all its tables.
    all_or_none = {
        s.id for s in plan.sinks if overwrites(s) and is_incremental(s) and s.id not in loaded_sinks
    }
    positioned = {s.id for s in plan.sources if s.plugin.is_incremental() or s.plugin.is_acknowledged()}

    written = set(wanted)
    while True:
        read = {root for output in written for root in roots[output]}
        moving = {root for root in read if root[0] in positioned}
        whole = {source for source, _ in moving if not sources[source].plugin.can_leave_out}
        moving |= {root for root in readable if root[0] in whole}
        taken = {dataset for output in written for dataset in targets[output]}
        # A table that has appeared since the discovery moves too, and any sink of its source may want it.
        growing = {sources[source] for source, _ in moving if source in plan.settings.discovered}
        busy = {sink for sink, _ in written}
        waiting = {s.id for s in plan.sinks if s.id not in busy and growing & set(sources_of(s))}
        more = {
            output
            for output in tables.keys() - written
            if roots[output] & (moving if targets[output] else moving | read)  # an Assert has no target
            or targets[output] & taken
            or output[0] in all_or_none & busy
            or output[0] in waiting
        }
        if not more:
            return Selection(
                frozenset(busy | waiting),
                frozenset(written),
                frozenset(tables.keys() - written),
                frozenset(readable - read),
            )
        written |= more
