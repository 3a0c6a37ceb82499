"""Chooses a job's engine."""

from __future__ import annotations

from contextlib import AbstractContextManager, closing, nullcontext

from seatunnel_core.plan.plan import Plan
from seatunnel_core.runtime.coordinator.epoch import Engine
from seatunnel_core.runtime.threads import run_on_threads


def open_engine(plan: Plan) -> AbstractContextManager[Engine]:
    """The engine that the plan names, as a context that closes it."""
    if plan.engine == "local":
        return nullcontext(run_on_threads)
    if plan.engine == "processes":
        from seatunnel_core.engines.processes import Processes

        return closing(Processes(plan))
    from seatunnel_core.engines.cluster import Cluster

    return closing(Cluster(plan))
