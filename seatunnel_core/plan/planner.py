"""Builds the plan of a job file, and refuses one that cannot work. Opens no connection."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seatunnel_core.api import ConfigError, JobContext
from seatunnel_core.config.description import state_folder
from seatunnel_core.config.job import read_job
from seatunnel_core.plan.checks import check_plan
from seatunnel_core.plan.env import EnvOptions
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.registry import load_plugin
from seatunnel_core.plan.secrets import Secrets
from seatunnel_core.plan.step import Step
from seatunnel_core.plan.validation import validate
from seatunnel_core.plan.wiring import WIRING_KEYS, Node, wire

MAX_STEPS = 500


def plan_job(
    path: str | os.PathLike[str], variables: Mapping[str, object] | None = None, name: str | None = None
) -> Plan:
    job = read_job(Path(path), variables or {})
    if len(job.plugins) > MAX_STEPS:
        location = job.plugins[MAX_STEPS].options.location
        raise ConfigError(f"a job may have {MAX_STEPS} steps at most. Split it.", location=location)
    warnings = list(job.warnings)
    env = validate(EnvOptions, job.env, "env", warnings)
    plan = Plan(
        legal_name(name or env.name or job.path.stem), job.path, env, job.env, [], warnings, Secrets()
    )

    uses: Counter[tuple[str, str]] = Counter()
    steps = {node: _step(node, plan, uses) for node in wire(job.plugins, warnings)}
    for node, step in steps.items():
        plan.steps.append(step)
        for other in node.inputs:
            step.inputs.append(steps[other])
            steps[other].consumers.append(step)
    plan.resolve_tables(connect=False)
    check_plan(plan)
    return plan


def legal_name(text: str) -> str:
    """A name that Dagster accepts. Other scripts are spelled by code point, so that names stay apart."""
    spelled = re.sub(r"[^\x00-\x7f]", lambda match: f"u{ord(match[0]):04x}", text)
    return re.sub(r"\W", "_", spelled)


def _step(node: Node, plan: Plan, uses: Counter[tuple[str, str]]) -> Step[Any]:
    block = node.block
    try:
        name, plugin_class = load_plugin(block.role, block.name)
    except ConfigError as error:
        raise ConfigError(error.message, location=block.options.location) from None
    uses[block.role, name] += 1
    step_id = name if uses[block.role, name] == 1 else f"{name}#{uses[block.role, name]}"
    own_options = block.options.without(*WIRING_KEYS)
    options = validate(plugin_class.options_class, own_options, f"{block.role} {step_id}", plan.warnings)
    plan.secrets.learn([own_options, options])
    context = JobContext(
        name=plan.name,
        mode=plan.env.mode,
        folder=Path(os.path.abspath(plan.path)).parent,
        storage=state_folder(plan.path) / plan.name / f"{block.role}_{legal_name(step_id)}",
        parallelism=node.wiring.parallelism or plan.env.parallelism,
        output_name=node.wiring.plugin_output,
    )
    step = Step(step_id, block, plugin_class(options, context), plan.secrets)
    with step.blamed():
        step.plugin.check_config()
    return step
