"""A checked job: its steps, the tables that flow between them, and its datasets."""

from __future__ import annotations

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from seatunnel_core.api import (
    ConfigError,
    Dataset,
    JobMode,
    SeaTunnelError,
    Sink,
    Source,
    Table,
    TableId,
    Transaction,
    Window,
)
from seatunnel_core.config.block import Block
from seatunnel_core.config.description import JobDescription, Role
from seatunnel_core.config.secret_variables import holds_secret, secret_variables
from seatunnel_core.config.secrets import Secrets, is_secret_name
from seatunnel_core.kit.messages import collect_warnings
from seatunnel_core.plan.options.env import EnvOptions
from seatunnel_core.plan.settings import Settings
from seatunnel_core.plan.step import SinkStep, SourceStep, Step
from seatunnel_core.plan.tables import needed_columns, resolve


@dataclass(eq=False)
class Plan:
    name: str
    description: JobDescription
    env: EnvOptions
    steps: list[Step[Any]]
    warnings: list[str]
    """About the job file. With `env.strict` there must be none."""
    secrets: Secrets
    settings: Settings
    run_warnings: list[str] = field(default_factory=list)
    """About the way in which this run was asked for, which is no fault of the job file."""
    is_renamed: bool = False
    """Whether `name` is another than the job file gives."""
    engine: str = "local"
    fans_out: bool = False
    """Whether Dagster runs each subtask as an op."""
    window: Window | None = None
    full_refresh: bool = False
    """True until that load is decided."""
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """The sinks and tables that this run was not asked for."""
    rejects: SinkStep | None = None
    """The sink for `env.bad_rows`. It is not among the steps."""
    left_out: dict[TableId, SeaTunnelError] = field(default_factory=dict)
    position_datasets: dict[str, list[str]] = field(default_factory=dict)
    """By incremental source, what it reads and where that goes, as the options alone name them."""

    @property
    def path(self) -> Path:
        return self.description.path

    @property
    def command_arguments(self) -> str:
        """Those that name this job, its variables and its state, for a command that a message advises."""
        arguments = ["-c", str(self.path)]
        if self.is_renamed:
            arguments += ["-n", self.name]
        if self.window:
            arguments += ["--partition", self.window.key]
        hidden = self.secret_variables()
        for name, value in self.description.given.items():  # or the command might reach another target
            arguments += ["-i", f"{name}={'...' if name in hidden else value}"]
        return shlex.join(arguments)

    def secret_variables(self) -> set[str]:
        """The variables that are a secret, hold one, or stand inside one."""
        if not self.variables:
            return set()
        names = secret_variables(self.description.template, self.secrets.keys) | self.settings.secrets.keys()
        for name, default in self.variables.items():
            values = (self.description.given.get(name, ""), default or "")
            if is_secret_name(name) or any(holds_secret(v) or self.secrets.mask(v) != v for v in values):
                names.add(name)
        return names

    @property
    def env_block(self) -> Block:
        return self.description.env

    @property
    def variables(self) -> dict[str, str | None]:
        """Those that the job uses, with their defaults."""
        return self.description.variables

    @property
    def is_spread(self) -> bool:
        """Whether subtasks may run in other processes."""
        return self.engine != "local" or self.fans_out

    @property
    def streaming(self) -> bool:
        return self.env.mode is JobMode.STREAMING

    @property
    def sources(self) -> list[SourceStep]:
        return [step for step in self.steps if isinstance(step.plugin, Source) and not step.is_idle]

    @property
    def sinks(self) -> list[SinkStep]:
        return [step for step in self.steps if isinstance(step.plugin, Sink) and not step.is_idle]

    @property
    def blocking_steps(self) -> list[Step[Any]]:
        return [step for step in self.in_order() if step.blocking]

    @property
    def committing(self) -> list[SinkStep]:
        return [*self.sinks, *filter(None, [self.rejects])]

    def pipelines(self) -> list[list[Step[Any]]]:
        """The groups of steps that share no rows with each other, each step after its inputs."""
        groups: list[list[Step[Any]]] = []
        for sink in self.sinks:
            steps = sink.upstream()
            joined = [group for group in groups if set(group) & set(steps)]
            merged = dict.fromkeys([*(step for group in joined for step in group), *steps])
            groups = [*(group for group in groups if group not in joined), list(merged)]
        return groups

    @contextmanager
    def consulting(self, step: Step[Any]) -> Iterator[None]:
        """As `step.blamed`. What the plugin warns of inside the block joins `warnings`, once."""
        with step.blamed(), collect_warnings() as faults:
            yield
        for fault in faults:
            step.attribute(fault)
            if str(fault) not in self.warnings:
                self.warnings.append(str(fault))

    def check_strict(self) -> None:
        """With `env.strict`, raise one ConfigError that has all the warnings about the job file."""
        if self.env.strict and self.warnings:
            advice = "With env.strict, a warning is an error. Correct the job file, or set strict = false."
            raise ConfigError("\n".join([*self.warnings, advice]))

    def resolve_tables(self, *, connect: bool) -> None:
        """Work out every step's tables again, and log any new warning.

        Without `connect`, it goes as far as the options alone tell.
        """
        already_warned = len(self.warnings)
        self.resolve_quietly(connect=connect)
        self.check_strict()
        for warning in self.warnings[already_warned:]:
            logging.getLogger("seatunnel").warning("%s", warning)

    def resolve_quietly(self, *, connect: bool) -> None:
        """Work out every step's tables, and only add to `warnings`."""
        for step in [*self.in_order(), *filter(None, [self.rejects])]:
            with self.consulting(step):
                resolve(step, self.settings, connect=connect)
        # A row that is set aside must be whole.
        for source in self.sources if connect and not self.env.bad_rows else ():
            source.plugin.needed_columns = needed_columns(source)

    def negotiate_relay(self, sink: SinkStep, transaction: Transaction) -> None:
        """Let a source hand this sink its rows unparsed, if the job does no more than count them."""
        if self.streaming or self.env.bad_rows or self.env.dagster.preview_rows or len(sink.inputs) != 1:
            return
        [source] = sink.inputs
        if isinstance(source.plugin, Source) and [s for s in source.consumers if not s.is_idle] == [sink]:
            with sink.blamed():
                if encoding := source.plugin.get_raw_encoding():
                    source.plugin.raw_tables = frozenset(sink.plugin.accept_raw(encoding, transaction))

    def in_order(self) -> list[Step[Any]]:
        """The steps at work, each after its inputs."""
        return list(TopologicalSorter({s: s.inputs for s in self.steps if not s.is_idle}).static_order())

    def idle_ids(self, role: Role) -> set[str]:
        return {step.id for step in self.steps if step.is_idle and step.block.role == role}


def sources_of(step: Step[Any]) -> list[SourceStep]:
    return [other for other in step.upstream() if isinstance(other.plugin, Source)]


def is_incremental(sink: SinkStep) -> bool:
    """Whether the sink gets only what is new since the last commit."""
    return any(source.plugin.is_incremental() for source in sources_of(sink))


def datasets_of(step: Step[Any], table: Table | None = None) -> list[Dataset]:
    """What a source reads or a sink writes: for one table, or for all."""
    tables = [table] if table else step.input_tables or step.output_tables
    return list(dict.fromkeys(dataset for one in tables for dataset in step.datasets(one)))
