"""A checked job: its steps, the tables that flow between them, and its datasets."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from graphlib import TopologicalSorter
from typing import Any

from seatunnel_core.api import ConfigError, Dataset, Guarantee, Sink, Source, Table, Transaction
from seatunnel_core.config.description import Role
from seatunnel_core.kit.tables.positions import TablePositions
from seatunnel_core.plan.dataset_keys import stored_name
from seatunnel_core.plan.job import Job
from seatunnel_core.plan.native_text import takes_native_text
from seatunnel_core.plan.privacy import announce_private_columns, seeing_unmasked
from seatunnel_core.plan.run_scope import RunScope
from seatunnel_core.plan.step import SinkStep, SourceStep, Step
from seatunnel_core.plan.tables import needed_columns, resolve


@dataclass(frozen=True, eq=False)
class Plan(Job):
    """A job with a plugin for each of its blocks, wired into steps. It serves one run.

    Its shape is fixed. A run narrows it only through `run`, and learns its tables only by `resolve_tables`.
    """

    steps: tuple[Step[Any], ...]
    """In the order of the job file, idle ones too."""
    rejects: SinkStep | None
    """The sink for `env.bad_rows`. It is not among the steps."""
    run: RunScope
    engine: str = "local"
    fans_out: bool = False
    """Whether Dagster runs each subtask as an op."""
    position_datasets: Mapping[str, list[str]] = field(default_factory=dict)
    """By incremental source, what it reads and where that goes, as the options alone name them."""

    @property
    def warnings(self) -> list[str]:
        """The warnings about the job file, so far."""
        return list(self.run.warnings)

    @property
    def is_spread(self) -> bool:
        """Whether subtasks may run in other processes."""
        return self.engine != "local" or self.fans_out

    @property
    def placeholders(self) -> set[str]:
        """The names that look like variables in the job file, and that its sources fill in themselves."""
        return {name for source in self.sources for name in source.plugin.get_placeholders()}

    @property
    def active_steps(self) -> list[Step[Any]]:
        """The steps that take part in this run."""
        return [step for step in self.steps if step not in self.run.idle]

    @property
    def sources(self) -> list[SourceStep]:
        """The sources that take part in this run."""
        return [step for step in self.active_steps if isinstance(step.plugin, Source)]

    @property
    def sinks(self) -> list[SinkStep]:
        """The sinks that take part in this run."""
        return [step for step in self.active_steps if isinstance(step.plugin, Sink)]

    @property
    def blocking_steps(self) -> list[Step[Any]]:
        """The transforms that need their whole input, each after those that feed it."""
        return [step for step in self.in_order() if step.blocking]

    @property
    def committing(self) -> list[SinkStep]:
        """The sinks that commit with this run's epochs: `sinks`, and the one for bad rows."""
        return [*self.sinks, self.rejects] if self.rejects else self.sinks

    @cached_property
    def unmasked_steps(self) -> set[Step[Any]]:
        """The steps that see values which the job masks, and so may show none."""
        return seeing_unmasked(self.steps)

    def in_order(self) -> list[Step[Any]]:
        """The steps that take part, each after its inputs."""
        return list(TopologicalSorter({step: step.inputs for step in self.active_steps}).static_order())

    def idle_ids(self, role: Role) -> set[str]:
        """The ids of the sources, or of the sinks, that this run goes without."""
        return {step.id for step in self.run.idle if step.block.role == role}

    def pipelines(self) -> list[list[Step[Any]]]:
        """The groups of steps that share no rows with each other, each step after its inputs."""
        groups: list[list[Step[Any]]] = []
        for sink in self.sinks:
            steps = sink.upstream()
            joined = [group for group in groups if set(group) & set(steps)]
            merged = dict.fromkeys([*(step for group in joined for step in group), *steps])
            groups = [*(group for group in groups if group not in joined), list(merged)]
        return groups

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
        try:
            self.resolve_quietly(connect=connect)
        except ConfigError:  # the job may name a column that a sample has missed
            if not (connect and [source for source in self.sources if _looks_closer(source)]):
                raise
            self.resolve_quietly(connect=connect)
        self.check_strict()
        for warning in self.warnings[already_warned:]:
            logging.getLogger("seatunnel").warning("%s", warning)

    def resolve_quietly(self, *, connect: bool) -> None:
        """Work out every step's tables, and only add to `warnings`."""
        steps = [*self.in_order(), self.rejects] if self.rejects else self.in_order()
        for step in steps:
            with self.run.consulting(step):
                resolve(step, self.settings, connect=connect)
        for source in filter(self.unmasked_steps.__contains__, self.sources):
            with source.blamed():
                announce_private_columns(source)
        for source in self.sources if connect else ():
            source.plugin.native_text = partial(takes_native_text, self.run, source)
            if not self.env.bad_rows:  # a row that is set aside must be whole
                source.plugin.needed_columns = needed_columns(source, self.run.consumers_of(source))

    def negotiate_relay(self, sink: SinkStep, transaction: Transaction) -> None:
        """Let a source hand this sink its rows unparsed, if the job does no more than count them."""
        if self.streaming or self.env.bad_rows or self.env.dagster.preview_rows or len(sink.inputs) != 1:
            return
        [source] = sink.inputs
        if isinstance(source.plugin, Source) and self.run.consumers_of(source) == [sink]:
            with sink.blamed():
                if encoding := source.plugin.get_raw_encoding():
                    source.plugin.raw_tables = frozenset(sink.plugin.accept_raw(encoding, transaction))


def sources_of(step: Step[Any]) -> list[SourceStep]:
    """The sources whose rows reach this step."""
    return [other for other in step.upstream() if isinstance(other.plugin, Source)]


def is_incremental(sink: SinkStep) -> bool:
    """Whether the sink gets only what is new since the last commit."""
    return any(source.plugin.is_incremental() for source in sources_of(sink))


def guarantee_of(sink: SinkStep) -> Guarantee:
    """What a failure may do to a sink's rows, given its sources too."""
    own = sink.plugin.get_capabilities().guarantee
    if own is not Guarantee.EXACTLY_ONCE or not any(s.plugin.may_repeat_rows for s in sources_of(sink)):
        return own
    has_keys = all(sink.plugin.get_key(table) for table in sink.input_tables)
    return Guarantee.REPEAT_SAFE if has_keys else Guarantee.AT_LEAST_ONCE


def starts_tables_alone(sink: SinkStep) -> bool:
    """Whether each of a sink's tables can have a first load of its own."""
    incremental = (source.plugin for source in sources_of(sink) if source.plugin.is_incremental())
    has_positions = all(isinstance(source, TablePositions) for source in incremental)
    return has_positions and sink.plugin.get_capabilities().starts_tables_alone


def datasets_of(step: Step[Any], table: Table | None = None) -> list[Dataset]:
    """The datasets that a source reads or a sink writes, for one table or for all."""
    tables = [table] if table else step.input_tables or step.output_tables
    return list(dict.fromkeys(dataset for one in tables for dataset in step.datasets(one)))


def dataset_names(datasets: Iterable[Dataset]) -> list[str]:
    """Datasets as a position stores them, spelled so that the project's folder may move."""
    return sorted(set(map(stored_name, datasets)))


def _looks_closer(source: SourceStep) -> bool:
    with source.blamed():
        return source.plugin.look_closer()
