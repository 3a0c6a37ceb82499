"""The sinks' side of an epoch: combining what was prepared, then publishing or discarding it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from seatunnel_core.api import Json, Transaction
from seatunnel_core.plan.plan import Plan, sources_of
from seatunnel_core.plan.step import SinkStep, Step
from seatunnel_core.runtime.coordinator.positions import check_version, digest
from seatunnel_core.runtime.log import best_effort
from seatunnel_core.state.records import Decision, SinkCommit
from seatunnel_core.state.store import StateError


def transaction_for(sink: Step[Any], state_id: str, token: int, epoch: int, first_load: bool) -> Transaction:
    """A step's transaction, whose scope is made of the state's id and the step's."""
    return Transaction(f"{state_id}_{re.sub(r'[^a-z0-9]', '', sink.id.lower())}", token, epoch, first_load)


def lineage_of(plan: Plan, sink: Step[Any]) -> str:
    """A digest that tells this sink of this job from any other, with no help from the state."""
    sources = [source for source in sources_of(sink) if source.plugin.is_incremental()]
    datasets = [name for source in sources for name in plan.position_datasets.get(source.id, ())]
    return digest("\n".join([plan.name, sink.id, *datasets])) if sources else ""


def combine(sink: SinkStep, transaction: Transaction, infos: Sequence[Json]) -> SinkCommit:
    """The gate for one sink: have it merge what its writers prepared, or refuse the epoch."""
    with sink.blamed():
        aggregator = sink.plugin.create_aggregated_committer(transaction)
        return SinkCommit(
            version=sink.plugin.state_version,
            first_load=transaction.first_load,
            infos=list(infos) if sink.plugin.create_committer(transaction) else [],
            aggregated=aggregator.combine(infos) if aggregator else None,
        )


def publish(plan: Plan, state_id: str, decision: Decision, on_published: Callable[[], None]) -> None:
    """Commit each sink that has not yet, adding it to `decision.published`."""
    sinks = {sink.id: sink for sink in [*plan.steps, *plan.committing] if sink.block.role == "sink"}
    for sink_id, commit in decision.commits.items():
        if sink_id in decision.published:
            continue
        if (sink := sinks.get(sink_id)) is None:
            raise StateError(f"the job no longer has the sink {sink_id}. Put it back.")
        check_version(sink, commit.version)
        transaction = transaction_for(
            sink, state_id, decision.token, decision.report.epoch, commit.first_load
        )
        with sink.blamed():
            if committer := sink.plugin.create_committer(transaction):
                for info in commit.infos:
                    committer.commit(info)
            if aggregator := sink.plugin.create_aggregated_committer(transaction):
                aggregator.commit(commit.aggregated)
        decision.published.append(sink_id)
        if len(decision.published) < len(decision.commits):
            on_published()


def acknowledge(plan: Plan, decision: Decision) -> None:
    """Have each source whose server keeps its position move it, as the decision says."""
    for step in plan.steps:
        if step.block.role == "source" and step.id in decision.acknowledgements:
            with step.blamed():
                step.plugin.acknowledge(decision.acknowledgements[step.id])


def abort(
    sink: SinkStep, transaction: Transaction, infos: Sequence[Json], combined: SinkCommit | None
) -> None:
    """Have a sink's committers undo an epoch that was not decided."""
    with best_effort("abort a prepared commit"), sink.blamed():
        if committer := sink.plugin.create_committer(transaction):
            for info in infos:
                committer.abort(info)
        if combined and (aggregator := sink.plugin.create_aggregated_committer(transaction)):
            aggregator.abort(combined.aggregated)
