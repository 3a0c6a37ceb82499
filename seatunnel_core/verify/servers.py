"""Has the servers do what they can: sum up ranges of keys, and send only the rows that may differ."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from threading import Event as StopSignal
from typing import TypeAlias

from seatunnel_core.api import Source, TableId, Transaction, about_table
from seatunnel_core.kit.tables.comparing import ServerTables
from seatunnel_core.plan.step import SinkStep, SourceStep
from seatunnel_core.runtime.context import EpochContext, SubtaskResult
from seatunnel_core.runtime.limits import UNBOUNDED
from seatunnel_core.runtime.threads import run_on_threads
from seatunnel_core.verify.targets import Target
from seatunnel_core.verify.values import Pair

_Sums: TypeAlias = dict[Target, Mapping[int, tuple[int, int]]]
_End: TypeAlias = tuple[SourceStep, ServerTables, TableId]
"""A table on a server, with the step that reads it."""


def compare_on_servers(sink: SinkStep, targets: Sequence[Target]) -> None:
    """Where both ends can sum a table up alike, set the `ranges`, and count the rows outside them."""
    able = [target for target in targets if _can_sum(sink, target)]
    given: _Sums = {}
    held: _Sums = {}

    def sum_up(sums: _Sums, stop: StopSignal, *, is_held: bool) -> None:
        for target in able:
            end = _end(sink, target, is_held=is_held)
            if end and not stop.is_set():
                step, server, table = end
                with step.blamed(), about_table(target.tables[0].id):
                    key = _names(target.key_pairs or target.pairs, is_held=is_held)
                    sums[target] = server.sum_ranges(table, key, _names(target.pairs, is_held=is_held))

    _side_by_side([partial(sum_up, given, is_held=False), partial(sum_up, held, is_held=True)])
    for target in able:
        ours, theirs = given[target], held[target]
        target.ranges = {part for part in {*ours, *theirs} if ours.get(part) != theirs.get(part)}
        target.outcome.rows = sum(rows for part, (rows, _) in ours.items() if part not in target.ranges)


def keep_to_ranges(sink: SinkStep, target: Target) -> None:
    """Have both ends read only the ranges that differ, if the servers have found those."""
    for is_held in (False, True):
        if target.ranges is not None and (end := _end(sink, target, is_held=is_held)):
            _, server, table = end
            server.keep_ranges(
                table, _names(target.key_pairs or target.pairs, is_held=is_held), target.ranges
            )


def keep_to_numbers(sink: SinkStep, target: Target, numbers: Collection[int]) -> None:
    """Have each end that is able to read only the rows whose keys start with these numbers."""
    for is_held in (False, True):
        if target.numbered_by and (end := _end(sink, target, is_held=is_held)):
            _, server, table = end
            [name] = _names([target.numbered_by], is_held=is_held)
            server.keep_numbers(table, name, numbers)


def _can_sum(sink: SinkStep, target: Target) -> bool:
    given, held = _end(sink, target, is_held=False), _end(sink, target, is_held=True)
    if not (given and held and (kind := given[1].get_checksum_kind())):
        return False
    is_alike = all(pair.held and pair.held.type == pair.given.type for pair in target.pairs)
    return is_alike and held[1].get_checksum_kind() == kind


def _end(sink: SinkStep, target: Target, *, is_held: bool) -> _End | None:
    """The target's table, or the source's if its rows reach the sink as they are."""
    if is_held:
        step = target.source
        if step and isinstance(step.plugin, ServerTables):
            return step, step.plugin, target.held_table
    elif len(sink.inputs) == len(target.tables) == 1:
        [step] = sink.inputs
        if isinstance(step.plugin, Source) and isinstance(step.plugin, ServerTables):
            return step, step.plugin, target.tables[0].id
    return None


def _names(pairs: Sequence[Pair], *, is_held: bool) -> list[str]:
    return [pair.held.name if is_held and pair.held else pair.given.name for pair in pairs]


def _side_by_side(tasks: Sequence[Callable[[StopSignal], None]]) -> None:
    """Run the tasks on threads. If one fails, the others are told to stop, and its error is raised."""
    context = EpochContext(0, UNBOUNDED, Transaction("verify", 0, 0, first_load=False), {}, {})
    run_on_threads([_Task(task) for task in tasks], context, lambda: None)


@dataclass(frozen=True)
class _Task:
    """A function, in the shape of a subtask."""

    work: Callable[[StopSignal], None]

    def run(self, epoch: EpochContext) -> SubtaskResult:
        self.work(epoch.cancelled)
        return SubtaskResult(0)
