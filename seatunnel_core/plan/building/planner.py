"""Builds the plan of a job file, and refuses one that cannot work. Opens no connection."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from seatunnel_core.api import ConfigError, JobContext, SeaTunnelError, Sink, Transform
from seatunnel_core.api.plugin import Plugin
from seatunnel_core.config.block import Block
from seatunnel_core.config.description import JobDescription
from seatunnel_core.config.job import read_job
from seatunnel_core.config.secrets import Secrets, SecretText
from seatunnel_core.plan.building.per_table import PerTable, PerTableOptions
from seatunnel_core.plan.building.registry import load_plugin
from seatunnel_core.plan.building.validation import validate
from seatunnel_core.plan.building.wiring import WIRING_KEYS, Node, WiringOptions, wire
from seatunnel_core.plan.options.env import EnvOptions
from seatunnel_core.plan.plan import Plan, datasets_of, sources_of
from seatunnel_core.plan.rejects import REJECTS, rejects_block, rejects_class
from seatunnel_core.plan.rules import partitions
from seatunnel_core.plan.rules.checks import check_plan
from seatunnel_core.plan.rules.engines import place
from seatunnel_core.plan.settings import Settings
from seatunnel_core.plan.step import SourceStep, Step

MAX_STEPS = 500


def plan_job(
    job: str | os.PathLike[str] | Mapping[str, object],
    variables: Mapping[str, object] | None = None,
    name: str | None = None,
    settings: Settings | None = None,
) -> Plan:
    settings, source = settings or Settings(), job if isinstance(job, Mapping) else Path(job)
    with _masking(settings):
        description = read_job(source, {**(variables or {}), **settings.secrets})
    return plan_described(description, name, settings)


def plan_described(job: JobDescription, name: str | None, settings: Settings) -> Plan:
    """With new instances of its plugins, however often it is called."""
    with _masking(settings) as secrets:
        return _plan(job, name, settings, secrets)


@contextmanager
def _masking(settings: Settings) -> Iterator[Secrets]:
    secrets = Secrets()
    secrets.learn([SecretText(value) for value in settings.secrets.values()])
    try:
        yield secrets
    except SeaTunnelError as error:
        error.message = secrets.mask(error.message)
        error.args = (error.message,)
        raise


def _plan(job: JobDescription, name: str | None, settings: Settings, secrets: Secrets) -> Plan:
    if len(job.plugins) > MAX_STEPS:
        location = job.plugins[MAX_STEPS].options.location
        raise ConfigError(f"a job may have {MAX_STEPS} steps at most. Split it.", location=location)
    warnings = list(job.warnings)
    env = validate(EnvOptions, job.env, "env", warnings)
    own_name = legal_name(env.name or job.path.stem)
    name = legal_name(name or own_name)
    plan = Plan(name, job, env, [], warnings, secrets, settings, is_renamed=name != own_name)
    secrets.learn(job.env)
    plan.window = partitions.window_of(plan, settings.partition)
    plan.full_refresh = settings.full_refresh and not plan.window

    uses: Counter[tuple[str, str]] = Counter()
    steps = {node: _step(node, plan, uses) for node in wire(job.plugins, warnings)}
    for node, step in steps.items():
        plan.steps.append(step)
        for other in node.inputs:
            step.inputs.append(steps[other])
            steps[other].consumers.append(step)
    if env.bad_rows:
        node = Node(rejects_block(env.bad_rows.path, job.env), WiringOptions())
        plan.rejects = replace(_step(node, plan, uses, rejects_class()), input_tables=[REJECTS])
    plan.resolve_quietly(connect=False)
    check_plan(plan)
    partitions.check(plan)
    place(plan)
    plan.check_strict()
    plan.position_datasets = {
        s.id: _dataset_names(plan, s) for s in plan.sources if s.plugin.is_incremental()
    }
    return plan


def _dataset_names(plan: Plan, source: SourceStep) -> list[str]:
    """Spelled so that the project's folder may move."""
    steps = [source, *(sink for sink in plan.sinks if source in sources_of(sink))]
    datasets = [dataset for step in steps for dataset in datasets_of(step)]
    return sorted({"/".join(dataset.key) if dataset.relative else dataset.uri for dataset in datasets})


def legal_name(text: str) -> str:
    """A name that Dagster accepts. Other scripts are spelled by code point, so that names stay apart."""
    spelled = re.sub(r"[^\x00-\x7f]", lambda match: f"u{ord(match[0]):04x}", text)
    return re.sub(r"\W", "_", spelled)


def _step(
    node: Node, plan: Plan, uses: Counter[tuple[str, str]], own: type[Plugin[Any]] | None = None
) -> Step[Any]:
    block, folder = node.block, Path(os.path.abspath(plan.path)).parent
    try:
        own = own or plan.settings.plugins.get(block.name)
        name, plugin_class = (block.name, own) if own else load_plugin(block.role, block.name, folder)
    except ConfigError as error:
        raise ConfigError(error.message, location=block.options.location) from None
    if missing := sorted(getattr(plugin_class, "__abstractmethods__", ())):
        message = f"the {block.role} {name} lacks the method {missing[0]}. Add it to its class."
        raise ConfigError(message, location=block.options.location)
    uses[block.role, name] += 1
    step_id = name if uses[block.role, name] == 1 else f"{name}#{uses[block.role, name]}"
    if issubclass(plugin_class, Sink) and node.inputs and (plan.full_refresh or plan.window):
        for key, value in plugin_class.options_to_overwrite(block.options).items():
            block.options.put(key, value, block.options.locate([key]))
    own_options = partitions.filled(block.options.without(*WIRING_KEYS), plan, plugin_class.path_options)
    context = JobContext(
        name=plan.name,
        mode=plan.env.mode,
        folder=folder,
        storage=plan.settings.state_folder(plan.path) / plan.name / f"{block.role}_{legal_name(step_id)}",
        parallelism=node.wiring.parallelism or plan.env.parallelism,
        output_name=node.wiring.plugin_output,
        window=plan.window,
        full_refresh=plan.full_refresh,
        distributed=(plan.settings.engine or plan.env.engine) != "local" or plan.env.dagster.fan_out,
    )

    def create(block_options: Block) -> Any:
        options = validate(
            plugin_class.options_class, block_options, f"{block.role} {step_id}", plan.warnings
        )
        plan.secrets.learn([block_options, options])
        return plugin_class(options, context)

    per_table = block.role == "transform" and any(key in own_options for key in PerTableOptions.model_fields)
    plugin = (
        PerTable.of(own_options, context, create, f"transform {step_id}")
        if per_table
        else create(own_options)
    )
    step = Step(step_id, block, plugin, plan.secrets)
    with plan.consulting(step):
        plugin.check_config()
        step.blocking = plugin.create_blocking_operator() if isinstance(plugin, Transform) else None
    return step
