"""Guards a stored position against a job that has changed since."""

from __future__ import annotations

from typing import Any

from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.step import SourceStep, Step
from seatunnel_core.state.records import Checkpoint
from seatunnel_core.state.store import StateError


def check_positions(plan: Plan, checkpoint: Checkpoint) -> None:
    incremental = {source.id: source for source in plan.sources if source.plugin.is_incremental()}
    for source_id, position in checkpoint.sources.items():
        if source_id in plan.idle_ids("source"):
            continue
        source = incremental.get(source_id)
        now = plan.position_datasets.get(source_id)
        if source and now == position.datasets:
            check_version(source, position.version)
            continue
        change = f"now names {', '.join(now)}" if now is not None else "no longer keeps a position for it"
        before = ", ".join(position.datasets) or "no dataset"
        raise StateError(
            f"the position of source {source_id} was saved for {before}, "
            f"but the job {change}. To go on from it, run `seatunnel state recover --keep-position "
            f"-c {plan.path}`. To read everything again, run `seatunnel state reset -c {plan.path}`."
        )


def adopt_positions(plan: Plan, checkpoint: Checkpoint) -> Checkpoint:
    """The checkpoint, declared to be for the job as it is now."""
    sources = {
        source.id: position.model_copy(update={"datasets": plan.position_datasets[source.id]})
        for source in plan.sources
        if source.plugin.is_incremental() and (position := checkpoint.sources.get(source.id))
    }
    return checkpoint.model_copy(update={"sources": sources})


def check_version(step: Step[Any], stored: int) -> None:
    if stored > step.plugin.state_version:
        raise StateError(f"the state of {step.label} is from a later release of that plugin. Upgrade it.")


def measure_lag(plan: Plan, checkpoint: Checkpoint) -> dict[SourceStep, int | None]:
    lags = {}
    for source in plan.sources:
        position = checkpoint.sources.get(source.id)
        with source.blamed():
            lags[source] = source.plugin.get_lag(
                *((position.enumerator, position.splits) if position else (None, []))
            )
    return lags


def describe_positions(plan: Plan, checkpoint: Checkpoint) -> dict[str, str]:
    words = dict.fromkeys(checkpoint.sources, "no longer in the job")
    for source in plan.sources:
        if position := checkpoint.sources.get(source.id):
            with source.blamed():
                words[source.id] = source.plugin.describe_position(position.enumerator, position.splits)
    return words
