"""Builds the plan of a job file, and refuses one that cannot work. Opens no connection."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seatunnel_core.api import Boundedness, ConfigError, DataSaveMode, JobContext, SchemaSaveMode
from seatunnel_core.config.description import state_folder
from seatunnel_core.config.job import read_job
from seatunnel_core.plan.env import EnvOptions
from seatunnel_core.plan.plan import Plan, datasets_of, sources_of
from seatunnel_core.plan.registry import load_plugin
from seatunnel_core.plan.secrets import Secrets
from seatunnel_core.plan.step import SinkStep, Step
from seatunnel_core.plan.validation import validate
from seatunnel_core.plan.wiring import WIRING_KEYS, Node, wire

MAX_STEPS = 500
_ALWAYS_POSSIBLE = ("APPEND_DATA", "CREATE_SCHEMA_WHEN_NOT_EXIST", "IGNORE")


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
    for source in plan.sources:
        with source.blamed():
            if not plan.streaming and source.plugin.get_boundedness() is Boundedness.UNBOUNDED:
                raise ConfigError(
                    'it never ends, so it cannot be in a BATCH job. Set job.mode = "STREAMING".'
                )
    plan.resolve_tables(connect=False)
    for sink in plan.sinks:
        with sink.blamed():
            _check_capabilities(sink)
            _check_sole_overwriter(sink, plan)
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


def _check_capabilities(sink: SinkStep) -> None:
    capabilities = sink.plugin.get_capabilities()
    for key, modes in (("schema_save_mode", SchemaSaveMode), ("data_save_mode", DataSaveMode)):
        mode = str(sink.block.options.get(key)).upper()
        if mode in modes.__members__ and mode not in (*_ALWAYS_POSSIBLE, *capabilities.save_modes):
            raise ConfigError(f"it has no save mode {mode}. Remove {key}, or choose another.", option=key)
    for source in sources_of(sink):
        if refused := sorted(source.plugin.get_row_kinds() - capabilities.row_kinds):
            kinds = ", ".join(kind.name for kind in refused)
            raise ConfigError(f"it cannot write the {kinds} rows of {source.label}. Choose a sink that can.")


def _check_sole_overwriter(sink: SinkStep, plan: Plan) -> None:
    """Sinks commit one after another, so an overwrite could remove what another has just published."""
    modes = {str(sink.block.options.get(key)).upper() for key in ("schema_save_mode", "data_save_mode")}
    if not modes & {"RECREATE_SCHEMA", "DROP_DATA", "CUSTOM_PROCESSING"}:
        return
    for other in plan.sinks:
        if other is not sink and (
            shared := {d.uri for d in datasets_of(sink)} & {d.uri for d in datasets_of(other)}
        ):
            raise ConfigError(
                f"it overwrites {min(shared)}, which {other.label} writes too. "
                "Use one sink, and list both inputs in its plugin_input."
            )
