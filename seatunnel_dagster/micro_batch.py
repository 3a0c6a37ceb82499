"""One epoch of a stream, as one Dagster run takes it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import dagster as dg

from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.planner import plan_job
from seatunnel_core.runner import open_run, warn
from seatunnel_core.runtime.lease import RunIdentity
from seatunnel_core.runtime.pace import EpochBounds
from seatunnel_core.runtime.positions import describe_positions, measure_lag
from seatunnel_core.runtime.progress import log_progress
from seatunnel_core.runtime.protocol import JobRun
from seatunnel_core.runtime.work import best_effort
from seatunnel_core.state.records import Report
from seatunnel_dagster.specs import JobAsset


class MicroBatch:
    """Each step first takes the earlier ones that this run has not, so a re-execution may start at any."""

    def __init__(self, plan: Plan, identity: RunIdentity) -> None:
        self._plan = plan
        self._identity = identity
        self._stack = ExitStack()
        self._run: JobRun | None = None
        self._written = False
        self._decided: Report | None = None

    def begin(self) -> JobRun:
        if self._run is None:
            with self._closing_on_failure():
                self._plan = plan_job(self._plan.path, name=self._plan.name)
                warn(self._plan)
                self._run = self._stack.enter_context(open_run(self._plan, self._identity))
                self._decided = self._run.begin()
        return self._run

    def write(self) -> JobRun:
        run, options = self.begin(), self._plan.env.dagster
        if not (self._written or self._decided):
            with self._closing_on_failure():
                run.write(
                    EpochBounds(options.max_seconds, options.max_rows, until_caught_up=True), log_progress()
                )
            self._written = True
        return run

    def commit(self, assets: Sequence[JobAsset]) -> dict[dg.AssetKey, dict[str, Any]]:
        """Each asset's metadata. Rows that a dead run had decided count too: nobody has reported them."""
        run = self.write()
        with self._closing_on_failure():
            reports = [self._decided] if self._decided else [*filter(None, [run.recovered]), run.commit()]
            positions = describe_positions(self._plan, run.checkpoint)
        shared: dict[str, Any] = {"position": "; ".join(f"{name}: {at}" for name, at in positions.items())}
        with best_effort("measure the lag"):
            lags = {
                source: lag
                for source, lag in measure_lag(self._plan, run.checkpoint).items()
                if lag is not None
            }
            if lags:
                shared |= {
                    "lag": sum(lags.values()),
                    "lag_unit": ", ".join({s.plugin.lag_unit for s in lags}),
                }
        self.close()
        return {asset.key: asset.metadata(*reports) | shared for asset in assets}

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
