"""Works out which block reads which, from their table names and their order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import ClassVar

from seatunnel_core.api import ConfigError, Options, option
from seatunnel_core.api.errors import suggest
from seatunnel_core.config.description import PluginBlock
from seatunnel_core.plan.building.validation import validate
from seatunnel_core.plan.options.env import MAX_PARALLELISM


class WiringOptions(Options):
    """The options that every block has, which say where it stands in the job."""

    aliases: ClassVar = {"result_table_name": "plugin_output", "source_table_name": "plugin_input"}

    plugin_output: str | None = option(None, doc="A name for what this step emits.")
    plugin_input: list[str] = option([], doc="The outputs that it reads. The default is the step before it.")
    plugin_connection: str | None = option(
        None, doc="A connection, whose options it takes. `Jdbc = ${shop} { ... }` is short for it."
    )
    parallelism: int | None = option(
        None, ge=1, le=MAX_PARALLELISM, doc="Subtasks for a source. Other steps run inside their source's."
    )


WIRING_KEYS = (*WiringOptions.model_fields, *WiringOptions.aliases)


@dataclass(eq=False)
class Node:
    """A block of the job file, and the blocks that it reads."""

    block: PluginBlock
    wiring: WiringOptions
    inputs: list[Node] = field(default_factory=list)

    def error(self, message: str, *keys: str) -> ConfigError:
        """An error about this block, at the first of these options that it has."""
        options = self.block.options
        location = options.locate([key for key in keys if key in options][:1])
        return ConfigError(f"{self.block.role} {self.block.name}: {message}", location=location)

    def input_error(self, message: str) -> ConfigError:
        """An error about what this block reads."""
        return self.error(message, "plugin_input", "source_table_name")


def wire(blocks: Sequence[PluginBlock], warnings: list[str]) -> list[Node]:
    """The blocks as a graph, in the order of the file."""
    nodes = [Node(b, validate(WiringOptions, b.options, f"{b.role} {b.name}", [])) for b in blocks]
    sources, transforms, sinks = (
        [n for n in nodes if n.block.role == r] for r in ("source", "transform", "sink")
    )
    # SeaTunnel is lenient about names in a job this small, and its own jobs rely on that.
    lenient = len(sources) == len(sinks) == 1 and len(transforms) <= 1
    outputs = _named_outputs(sources + transforms, lenient)
    previous = sources[0] if len(sources) == 1 else None
    for node in transforms + sinks:
        known = {name: n for name, n in outputs.items() if n is not node}
        if lenient and sources[0].wiring.plugin_output and node in transforms:
            known = {sources[0].wiring.plugin_output: sources[0]}
        for name in dict.fromkeys(node.wiring.plugin_input):
            if name in known:
                node.inputs.append(known[name])
                continue
            if name in outputs and not lenient:
                raise node.input_error(f"it reads its own output {name!r}, which is a cycle. Name another.")
            error = node.input_error(f"no step has the output {name!r}.{suggest(name, known, 'outputs')}")
            if not lenient:
                raise error
            warnings.append(f"{error} Reading the step before it.")
        if not node.inputs:
            if previous is None:
                raise node.input_error("the job has several sources. Say which to read, with plugin_input.")
            node.inputs.append(previous)
        if node in transforms:
            previous = node
    _refuse_cycles(nodes)
    for node in sources + transforms:
        if not any(node in other.inputs for other in nodes):
            error = node.error("nothing reads its output. Name it in a plugin_input, or remove this step.")
            if not lenient:
                raise error
            warnings.append(str(error))
            nodes.remove(node)
    return nodes


def _named_outputs(producers: list[Node], lenient: bool) -> dict[str, Node]:
    outputs: dict[str, Node] = {}
    for node in producers:
        if (name := node.wiring.plugin_output) in outputs and not lenient:
            message = f"another step already has the output {name!r}. Choose a different name."
            raise node.error(message, "plugin_output", "result_table_name")
        if name:
            outputs[name] = node
    return outputs


def _refuse_cycles(nodes: list[Node]) -> None:
    try:
        TopologicalSorter({node: node.inputs for node in nodes}).prepare()
    except CycleError as error:
        cycle: list[Node] = error.args[1]
        names = " -> ".join(node.wiring.plugin_output or node.block.name for node in cycle)
        raise cycle[0].input_error(f"these steps form a cycle: {names}. Make one read a source.") from None
