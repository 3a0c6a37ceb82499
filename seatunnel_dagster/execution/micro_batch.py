"""One epoch of a stream, as one Dagster run takes it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from seatunnel_core.plan.plan import Plan
from seatunnel_core.runtime.context import best_effort
from seatunnel_core.runtime.coordinator.epoch import JobRun
from seatunnel_core.runtime.coordinator.lease import RunIdentity
from seatunnel_core.runtime.coordinator.positions import measure_lag
from seatunnel_core.runtime.limits import EpochBounds
from seatunnel_core.runtime.progress import log_progress
from seatunnel_core.service import open_ledger, open_run, warn
from seatunnel_core.state.records import Report


def bounds_of(plan: Plan) -> EpochBounds:
    """What ends a Dagster run's epoch."""
    options = plan.env.dagster
    return (
        EpochBounds(options.max_seconds, options.max_rows, until_caught_up=True)
        if plan.streaming
        else EpochBounds()
    )


class MicroBatch:
    """Each step first takes the earlier ones that this run has not, so a re-execution may start at any."""

    plan: Plan

    def __init__(self, plan_afresh: Callable[[], Plan], identity: RunIdentity) -> None:
        self._plan_afresh = plan_afresh
        self._identity = identity
        self._stack = ExitStack()
        self._run: JobRun | None = None
        self._written = False
        self._decided: Report | None = None

    def begin(self) -> JobRun:
        if self._run is None:
            with self._closing_on_failure():
                self.plan = self._plan_afresh()
                warn(self.plan)
                self._run = self._stack.enter_context(open_run(self.plan, self._identity))
                self._decided = self._run.begin()
        return self._run

    def write(self) -> JobRun:
        run = self.begin()
        if not (self._written or self._decided):
            with self._closing_on_failure():
                run.write(bounds_of(self.plan), log_progress())
            self._written = True
        return run

    def commit(self) -> list[Report]:
        """Rows that a dead run had decided count too: nobody has reported them."""
        run = self.write()
        with closing(self):
            return [self._decided] if self._decided else [*filter(None, [run.recovered]), run.commit()]

    def lag(self) -> dict[str, Any]:
        """What is left after the commit, as metadata."""
        with best_effort("measure the lag"):
            measured = measure_lag(self.plan, open_ledger(self.plan).read().checkpoint)
            if lags := {source: lag for source, lag in measured.items() if lag is not None}:
                return {"lag": sum(lags.values()), "lag_unit": ", ".join({s.plugin.lag_unit for s in lags})}
        return {}

    def close(self) -> None:
        """Discard what is undecided, and release the lease."""
        self._run, self._written = None, False
        self._stack.close()

    @contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise
