"""Builds the plan of a job file, and refuses one that cannot work. Opens no connection."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from seatunnel_core.api import ConfigError, SeaTunnelError
from seatunnel_core.config.description import JobDescription
from seatunnel_core.config.env_file import missing_variables
from seatunnel_core.config.job import read_job
from seatunnel_core.config.secrets import Secrets, SecretText
from seatunnel_core.plan.building.steps import StepMaker
from seatunnel_core.plan.building.validation import validate
from seatunnel_core.plan.job import Job, legal_name
from seatunnel_core.plan.options.env import EnvOptions
from seatunnel_core.plan.plan import Plan, dataset_names, datasets_of, sources_of
from seatunnel_core.plan.rules import partitions
from seatunnel_core.plan.rules.checks import check_plan, overwrites
from seatunnel_core.plan.rules.engines import with_engine
from seatunnel_core.plan.rules.resuming import check_resume
from seatunnel_core.plan.run_scope import RunScope
from seatunnel_core.plan.settings import Settings
from seatunnel_core.plan.step import SourceStep

MAX_STEPS = 500


def plan_job(
    job: str | os.PathLike[str] | Mapping[str, object],
    variables: Mapping[str, object] | None = None,
    name: str | None = None,
    settings: Settings | None = None,
) -> Plan:
    """Read a job file, or a mapping shaped like one, and plan it. Raises ConfigError if it cannot work."""
    settings = settings or Settings()
    source = job if isinstance(job, Mapping) else Path(job)
    with _masking(settings):
        description = read_job(source, {**(variables or {}), **settings.secrets})
    settings = settings.with_state_from(missing_variables(description.path))
    return plan_described(description, name, settings)


def plan_described(job: JobDescription, name: str | None, settings: Settings) -> Plan:
    """Plan a job that has been read. Each call makes new instances of its plugins."""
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


def replan(plan: Plan) -> Plan:
    """A new plan of the same part of the job, with new plugins. A full refresh is not done twice."""
    fresh = plan_described(plan.description, plan.name, plan.settings)
    for name in ("full_refresh", "asked", "refreshed", "cursor", "skipped"):
        setattr(fresh.run, name, getattr(plan.run, name))
    for old, new in zip(plan.steps, fresh.steps, strict=True):
        fresh.run.leave_out(new, old.plugin.left_out)
        if old in plan.run.idle:
            fresh.run.idle.add(new)
    return fresh


def _plan(description: JobDescription, name: str | None, settings: Settings, secrets: Secrets) -> Plan:
    if len(description.plugins) > MAX_STEPS:
        location = description.plugins[MAX_STEPS].options.location
        raise ConfigError(f"a job may have {MAX_STEPS} steps at most. Split it.", location=location)
    run = RunScope(warnings=list(description.warnings))
    env = validate(EnvOptions, description.env, "env", run.warnings)
    secrets.learn(description.env)
    own_name = legal_name(env.name or description.path.stem)
    name = legal_name(name or own_name)
    job = Job(name, description, env, settings, secrets, is_renamed=name != own_name, window=None)
    job = replace(job, window=partitions.window_of(job, settings.partition))
    run.full_refresh = settings.full_refresh and not job.window

    maker = StepMaker(job, run)
    steps = maker.wired_steps()
    plan = Plan(**vars(job), steps=steps, rejects=maker.rejects_step(), run=run)
    plan.resolve_quietly(connect=False)
    check_plan(plan)
    _check_job_is_kept(plan)
    partitions.check(plan)
    plan = with_engine(plan)
    check_resume(plan)
    plan.check_strict()
    incremental = [source for source in plan.sources if source.plugin.is_incremental()]
    return replace(plan, position_datasets={s.id: _dataset_names(plan, s) for s in incremental})


def _check_job_is_kept(plan: Plan) -> None:
    """A sink spares the folder where its paths start. With a connection, the job file is in another."""
    for sink in plan.sinks:
        if (connection := sink.block.connection) and overwrites(sink):
            for path in filter(None, (dataset.local_path for dataset in datasets_of(sink))):
                if connection.job_folder.resolve().is_relative_to(path.resolve()):
                    with sink.blamed():
                        message = f"overwriting {path} would delete the job file. Choose another folder."
                        raise ConfigError(message, option="path")


def _dataset_names(plan: Plan, source: SourceStep) -> list[str]:
    """The names of what a source reads and its sinks write."""
    steps = [source, *(sink for sink in plan.sinks if source in sources_of(sink))]
    return dataset_names(dataset for step in steps for dataset in datasets_of(step))
