"""Time partitions: `env.dagster.partitions`."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from seatunnel_core.api import ConfigError, Window
from seatunnel_core.api.window import WINDOW_VARIABLE
from seatunnel_core.config.block import Block
from seatunnel_core.plan.plan import Plan, datasets_of
from seatunnel_core.plan.settings import FIRST_PARTITION


def window_of(plan: Plan, key: str | None) -> Window | None:
    options = plan.env.dagster.partitions
    if key is None or (key == FIRST_PARTITION and not options):
        return None
    if options is None:
        raise _error(plan, "the job has no partitions. Add env.dagster.partitions, or name none.")
    window = options.window(options.first_key if key == FIRST_PARTITION else key, plan.env.dagster.timezone)
    if window is None:
        raise _error(plan, f"there is no partition {key!r}. The first is {options.first_key}.")
    return window


def filled(options: Block, plan: Plan, unfilled: Collection[str]) -> Block:
    """With the window's variables put in. Without a window the first stands in, so that the options parse."""
    window = plan.window or window_of(plan, FIRST_PARTITION)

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
    """With no partition named, a partitioned job can only go on from its cursor."""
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


def _error(plan: Plan, message: str) -> ConfigError:
    return ConfigError(message, location=plan.env_block.locate(["dagster.partitions"]))
