"""A batch job's partitions, its schedule, and the freshness that follows from them."""

from __future__ import annotations

import itertools
from datetime import datetime, timedelta
from functools import cache
from typing import Any

import dagster as dg
from cronsim import CronSim

from seatunnel_core.service import Plan


def partitions_of(plan: Plan) -> dg.TimeWindowPartitionsDefinition | None:
    """The job's time partitions, if it has any."""
    options = plan.env.dagster
    if (declared := options.partitions) is None:
        return None
    return dg.TimeWindowPartitionsDefinition(
        start=declared.first_key,
        fmt=declared.key_format,
        cron_schedule=declared.cron,
        timezone=options.timezone,
    )


def cron_of(plan: Plan) -> str | None:
    """When a batch job runs: by its schedule, or as each partition ends. None if it says neither."""
    options = plan.env.dagster
    return (
        None
        if plan.streaming
        else options.schedule or (options.partitions.cron if options.partitions else None)
    )


def schedule_of(plan: Plan, job: Any) -> dg.ScheduleDefinition:
    """The job's schedule. Without a cron expression it is daily, and stopped."""
    cron, partitions = cron_of(plan), partitions_of(plan)

    def latest_partition(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        with dg.partition_loading_context(context.scheduled_execution_time):
            key = partitions and partitions.get_last_partition_key()
        return dg.RunRequest(partition_key=key) if key else dg.SkipReason("No partition has ended yet.")

    return dg.ScheduleDefinition(
        name=f"{job.name}_schedule",
        job=job,
        cron_schedule=cron or "0 0 * * *",
        execution_timezone=plan.env.dagster.timezone,
        execution_fn=latest_partition if partitions else None,
        default_status=dg.DefaultScheduleStatus.RUNNING if cron else dg.DefaultScheduleStatus.STOPPED,
    )


def freshness_of(plan: Plan) -> dg.FreshnessPolicy | None:
    """The job's own limit. Or else it warns half the schedule's longest gap late, and fails a whole one."""
    if seconds := plan.env.dagster.freshness_seconds:
        return dg.FreshnessPolicy.time_window(fail_window=timedelta(seconds=seconds))
    if (cron := cron_of(plan)) is None:
        return None
    gap = _longest_gap(cron)
    return dg.FreshnessPolicy.time_window(fail_window=2 * gap, warn_window=1.5 * gap)


def _longest_gap(cron: str) -> timedelta:
    """The longest time between two ticks. Each field is sampled by itself, to need no year of minutes."""
    minutes, hours, *days = cron.split()
    for sampled, count, shortest in (
        (["0", "0", *days], 400, timedelta(days=1)),
        (["0", hours, "*", "*", "*"], 25, timedelta(hours=1)),
        ([minutes, "*", "*", "*", "*"], 61, timedelta()),
    ):
        if (gap := _longest_gap_among(" ".join(sampled), count)) > shortest:
            break
    return gap


@cache
def _longest_gap_among(cron: str, count: int) -> timedelta:
    ticks = itertools.islice(CronSim(cron, datetime(2001, 1, 1)), count)
    return max(later - tick for tick, later in itertools.pairwise(ticks))
