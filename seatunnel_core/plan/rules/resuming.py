"""Whether a job's load keeps savepoints, from which the next run can go on. See docs/resuming.md."""

from __future__ import annotations

from collections.abc import Iterator

from seatunnel_core.api import ConfigError
from seatunnel_core.plan.plan import Plan


def check_resume(plan: Plan) -> None:
    """Raise ConfigError if the job asks for `job.resume`, and that cannot work."""
    if plan.env.resume and (obstacle := next(_obstacles(plan), None)):
        raise ConfigError(
            f"env: the load cannot be resumed, since {obstacle}. Remove job.resume.",
            location=plan.env_block.locate(["job.resume"]),
        )


def keeps_savepoints(plan: Plan) -> bool:
    """Whether this run saves its progress."""
    is_wanted = plan.env.resume
    if is_wanted is None:
        is_wanted = all(source.plugin.resumes_by_default() for source in plan.sources)
    return is_wanted and not any(_obstacles(plan))


def _obstacles(plan: Plan) -> Iterator[str]:
    if plan.engine != "local":
        yield f"its subtasks run on {plan.engine}, and only the local engine can pause them"
    if plan.fans_out:
        yield "dagster.fan_out runs its subtasks as ops, and only the local engine can pause them"
    for step in plan.blocking_steps:
        yield f"{step.label} needs its whole input before anything is staged"
    for source in plan.sources:
        if not source.plugin.can_resume():
            yield f"{source.label} cannot go on from the middle of a read"
        elif source.plugin.resumes_by_default() and len(plan.sources) > 1:
            yield f"the snapshot of {source.label} can be resumed only in a job with no other source"
        elif plan.streaming and not source.plugin.resumes_by_default():
            yield f"a stream commits the rows of {source.label} every checkpoint.interval as it is"
    for sink in plan.sinks:
        if obstacle := sink.plugin.find_obstacle_to_resuming():
            yield f"{sink.label} {obstacle}"
