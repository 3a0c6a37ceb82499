"""The `env` block."""

from __future__ import annotations

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from seatunnel_core.api import JobMode, Options, option
from seatunnel_core.plan.options.dagster import DagsterOptions

MAX_PARALLELISM = 256


class BadRowOptions(Options):
    """The block `env.bad_rows`."""

    path: str = option(min_length=1, doc="The folder for them, as JSON lines.")
    max_count: int | None = option(None, ge=0, doc="The job fails if an epoch has more.")
    max_ratio: float | None = option(
        None, ge=0, le=1, doc="The job fails if they are a larger share of an epoch."
    )


class EnvOptions(Options):
    """The options of the job as a whole."""

    ignored: ClassVar = (
        *("spark.*", "flink.*", "execution.*"),  # their engines take them from the block
        *("savemode.*", "jars", "custom_parameters", "tag_filter"),
        *("sink.flush.interval", "min-pause", "checkpoint.retain-after-job-cancelled"),
        *("metalake_type", "metalake_url"),  # they do nothing without metalake_enabled
    )
    unsupported: ClassVar = {"metalake_enabled": False, "openlineage_enabled": False, "shade.options": None}

    name: str | None = option(None, key="job.name", doc="The job's name. The default is the file's stem.")
    mode: JobMode = option(JobMode.BATCH, key="job.mode", doc="Whether the job ends by itself.")
    strict: bool = option(False, doc="Whether a warning about the job file is an error.")
    shade: str | None = option(None, key="shade.identifier", doc="`base64` if credentials are encoded.")
    parallelism: int = option(
        1,
        ge=1,
        le=MAX_PARALLELISM,
        doc="Subtasks for each source. Without it, that may [follow the cores](engines.md#parallelism).",
    )
    engine: Literal["local", "processes", "spark", "flink"] = option(
        "local", doc="Where subtasks run. `spark.*`, `flink.*` and `execution.*` go to it."
    )
    worker_python: str | None = option(
        None, key="worker.python", doc="The Python on a cluster's workers. The default is the coordinator's."
    )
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
        doc="Milliseconds between a stream's commits, from the command, and between a load's savepoints.",
    )
    resume: bool | None = option(
        None,
        key="job.resume",
        doc="Whether a load that was killed goes on from what it had staged. By default only a change "
        "stream's first snapshot does.",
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
    landing: bool = option(
        False,
        key="job.landing",
        doc="Whether consumers may empty or remove the targets of an incremental job.",
    )
    shared_position: bool = option(
        False, key="job.shared_position", doc="Whether one position serves every value of a source's filter."
    )
    dagster: DagsterOptions = option({}, validate_default=True, doc="How the job appears in Dagster.")

    @model_validator(mode="after")
    def _only_a_batch_follows(self) -> Self:
        if self.mode is JobMode.STREAMING and self.dagster.on_upstream_change:
            raise ValueError("a stream runs whenever it has new data. Remove `dagster.on_upstream_change`")
        return self

    @model_validator(mode="after")
    def _one_way_to_spread(self) -> Self:
        if self.engine != "local" and self.dagster.fan_out:
            raise ValueError("`engine` and `dagster.fan_out` each place the subtasks. Remove one")
        return self
