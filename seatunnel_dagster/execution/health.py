"""The check `sync_is_healthy`: what is wrong with an asset, since when, and what to do about it.

It is a check because the asset's page shows the result of one, and does not show an observation.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Self

import dagster as dg

from seatunnel_core.api import Guarantee
from seatunnel_core.service import JobState, Plan, Step, best_effort, current_lag, describe_lag, read_state
from seatunnel_dagster.assets.checks import HEALTH
from seatunnel_dagster.assets.job import SeaTunnelAsset
from seatunnel_dagster.assets.markdown import as_code
from seatunnel_dagster.execution.results import was_written

STREAM_GOES_ON = "The stream goes on by itself once the cause is mended."
_UNTOUCHED = "The asset is as it was."


@dataclass(frozen=True)
class Lag:
    """What a stream's sources have waiting."""

    by_source: Mapping[Step[Any], int | None] = field(default_factory=dict)

    @classmethod
    def try_to_measure(cls, plan: Plan) -> Self:
        """The lag of a stream now. It is unknown if that fails, and for a batch job."""
        if plan.streaming:
            with best_effort("measure the lag"):
                return cls(current_lag(plan))
        return cls()

    @property
    def total(self) -> int | None:
        """The sum over the sources that can tell. None if none can."""
        return sum(self._known.values()) if self._known else None

    @property
    def is_caught_up(self) -> bool:
        """Whether every source is known to have nothing waiting."""
        return bool(self.by_source) and all(lag == 0 for lag in self.by_source.values())

    @property
    def metadata(self) -> dict[str, Any]:
        """The lag and its unit, if it is known."""
        units = dict.fromkeys(source.plugin.lag_unit for source in self._known)
        return {"lag": self.total, "lag_unit": ", ".join(units)} if units else {}

    def __str__(self) -> str:
        is_one = len(self.by_source) == 1
        parts = (
            describe_lag(source, lag) + ("" if is_one else f" in {source.id}")
            for source, lag in self._known.items()
        )
        return " and ".join(parts) or "unknown"

    @property
    def _known(self) -> dict[Step[Any], int]:
        return {source: lag for source, lag in self.by_source.items() if lag is not None}


@dataclass(frozen=True)
class Trouble:
    """What keeps an asset from being up to date."""

    cause: str
    advice: str
    is_failure: bool = True
    """If not, a stream is only behind."""
    since: float = field(default_factory=time.time)

    @classmethod
    def reported_in(cls, evaluation: dg.AssetCheckEvaluation | None) -> Self | None:
        """The trouble that a result of the check tells of, if any."""
        if evaluation is None or evaluation.passed:
            return None
        found: dict[str, Any] = {name: entry.value for name, entry in evaluation.metadata.items()}
        is_failure = evaluation.severity is dg.AssetCheckSeverity.ERROR
        return cls(found["cause"], found["what_to_do"], is_failure, found["since"])

    @classmethod
    def of_dead_run(cls, run: dg.DagsterRun, *, is_stream: bool) -> Self:
        """The trouble of an asset whose run has ended without a word about it."""
        cause = f"Run {run.run_id} ended without a result: it was killed, or never came to this asset."
        step = "The sensor launches another" if is_stream else "Materialize the asset"
        advice = f"No row is lost. {step}. If it happens again, see that run's log, and its host's memory."
        return cls(cause, advice)

    def following(self, earlier: Trouble | None) -> Self:
        """The same, dated from the trouble before it if there has been no healthy moment in between."""
        return replace(self, since=min(self.since, earlier.since)) if earlier else self


def too_far_behind(plan: Plan, lag: Lag) -> Trouble | None:
    """The trouble of a stream whose lag is past `env.dagster.max_lag`."""
    limit = plan.env.dagster.max_lag
    if limit is None or (lag.total or 0) <= limit:
        return None
    advice = (
        "If it does not shrink, see `bottleneck` on the last materialization, and raise `parallelism` or "
        "`dagster.max_rows`, or lower `dagster.min_interval_seconds`."
    )
    return Trouble(f"The lag is over max_lag, which is {limit:,}.", advice, is_failure=False)


@dataclass(frozen=True)
class Aftermath:
    """What a failed run has left behind."""

    run_id: str
    had_plan: bool
    """Whether it got as far as planning the job. If not, it has touched nothing."""
    state: JobState | None
    """The job's state now, if it had a plan and that can be read."""

    @classmethod
    def of(cls, plan: Plan | None, run_id: str) -> Self:
        """Look at the job's state, once for all its assets."""
        if plan:
            with best_effort("find out whether the run had decided its commit"):
                return cls(run_id, True, read_state(plan))
        return cls(run_id, plan is not None, None)

    def advice(self, asset: SeaTunnelAsset, cause: str) -> str:
        """What has become of an asset, and how to go on."""
        step = STREAM_GOES_ON if asset.job.plan.streaming else "Mend the cause, and materialize the asset."
        if "--full-refresh" in cause:
            step += " For a full refresh from here, set `full_refresh` in the Launchpad, beside Materialize."
        return f"{self._fate(asset) if self.had_plan else _UNTOUCHED} {step}"

    def _fate(self, asset: SeaTunnelAsset) -> str:
        if self.state is None:
            return "The job's state is out of reach. The next run finishes or discards this one's work."
        if self.state.decision:
            return "A commit is decided, and may be partly published. The next run finishes it."
        for report in self.state.history.reports:
            if report.run_id.startswith(self.run_id) and was_written(asset, report):
                if report.failed:
                    return "Its other tables were committed, and those that failed are as they were."
                return "The run's commit was published all the same."
        sinks = (sink.plugin.get_capabilities() for sink, _ in asset.feeds if asset.dataset)
        if any(sink.guarantee is not Guarantee.EXACTLY_ONCE for sink in sinks):
            return "Its sink writes at once, so some of this run's rows may be there, and will come again."
        return _UNTOUCHED


def health_result(key: dg.AssetKey, trouble: Trouble | None, lag: Lag) -> dg.AssetCheckResult:
    """The result of an asset's check, with this trouble or none."""
    sentences = [] if lag.total is None else [f"The lag is {lag}."]
    metadata = lag.metadata
    if trouble:
        heading = f"**{'Failing' if trouble.is_failure else 'Behind'} since {moment(trouble.since)}.**"
        sentences = [" ".join([heading, *sentences]), as_code(trouble.cause), trouble.advice]
        since = dg.MetadataValue.timestamp(trouble.since)
        metadata |= {"since": since, "cause": trouble.cause, "what_to_do": trouble.advice}
    is_warning = trouble and not trouble.is_failure
    return dg.AssetCheckResult(
        passed=not trouble,
        asset_key=key,
        check_name=HEALTH,
        severity=dg.AssetCheckSeverity.WARN if is_warning else dg.AssetCheckSeverity.ERROR,
        description="\n\n".join(sentences) or None,
        metadata=metadata,
    )


def as_evaluation(result: dg.AssetCheckResult) -> dg.AssetCheckEvaluation:
    """A check's result as an event, for whatever is not the check's own op."""
    assert result.asset_key and result.check_name
    return dg.AssetCheckEvaluation(
        asset_key=result.asset_key,
        check_name=result.check_name,
        passed=result.passed,
        severity=result.severity,
        description=result.description,
        metadata=result.metadata,
    )


def report_health(instance: dg.DagsterInstance, key: dg.AssetKey, trouble: Trouble | None, lag: Lag) -> None:
    """Record a result of the check that belongs to no run. Dagster shows it over those of earlier runs."""
    instance.report_runless_asset_event(as_evaluation(health_result(key, trouble, lag)))


def moment(timestamp: float) -> str:
    """A time for people."""
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M:%S} UTC"
