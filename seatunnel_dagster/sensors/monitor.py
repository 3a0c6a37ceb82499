"""Tells a stream's assets what no run can: the lag between commits, a source out of reach, a dead run."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import dagster as dg

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.service import Plan
from seatunnel_dagster.assets.checks import HEALTH
from seatunnel_dagster.assets.job import SeaTunnelAsset
from seatunnel_dagster.execution.health import STREAM_GOES_ON, Lag, Trouble, report_health, too_far_behind
from seatunnel_dagster.execution.history import check_history, load_that_hides, unreported_run

_SECONDS_BETWEEN_REPORTS = 30
_SECONDS_TO_BE_STUCK = 300


@dataclass
class _Memory:
    """What one tick leaves for the next, in the sensor's cursor. Losing it only repeats a report."""

    epoch: int = 0
    waiting_since: float | None = None
    """When rows were first seen to wait after that epoch."""
    lag: int | None = None
    reported_at: float = 0
    measured_at: float = 0


class StreamMonitor:
    """Keeps the health check and the lag of a stream's assets up to date, for one tick of its sensor.

    It writes only what is news, so an idle stream adds nothing to the event log.
    """

    def __init__(self, context: dg.SensorEvaluationContext, assets: Sequence[SeaTunnelAsset]) -> None:
        self._context = context
        self._instance = context.instance
        self._keys = [asset.key for asset in assets]
        self._memory = _Memory(**json.loads(context.cursor)) if context.cursor else _Memory()

    def is_due(self) -> bool:
        """Whether the lag was measured so long ago that it is worth measuring beside a run."""
        return time.time() - self._memory.measured_at > _SECONDS_BETWEEN_REPORTS

    def report_error(self, error: SeaTunnelError) -> None:
        """Report a fault that keeps the sensor from looking at the stream."""
        trouble = Trouble(str(error), f"Nothing is loaded meanwhile. {STREAM_GOES_ON}")
        for key in self._keys:
            shown = Trouble.reported_in(check_history(self._instance, key, HEALTH).result)
            if not (shown and shown.cause == trouble.cause):
                report_health(self._instance, key, trouble.following(shown), Lag())

    def report(self, plan: Plan, epoch: int, lag: Lag) -> bool:
        """Report the lag after this committed epoch, and any trouble. Returns whether an asset is failing."""
        self._note_waiting(epoch, lag)
        behind = self._stuck(plan) or too_far_behind(plan, lag)
        histories = {key: check_history(self._instance, key, HEALTH) for key in self._keys}
        is_in_trouble = any(history.result and not history.result.passed for history in histories.values())
        if has_moved := self._has_moved(lag, is_in_trouble=is_in_trouble):
            self._report_lag(lag)
        is_failing = False
        for key, history in histories.items():
            trouble = shown = Trouble.reported_in(history.result)
            run = unreported_run(self._instance, key) if history.is_awaited else None
            load = load_that_hides(self._instance, key, history)
            if run and run.is_finished:
                trouble = Trouble.of_dead_run(run, is_stream=True)
            elif not (shown and shown.is_failure) or (load and load.timestamp > history.judged_at):
                # Only a run clears a failure.
                trouble = behind
            is_other = (trouble and trouble.cause) != (shown and shown.cause)
            # Dagster would take a result that comes during a run for later than that run's own.
            if is_other or load or (has_moved and run is None):
                report_health(self._instance, key, trouble and trouble.following(shown), lag)
            is_failing |= bool(trouble and trouble.is_failure)
        self._context.update_cursor(json.dumps(asdict(self._memory)))
        return is_failing

    def _note_waiting(self, epoch: int, lag: Lag) -> None:
        memory = self._memory
        memory.measured_at = time.time()
        if epoch != memory.epoch or lag.total == 0:
            memory.epoch, memory.waiting_since = epoch, None
        if lag.total and memory.waiting_since is None:
            memory.waiting_since = time.time()

    def _stuck(self, plan: Plan) -> Trouble | None:
        options, since = plan.env.dagster, self._memory.waiting_since
        patience = options.min_interval_seconds + options.max_seconds + _SECONDS_TO_BE_STUCK
        if since is None or time.time() - since < patience:
            return None
        advice = (
            "A large first load may take that long. Otherwise look at the stream's last run, and terminate "
            "it if it is stuck: no row is lost."
        )
        return Trouble("Data is waiting, and nothing has been committed.", advice, False, since)

    def _has_moved(self, lag: Lag, *, is_in_trouble: bool) -> bool:
        """Whether the lag is worth a report: now and then, and at once if it matters."""
        now, before = lag.total, self._memory.lag or 0
        if now is None or now == before:
            return False
        is_urgent = not now or (is_in_trouble and abs(now - before) > before / 10)
        return is_urgent or time.time() - self._memory.reported_at > _SECONDS_BETWEEN_REPORTS

    def _report_lag(self, lag: Lag) -> None:
        self._memory.lag, self._memory.reported_at = lag.total, time.time()
        for key in self._keys:
            self._instance.report_runless_asset_event(dg.AssetObservation(key, metadata=lag.metadata))
