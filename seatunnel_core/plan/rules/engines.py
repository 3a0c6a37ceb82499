"""Which engine runs a job's subtasks, with which settings, and whether its plugins allow that."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from seatunnel_core.api import ConfigError, Guarantee, Reach
from seatunnel_core.plan.plan import Plan

_LOCAL = re.compile(r"(?i)local(\[.*\])?")
_MASTERS = {
    "spark": (r"(spark|k8s)://.+|yarn|local-cluster\[.+", "spark://HOST:PORT, k8s://URL or yarn"),
    "flink": (r"[^/]+:\d+", "the HOST:PORT of its REST interface"),
}
_SPECULATION = {"spark": "spark.speculation", "flink": "execution.batch.speculative.enabled"}


def with_engine(plan: Plan) -> Plan:
    """The plan with its `engine` and `fans_out` settled. Raises ConfigError if that engine cannot run it."""
    engine, fans_out = plan.settings.engine or plan.env.engine, plan.env.dagster.fan_out
    if engine not in ("local", "processes", *_SPECULATION):
        raise ConfigError(f"there is no engine {engine!r}. Choose local, processes, spark or flink.")
    if engine not in _MASTERS and not _LOCAL.fullmatch(plan.settings.master or "local"):
        raise ConfigError("a master needs an engine. Add `--engine spark` or `--engine flink`.")
    bound = next((step for step in plan.steps if step.plugin.get_reach() is Reach.ONE_PROCESS), None)
    if bound and (engine != "local" or fans_out):
        note = "it cannot be spread over processes, so the job runs on local threads."
        is_asked_by_file = plan.env.engine != "local" or fans_out
        warnings = plan.run.warnings if is_asked_by_file else plan.run.request_warnings
        warnings.append(f"{bound.block.options.location}: {bound.label}: {note}")
        return plan
    plan = replace(plan, engine=engine, fans_out=fans_out)
    if engine in _MASTERS and (address := master_of(plan)):
        pattern, example = _MASTERS[engine]
        if not re.fullmatch(pattern, address):
            raise ConfigError(f"{engine} has no master {address!r}. Write {example}.")
        check_several_hosts(plan, f"{engine} at {address}")
    return plan


def check_several_hosts(plan: Plan, where: str) -> None:
    """Raise if a plugin cannot be used from several hosts. `where` names what would do so."""
    for step in (step for step in plan.steps if step.plugin.get_reach() is Reach.ONE_HOST):
        with step.blamed():
            raise ConfigError(
                f"it cannot be used from several hosts, as {where} would. Use a database server, "
                "or run the job on one host."
            )


def master_of(plan: Plan) -> str | None:
    """The cluster's address. None if the engine runs on this host alone."""
    given = _given(plan)
    master = plan.settings.master or given.get("spark.master")
    if plan.engine == "flink" and not master and "rest.address" in given:
        master = f"{given['rest.address']}:{given.get('rest.port', 8081)}"
    return None if _LOCAL.fullmatch(master or "local") else master


def engine_settings(plan: Plan) -> dict[str, str]:
    """The settings for Spark or Flink: the job's own, over our defaults, and under what guarantees need."""
    master = master_of(plan)
    retries = plan.env.retry_times
    forced = {}
    if any(sink.plugin.get_capabilities().guarantee is not Guarantee.EXACTLY_ONCE for sink in plan.sinks):
        forced[_SPECULATION[plan.engine]] = "false"  # the duplicate's rows would be seen
    if plan.engine == "spark":
        ours = {"spark.app.name": plan.name, "spark.master": f"local[*,{retries + 1}]"}
        ours |= {"spark.task.maxFailures": str(retries + 1), "spark.ui.showConsoleProgress": "false"}
        if not master:
            ours |= dict.fromkeys(["spark.driver.host", "spark.driver.bindAddress"], "127.0.0.1")
            ours["spark.ui.enabled"] = "false"
        if plan.settings.master:
            forced["spark.master"] = plan.settings.master
        return ours | _given(plan) | forced
    ours = {"pipeline.name": plan.name, "restart-strategy.type": "fixed-delay"}
    ours["restart-strategy.fixed-delay.attempts"] = str(retries)
    if master:
        host, _, port = master.rpartition(":")
        forced |= {"execution.target": "remote", "rest.address": host, "rest.port": port}
    else:
        hosts = ["jobmanager.bind-host", "taskmanager.bind-host", "taskmanager.host", "rest.bind-address"]
        ours |= dict.fromkeys([*hosts, "rest.address"], "127.0.0.1")
        forced |= {"execution.target": "local", "rest.bind-port": "0"}
    # A batch takes no checkpoints. But without these, the client fails when its collecting task restarts.
    forced |= {"execution.checkpointing.interval": "1 h", "execution.checkpointing.mode": "AT_LEAST_ONCE"}
    return ours | _given(plan) | forced | {"execution.runtime-mode": "BATCH", "execution.attached": "true"}


def _given(plan: Plan) -> dict[str, str]:
    families = ("spark.",) if plan.engine == "spark" else ("flink.", "execution.")
    return {
        key.removeprefix("flink."): text for key, text in _flat(plan.env_block) if key.startswith(families)
    }


def _flat(block: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in block.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, str(value).lower() if isinstance(value, bool) else str(value)
