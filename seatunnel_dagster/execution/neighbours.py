"""Keeps jobs whose patterns share a schema from writing one table, which their files cannot always show."""

from collections.abc import Sequence
from urllib.parse import unquote

from seatunnel_core.api import ConfigError
from seatunnel_core.service import (
    Plan,
    SinkStep,
    best_effort,
    datasets_of,
    plan_with_listed_tables,
    read_state,
)


def check_tables_are_own(plan: Plan, neighbours: Sequence[Plan]) -> None:
    """Raise if the job's patterns now match a table whose target is a neighbour's.

    A target belongs to the job that last loaded it. A new one goes to the first job by path that matches it,
    since the two may start at one moment.
    """
    if not neighbours:
        return
    owners = {uri: other for other in neighbours for uri in _last_targets(other)}
    sinks = plan_with_listed_tables(plan).sinks
    if new := _targets(sinks).difference(_last_targets(plan)):
        for other in (other for other in neighbours if other.path < plan.path):
            with best_effort(f"see which tables {other.name} writes"):
                owners |= dict.fromkeys(new & _targets(plan_with_listed_tables(other).sinks), other)
    for sink in sinks:
        for dataset in datasets_of(sink):
            if owner := owners.get(dataset.uri):
                with sink.blamed():
                    raise ConfigError(
                        f"{owner.path} loads {unquote(dataset.uri)} too, and each job would replace the "
                        "other's rows. Leave the table out with exclude_tables, or give one sink a "
                        "tablePrefix or a schema of its own."
                    )


def _targets(sinks: Sequence[SinkStep]) -> set[str]:
    return {dataset.uri for sink in sinks for dataset in datasets_of(sink)}


def _last_targets(plan: Plan) -> list[str]:
    whole_runs = [report for report in read_state(plan).history.reports if not report.skipped]
    return [uri for report in whole_runs[-1:] for output in report.outputs for uri in output.targets]
