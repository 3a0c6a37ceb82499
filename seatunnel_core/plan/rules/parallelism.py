"""How many subtasks a source gets when the job does not say."""

from __future__ import annotations

import pyarrow as pa

from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.step import SourceStep

_MOST_THREADS = 3
"""More would wait for the GIL, and take one process past 500 MB."""


def follow_the_cores(plan: Plan) -> None:
    """Give a large source of a local batch job a subtask for each core, if all the other steps suit that."""
    env = plan.env
    has_limit = env.rows_per_second or env.bytes_per_second  # which is for each reader
    if plan.streaming or plan.is_spread or env.resume or has_limit or len(plan.sources) != 1:
        return
    [source] = plan.sources
    others = (step for step in plan.active_steps if step is not source)
    if _is_chosen(plan, source) or not all(step.plugin.suits_any_parallelism() for step in others):
        return
    with source.blamed():
        count = min(pa.cpu_count(), _MOST_THREADS, source.plugin.count_useful_readers())
        source.plugin.set_parallelism(max(1, count))


def _is_chosen(plan: Plan, source: SourceStep) -> bool:
    return "parallelism" in plan.env.model_fields_set or "parallelism" in source.block.options
