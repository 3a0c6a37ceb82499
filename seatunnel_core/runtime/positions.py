"""Guards a stored position against a job that has changed since."""

from __future__ import annotations

from typing import Any

from seatunnel_core.plan.plan import Plan, datasets_of, sources_of
from seatunnel_core.plan.step import SourceStep, Step
from seatunnel_core.state.records import Checkpoint
from seatunnel_core.state.store import StateError


def dataset_names(plan: Plan, source: SourceStep) -> list[str]:
    """What a source reads and where its rows go, spelled so that the project's folder may move."""
    steps = [source, *(sink for sink in plan.sinks if source in sources_of(sink))]
    datasets = [dataset for step in steps for dataset in datasets_of(step)]
    return sorted({"/".join(dataset.key) if dataset.relative else dataset.uri for dataset in datasets})


def check_positions(plan: Plan, checkpoint: Checkpoint) -> None:
    incremental = {source.id: source for source in plan.sources if source.plugin.is_incremental()}
    for source_id, position in checkpoint.sources.items():
        source = incremental.get(source_id)
        now = dataset_names(plan, source) if source else None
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
        source.id: position.model_copy(update={"datasets": dataset_names(plan, source)})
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
