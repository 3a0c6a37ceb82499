"""The first rows of a source, read with no lease, no position and no acknowledgement."""

from __future__ import annotations

import threading
from contextlib import closing

from seatunnel_core.api import BadRow, Batch, TableId
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.step import SourceStep
from seatunnel_core.runtime.handoff import Handoff
from seatunnel_core.runtime.pace import EpochBounds
from seatunnel_core.runtime.splits import SplitCoordinator
from seatunnel_core.runtime.subtask import Subtask

_PATIENCE_SECONDS = 3


def sample_rows(plan: Plan, source: SourceStep, count: int) -> list[Batch]:
    """Up to `count` rows of each table that shows itself within a few seconds."""
    samples: dict[TableId, Batch] = {}
    with closing(SplitCoordinator(source, None, parallelism=1)) as splits:
        splits.discover()
        with closing(Subtask(0, 0, splits, plan)) as subtask:
            bounds = EpochBounds(_PATIENCE_SECONDS, until_caught_up=True)
            reading = Handoff(lambda handoff: subtask.read(handoff, bounds), threading.Event())
            with reading as elements:
                for element in elements:
                    if isinstance(element, BadRow) and not (element.skip or plan.env.bad_rows):
                        with source.blamed():
                            raise element.as_error()
                    if isinstance(element, Batch) and len(element):
                        samples.setdefault(element.table.id, element.slice(0, count))
                    if len(samples) == len(source.output_tables):
                        break
    return list(samples.values())
