"""The `env` block."""

from __future__ import annotations

import re
import zoneinfo
from typing import ClassVar, Literal

from pydantic import field_validator

from seatunnel_core.api import JobMode, Options, option

MAX_PARALLELISM = 256


class DagsterOptions(Options):
    unsupported: ClassVar = {"fan_out": False}

    schedule: str | None = option(
        None, doc="A cron expression. Without it the schedule is daily, and stopped."
    )
    timezone: str = option("UTC", doc="The schedule's time zone, such as `Europe/Paris`.")
    group: str | None = option(None, doc="The group of the job's assets.")
    max_rows: int = option(5_000_000, ge=1, doc="The most rows in one run of a stream.")
    max_seconds: float = option(60, gt=0, doc="How long one run of a stream may read.")

    @field_validator("schedule")
    @classmethod
    def _looks_like_cron(cls, schedule: str) -> str:
        if not re.fullmatch(r"@\w+|[\d*]\S*(\s+\S+){4}", schedule.strip()):
            raise ValueError('it must be a cron expression of five fields, such as "0 * * * *"')
        return schedule

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            zoneinfo.ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("there is no such time zone. Use a name such as Europe/Paris") from None
        return name


class BadRowOptions(Options):
    path: str = option(min_length=1, doc="The folder for them, as JSON lines.")
    max_count: int | None = option(None, ge=0, doc="The job fails if an epoch has more.")
    max_ratio: float | None = option(
        None, ge=0, le=1, doc="The job fails if they are a larger share of an epoch."
    )


class EnvOptions(Options):
    ignored: ClassVar = (
        *("spark.*", "flink.*", "execution.*", "savemode.*"),
        *("jars", "custom_parameters", "tag_filter"),
    )
    unsupported: ClassVar = {"engine": "local"}

    name: str | None = option(None, key="job.name", doc="The job's name. The default is the file's stem.")
    mode: JobMode = option(JobMode.BATCH, key="job.mode", doc="Whether the job ends by itself.")
    shade: str | None = option(None, key="shade.identifier", doc="`base64` if credentials are encoded.")
    parallelism: int = option(1, ge=1, le=MAX_PARALLELISM, doc="Subtasks for each source.")
    retry_times: int = option(
        3, key="job.retry.times", ge=0, doc="How often in a row a transient fault is tried again."
    )
    retry_interval: float = option(
        3, key="job.retry.interval.seconds", ge=0, doc="The first pause. Each next is half as long again."
    )
    interval: int = option(
        10_000,
        key="checkpoint.interval",
        ge=1,
        doc="Milliseconds between a stream's commits, from the command.",
    )
    timeout: int = option(
        60_000, key="checkpoint.timeout", ge=1, doc="Milliseconds that a stream's epoch may take to close."
    )
    rows_per_second: float | None = option(
        None, key="read_limit.rows_per_second", gt=0, doc="For each reader."
    )
    bytes_per_second: float | None = option(
        None, key="read_limit.bytes_per_second", gt=0, doc="For each reader."
    )
    lease_timeout: float = option(
        30, key="lease.timeout.seconds", gt=0, doc="How long a silent run keeps the job to itself."
    )
    lease_wait: float = option(
        40, key="lease.wait.seconds", ge=0, doc="How long a run waits for another one before it fails."
    )
    bad_rows: BadRowOptions | None = option(
        None, doc="Set bad rows aside. Without it, the first fails the job."
    )
    on_table_error: Literal["fail", "continue"] = option(
        "fail", doc="With `continue`, the other tables of a batch job commit when one fails."
    )
    dagster: DagsterOptions = option({}, validate_default=True, doc="How the job appears in Dagster.")
