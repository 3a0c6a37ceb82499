"""The `env.dagster` block."""

from __future__ import annotations

import zoneinfo
from datetime import date, datetime, time, timedelta
from typing import Literal, Self

from pydantic import field_validator, model_validator

from seatunnel_core.api import Options, option
from seatunnel_core.api.window import Window

_CRON_WORDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


def _as_cron(schedule: str) -> str:
    from cronsim import CronSim, CronSimError

    schedule = _CRON_WORDS.get(schedule.strip(), schedule.strip())
    try:
        if len(schedule.split()) == 5:
            next(CronSim(schedule, datetime(2001, 1, 1)))
            return schedule
    except (CronSimError, StopIteration):
        pass
    raise ValueError('it must be a cron expression of five fields, such as "0 * * * *"')


class PartitionOptions(Options):
    """The block `env.dagster.partitions`."""

    every: Literal["hour", "day", "week", "month"] = option(doc="The length of a partition.")
    start: date = option(doc="The day on which the first one starts. Weeks start on its weekday.")
    column: str | None = option(
        None, doc="The date or timestamp by which a database sink finds a partition's rows."
    )

    @model_validator(mode="after")
    def _starts_on_a_boundary(self) -> Self:
        if self.every == "month" and self.start.day != 1:
            raise ValueError("monthly partitions must start on the first of a month")
        return self

    @property
    def key_format(self) -> str:
        """How a partition's start is written as its key."""
        return "%Y-%m-%d-%H:%M" if self.every == "hour" else "%Y-%m-%d"

    @property
    def cron(self) -> str:
        """The cron expression that ticks when each partition starts."""
        days = {"week": f"* * {self.start.isoweekday() % 7}", "month": "1 * *"}.get(self.every, "* * *")
        return f"0 {'*' if self.every == 'hour' else 0} {days}"

    @property
    def first_key(self) -> str:
        """The key of the first partition."""
        return datetime.combine(self.start, time()).strftime(self.key_format)

    def window(self, key: str, timezone: str) -> Window | None:
        """The window of the partition with this key, or None if there is no such partition."""
        try:
            start = datetime.strptime(key, self.key_format).replace(tzinfo=zoneinfo.ZoneInfo(timezone))
        except ValueError:
            return None
        if self.every == "month":
            end, off = (start + timedelta(days=31)).replace(day=1), start.day - 1
        else:
            end = start + timedelta(**{f"{self.every}s": 1})
            off = (start.date() - self.start).days % 7 if self.every == "week" else start.minute
        is_known = not off and start.date() >= self.start and start.strftime(self.key_format) == key
        return Window(key, start, end, self.column) if is_known else None


class RetryOptions(Options):
    """The block `env.dagster.retries`."""

    max_retries: int = option(1, ge=0, doc="How often Dagster runs a failed step again.")
    delay: float = option(0, ge=0, doc="Seconds before it does.")
    backoff: Literal["LINEAR", "EXPONENTIAL"] | None = option(None, doc="How the delay grows.")


class VerifyOptions(Options):
    """The block `env.dagster.verify`."""

    schedule: str | None = option(None, doc="A cron expression. Without it, daily and stopped.")

    _check_schedule = field_validator("schedule")(_as_cron)


class DagsterOptions(Options):
    """The block `env.dagster`."""

    schedule: str | None = option(None, doc="A cron expression. Without it or partitions, daily and stopped.")
    timezone: str = option(
        "UTC", doc="The time zone of the schedule and the partitions, such as `Europe/Paris`."
    )
    on_upstream_change: bool = option(False, doc="Run a batch job whenever an asset that it reads changes.")
    freshness_seconds: int | None = option(
        None, ge=60, doc="How old the last load may be. The default follows from the schedule."
    )
    partitions: PartitionOptions | None = option(None, doc="Load one span of time in each run.")
    group: str | None = option(None, doc="The group of the job's assets.")
    description: str | None = option(None, doc="Their description, where a table has no comment.")
    owners: list[str] = option([], doc="Their owners: email addresses, or `team:name`.")
    deps: list[str] = option([], doc="Keys of other assets that they depend on, such as `dbt/orders`.")
    tags: dict[str, str] = option(
        {}, doc="Tags for the job's runs, and for its assets where they are valid there."
    )
    pool: str | None = option(None, doc="The concurrency pool of its runs.")
    fan_out: bool = option(False, doc="Run each subtask as an op of its own.")
    retries: RetryOptions | None = option(None, doc="Dagster's retry policy for a batch job.")
    verify: VerifyOptions | None = option(None, doc="Add a check that compares each target with its source.")
    preview_rows: int = option(
        0, ge=0, le=100, doc="Rows to show on each materialization. Dagster stores them."
    )
    max_rows: int = option(5_000_000, ge=1, doc="The most rows in one run of a stream.")
    max_seconds: float = option(60, gt=0, doc="How long one run of a stream may read.")
    min_interval_seconds: float = option(
        30, ge=0, doc="The least time between the starts of two runs that a sensor launches."
    )
    max_lag: int | None = option(
        None, ge=0, doc="A stream's health check warns of a greater lag, in its source's unit."
    )

    _check_schedule = field_validator("schedule")(_as_cron)

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            zoneinfo.ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("there is no such time zone. Use a name such as Europe/Paris") from None
        return name

    @model_validator(mode="after")
    def _hours_do_not_repeat(self) -> Self:
        if self.partitions and self.partitions.every == "hour" and self.timezone != "UTC":
            raise ValueError(
                "hourly partitions need the time zone UTC, since elsewhere an hour can come twice"
            )
        return self

    @model_validator(mode="after")
    def _follows_without_partitions(self) -> Self:
        if self.partitions and self.on_upstream_change:
            raise ValueError("`on_upstream_change` cannot tell which partition to load. Remove one of them")
        return self

    @model_validator(mode="after")
    def _verifies_whole_targets(self) -> Self:
        if self.partitions and self.verify:
            raise ValueError(
                "`verify` compares whole targets. Remove it, and use `seatunnel verify --partition KEY`"
            )
        return self
