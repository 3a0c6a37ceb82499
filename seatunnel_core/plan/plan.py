"""A checked job: its steps, the tables that flow between them, and its datasets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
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
    about_table,
    type_name,
)
from seatunnel_core.config.block import Block
from seatunnel_core.config.secrets import Secrets
from seatunnel_core.plan.env import EnvOptions
from seatunnel_core.plan.step import SinkStep, SourceStep, Step


@dataclass(eq=False)
class Plan:
    name: str
    path: Path
    env: EnvOptions
    env_block: Block
    steps: list[Step[Any]]
    warnings: list[str]
    secrets: Secrets
    rejects: SinkStep | None = None
    """The sink for `env.bad_rows`. It is not among the steps."""
    left_out: dict[TableId, SeaTunnelError] = field(default_factory=dict)
    position_datasets: dict[str, list[str]] = field(default_factory=dict)
    """By incremental source, what it reads and where that goes, as the options alone name them."""

    @property
    def streaming(self) -> bool:
        return self.env.mode is JobMode.STREAMING

    @property
    def sources(self) -> list[SourceStep]:
        return [step for step in self.steps if isinstance(step.plugin, Source)]

    @property
    def sinks(self) -> list[SinkStep]:
        return [step for step in self.steps if isinstance(step.plugin, Sink)]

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

    def resolve_tables(self, *, connect: bool) -> None:
        """Work out every step's tables. Without `connect`, as far as the options alone tell."""
        order = TopologicalSorter({step: step.inputs for step in self.steps}).static_order()
        for step in [*order, *filter(None, [self.rejects])]:
            with step.blamed():
                if step.inputs:
                    step.input_tables = _input_tables(step)
                if isinstance(step.plugin, Sink):
                    step.plugin.tables = step.input_tables
                    _each_known(step.input_tables, step.plugin.check_table)
                if connect:
                    step.plugin.prepare()
                if isinstance(step.plugin, Source):
                    step.output_tables = [t for t in _source_tables(step) if t.id not in self.left_out]
                elif not isinstance(step.plugin, Sink):
                    step.output_tables = _each_known(step.input_tables, step.plugin.get_output_table)


def _source_tables(source: SourceStep) -> list[Table]:
    tables = source.plugin.get_tables()
    if len({table.id for table in tables}) < len(tables):
        raise ConfigError("two of its tables have the same id. Give each its own.")
    return [replace(table, catalog=table.catalog or source.id.partition("#")[0]) for table in tables]


def _each_known(tables: list[Table], change: Callable[[Table], Table | None]) -> list[Table]:
    """Apply `change` to the tables whose columns are known. The others stay as they are."""
    changed = []
    for table in tables:
        with about_table(table.id):
            changed.append((change(table) if table.columns else None) or table)
    return changed


def sources_of(step: Step[Any]) -> list[SourceStep]:
    return [other for other in step.upstream() if isinstance(other.plugin, Source)]


def is_incremental(sink: SinkStep) -> bool:
    """Whether the sink gets only what is new since the last commit."""
    return any(source.plugin.is_incremental() for source in sources_of(sink))


def datasets_of(step: Step[Any], table: Table | None = None) -> list[Dataset]:
    """What a source reads or a sink writes: for one table, or for all."""
    tables = [table] if table else step.input_tables or step.output_tables
    with step.blamed():
        return list(dict.fromkeys(dataset for one in tables for dataset in step.plugin.get_datasets(one)))


def origins(step: Step[Any], table_id: TableId) -> list[Dataset]:
    """The datasets whose rows reach `step` in the given table."""
    if isinstance(step.plugin, Source):
        return datasets_of(step, next(table for table in step.output_tables if table.id == table_id))
    if len(step.inputs) == 1:
        return origins(step.inputs[0], table_id)
    return [dataset for other in step.inputs for dataset in origins(other, other.output_tables[0].id)]


def _input_tables(step: Step[Any]) -> list[Table]:
    """Several inputs are a union, with the first one's id. It has no keys: two inputs may share a value."""
    if len(step.inputs) <= 1:
        return [table for other in step.inputs for table in other.output_tables]
    if any(len(other.output_tables) != 1 for other in step.inputs):
        raise ConfigError("a list of inputs cannot hold one with many tables. Give that one its own step.")
    first, *rest = tables = [other.output_tables[0] for other in step.inputs]
    if not all(table.columns for table in tables):
        return [replace(first, columns=(), keys=())]
    for table in rest:
        if not table.arrow_schema.equals(first.arrow_schema):
            raise ConfigError(
                f"its inputs must have the same columns, but {first.id} has ({describe_columns(first)}) "
                f"and {table.id} has ({describe_columns(table)}). Align them with a Sql transform."
            )
    columns = (replace(c, nullable=any(t.column(c.name).nullable for t in tables)) for c in first.columns)
    return [replace(first, columns=tuple(columns), keys=())]


def describe_columns(table: Table) -> str:
    return ", ".join(f"{column.name} {type_name(column.type)}" for column in table.columns)
