"""Time partitions: `env.dagster.partitions`."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from seatunnel_core.api import ConfigError, Window
from seatunnel_core.api.window import WINDOW_VARIABLE
from seatunnel_core.config.block import Block
from seatunnel_core.plan.job import Job
from seatunnel_core.plan.plan import Plan, datasets_of
from seatunnel_core.plan.settings import FIRST_PARTITION


def window_of(job: Job, key: str | None) -> Window | None:
    """The window of the partition with this key. None if no partition is named."""
    options = job.env.dagster.partitions
    if key is None or (key == FIRST_PARTITION and not options):
        return None
    if options is None:
        raise _error(job, "the job has no partitions. Add env.dagster.partitions, or name none.")
    window = options.window(options.first_key if key == FIRST_PARTITION else key, job.env.dagster.timezone)
    if window is None:
        raise _error(job, f"there is no partition {key!r}. The first is {options.first_key}.")
    return window


def filled(options: Block, job: Job, unfilled: Collection[str]) -> Block:
    """A block with the window's variables put in, except in the options that are to stay `unfilled`.

    Without a window the first one stands in, so that the options parse.
    """
    window = job.window or window_of(job, FIRST_PARTITION)

    def fill(value: Any) -> Any:
        if isinstance(value, Block):
            block = Block(value.location)
            for key, member in value.items():
                block.put(key, member if key in unfilled else fill(member), value.locations[key])
            return block
        if isinstance(value, list):
            return [fill(item) for item in value]
        return window.fill(value) if window and isinstance(value, str) and "${" in value else value

    return fill(options) if window else options


def check(plan: Plan) -> None:
    """Raise ConfigError unless every source can read a partition again, and every sink can replace one."""
    if plan.env.dagster.partitions and plan.streaming:
        raise _error(plan, "a stream cannot have partitions. Remove them, or make it a BATCH job.")
    if not (window := plan.window):
        return
    for source in plan.sources:
        with source.blamed():
            if source.plugin.is_incremental():
                raise ConfigError(
                    "it reads from a position, and cannot read one partition again. Remove one."
                )
    for sink in plan.sinks:
        with sink.blamed():
            if str(sink.block.options.get("schema_save_mode")).upper() == "RECREATE_SCHEMA":
                raise ConfigError(
                    "that would drop the other partitions. Remove it.", option="schema_save_mode"
                )
            sink.plugin.check_window(window)


def check_runnable(plan: Plan) -> None:
    """Raise if a partitioned job is run with no partition named, and cannot go on from a cursor instead."""
    if (options := plan.env.dagster.partitions) and not plan.window:
        text = str([step.block.options for step in plan.steps])
        needs_one = WINDOW_VARIABLE.search(text) or any(step.plugin.needs_window() for step in plan.steps)
        if needs_one or not all(source.plugin.is_incremental() for source in plan.sources):
            raise _error(
                plan, f"the job loads one partition at a time. Name one: --partition {options.first_key}"
            )
        for sink in plan.sinks:
            if datasets_of(sink) and not sink.plugin.replaces_by_key():
                with sink.blamed():
                    raise ConfigError(
                        "going on from the cursor would repeat the rows that partitions have loaded. "
                        f"Set primary_keys, or name a partition: --partition {options.first_key}"
                    )


def _error(job: Job, message: str) -> ConfigError:
    return ConfigError(message, location=job.env_block.locate(["dagster.partitions"]))
