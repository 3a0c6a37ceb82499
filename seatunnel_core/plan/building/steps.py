"""Makes a step of each block of a job file: it finds the plugin, parses its options and checks them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from seatunnel_core.api import ConfigError, JobContext, Sink, Transform
from seatunnel_core.api.plugin import Plugin
from seatunnel_core.config.block import Block
from seatunnel_core.config.description import PluginBlock
from seatunnel_core.plan.building.per_table import PerTable, PerTableOptions
from seatunnel_core.plan.building.registry import load_plugin
from seatunnel_core.plan.building.validation import validate
from seatunnel_core.plan.building.wiring import WIRING_KEYS, Node, WiringOptions, wire
from seatunnel_core.plan.dispositions import implied_options
from seatunnel_core.plan.job import Job, legal_name
from seatunnel_core.plan.options.env import MAX_PARALLELISM
from seatunnel_core.plan.rejects import REJECTS, STEP_ID, rejects_block, rejects_class
from seatunnel_core.plan.rules import partitions
from seatunnel_core.plan.run_scope import RunScope
from seatunnel_core.plan.step import SinkStep, Step


class StepMaker:
    """Makes the steps of one plan."""

    def __init__(self, job: Job, run: RunScope) -> None:
        self._job = job
        self._run = run
        self._folder = Path(os.path.abspath(job.path)).parent

    def wired_steps(self) -> tuple[Step[Any], ...]:
        """A step for each block, in the order of the file, each joined to its inputs and its consumers."""
        uses: Counter[tuple[str, str]] = Counter()
        steps: dict[Node, Step[Any]] = {}
        for node in wire(self._job.description.plugins, self._run.warnings):
            name, plugin_class = self._find_plugin(node.block)
            uses[node.block.role, name] += 1
            count = uses[node.block.role, name]
            steps[node] = self._step(node, name if count == 1 else f"{name}#{count}", plugin_class)
        for node, step in steps.items():
            for other in node.inputs:
                step.inputs.append(steps[other])
                steps[other].consumers.append(step)
        return tuple(steps.values())

    def rejects_step(self) -> SinkStep | None:
        """The sink for `env.bad_rows`, if the job has that option."""
        if not (bad_rows := self._job.env.bad_rows):
            return None
        node = Node(rejects_block(bad_rows.path, self._job.env_block), WiringOptions())
        return replace(self._step(node, STEP_ID, rejects_class()), input_tables=[REJECTS])

    def _find_plugin(self, block: PluginBlock) -> tuple[str, type[Plugin[Any]]]:
        if own := self._job.settings.plugins.get(block.name):
            return block.name, own
        try:
            name, plugin_class = load_plugin(block.role, block.name, self._folder)
        except ConfigError as error:
            raise ConfigError(error.message, location=block.options.location) from None
        if missing := sorted(getattr(plugin_class, "__abstractmethods__", ())):
            message = f"the {block.role} {name} lacks the method {missing[0]}. Add it to its class."
            raise ConfigError(message, location=block.options.location)
        return name, plugin_class

    def _step(self, node: Node, step_id: str, plugin_class: type[Plugin[Any]]) -> Step[Any]:
        job, block = self._job, node.block
        implied: Mapping[str, Any] = {}
        if issubclass(plugin_class, Sink) and node.inputs:
            if not job.window:
                implied = implied_options(plugin_class, block.options, self._source_classes(node))
            replaces = self._run.full_refresh or job.window
            overwriting = plugin_class.options_to_overwrite(block.options) if replaces else {}
            block = _with_options(block, {**implied, **overwriting})
        given = partitions.filled(block.options.without(*WIRING_KEYS), job, plugin_class.path_options)
        context, label = self._context(node, step_id), f"{block.role} {step_id}"

        def create(block_options: Block) -> Any:
            options = validate(plugin_class.options_class, block_options, label, self._run.warnings)
            job.secrets.learn([block_options, options])
            return plugin_class(options, context)

        if block.role == "transform" and any(key in given for key in PerTableOptions.model_fields):
            plugin = PerTable.of(given, context, create, label)
        else:
            plugin = create(given)
        step = Step(step_id, block, plugin, job.secrets, follows_dispositions=bool(implied))
        with self._run.consulting(step):
            plugin.check_config()
            step.blocking = plugin.create_blocking_operator() if isinstance(plugin, Transform) else None
        return step

    def _source_classes(self, node: Node) -> list[type]:
        """The classes of the sources whose rows reach a block."""
        reached, waiting = {node}, [node]
        while waiting:
            new = set(waiting.pop().inputs) - reached
            reached |= new
            waiting += new
        return [self._find_plugin(other.block)[1] for other in reached if not other.inputs]

    def _context(self, node: Node, step_id: str) -> JobContext:
        job, connection = self._job, node.block.connection
        engine = job.settings.engine or job.env.engine
        follows_cores = engine == "processes" and "parallelism" not in job.env.model_fields_set
        parallelism = min(pa.cpu_count(), MAX_PARALLELISM) if follows_cores else job.env.parallelism
        return JobContext(
            name=job.state_name,
            mode=job.env.mode,
            folder=connection.folder if connection else self._folder,
            storage=job.settings.state_folder(job.path)
            / job.state_name
            / f"{node.block.role}_{legal_name(step_id)}",
            parallelism=node.wiring.parallelism or parallelism,
            output_name=node.wiring.plugin_output,
            window=job.window,
            full_refresh=self._run.full_refresh,
            resume=job.env.resume,
            sets_rows_aside=job.env.bad_rows is not None,
            distributed=engine != "local" or job.env.dagster.fan_out,
            in_processes=engine == "processes" and not job.env.dagster.fan_out,
        )


def _with_options(block: PluginBlock, options: Mapping[str, Any]) -> PluginBlock:
    """A copy of the block with these options set. The description stays as the job file has it."""
    merged = block.options.without()
    for key, value in options.items():
        merged.put(key, value, merged.locate([key]))
    return replace(block, options=merged)
