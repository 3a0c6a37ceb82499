"""Runs a job as far as one sink's door, with no lease, and with no effect on its state or its targets."""

from __future__ import annotations

import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from seatunnel_core.api import Batch, Capabilities, SimpleSink, Sink, TableId, Transaction
from seatunnel_core.kit.tables.comparing import FollowsLog
from seatunnel_core.plan.building.planner import plan_described
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.step import SinkStep, SourceStep
from seatunnel_core.runtime.context import EpochContext
from seatunnel_core.runtime.coordinator.readers import Readers
from seatunnel_core.runtime.limits import UNBOUNDED, EpochBounds
from seatunnel_core.runtime.subtask.blocking import BlockingTask
from seatunnel_core.runtime.subtask.chain import Chain
from seatunnel_core.runtime.threads import run_on_threads
from seatunnel_core.state.records import Position


class Rehearsal:
    """A plan of its own for some tables of one sink. What its plugins store goes to a scratch folder."""

    def __init__(
        self, listed: Plan, sink_id: str, tables: Collection[TableId], scratch: Path, run_id: str
    ) -> None:
        """`listed` is a plan of the job in which patterns have given way to tables."""
        self._listed = listed
        self._run_id = run_id
        folder = tempfile.mkdtemp(dir=scratch)
        settings = replace(listed.settings, state_dir=folder, engine="local", master=None, discovered={})
        plan = plan_described(listed.description, listed.name, settings)
        # A subtask that tried again would give its rows twice, and bad rows are set aside only by a run.
        self.plan = replace(plan, env=plan.env.model_copy(update={"retry_times": 0}), rejects=None)
        self.sink = narrow(self.plan, listed, sink_id, tables)
        self.plan.resolve_quietly(connect=True)
        self.logs: dict[str, FollowsLog] = {}
        """By id, the sources of changes. In the plan, plain reads of their tables have their places."""
        for source in self.plan.sources:
            if isinstance(source.plugin, FollowsLog):
                self.logs[source.id] = source.plugin
                with source.blamed():
                    source.plugin = source.plugin.create_plain_source()

    def copy_storage(self) -> None:
        """Give the sources copies of the files that their stored positions refer to."""
        for source in self.plan.sources:
            [real] = (step.plugin.job.storage for step in self._listed.sources if step.id == source.id)
            if real.exists():
                shutil.copytree(real, source.plugin.job.storage, dirs_exist_ok=True)

    def run(self, receive: Callable[[Batch], None], positions: Mapping[str, Position]) -> None:
        """Pass `receive` what the sink would get from these positions on. Several threads may call it."""
        plan, context = self.plan, self._context()
        with self._diverted_to(receive):
            with closing(Readers(plan)) as readers:
                readers.open(positions)
                readers.discover()
                run_on_threads(readers.subtasks, context, lambda: None)
            for step in plan.blocking_steps:
                run_on_threads([BlockingTask(len(context.results), step, plan)], context, lambda: None)

    def peek(self, source: SourceStep, position: Position, receive: Callable[[Batch], None]) -> bool:
        """As `run`, for the changes that wait in a source's log. Returns whether it could show them all."""
        wanted = {table.id for table in source.output_tables}
        with self._diverted_to(receive), closing(Chain(self.plan, self._context(), source, 0, 0)) as chain:

            def push(batch: Batch) -> None:
                if batch.table.id in wanted:
                    chain.push(batch)

            with source.blamed():
                return self.logs[source.id].peek(position.splits, push)

    @contextmanager
    def _diverted_to(self, receive: Callable[[Batch], None]) -> Iterator[None]:
        real = self.sink.plugin
        self.sink.plugin = _Receiver(real, receive)
        try:
            yield
        finally:
            self.sink.plugin = real

    def _context(self) -> EpochContext:
        plan = self.plan
        job = Transaction("verify", 0, 0, first_load=True, run_id=self._run_id, began=time.time())
        transactions = {step.id: job for step in (self.sink, *plan.blocking_steps)}
        bounds = EpochBounds(until_caught_up=True) if plan.streaming else UNBOUNDED
        return EpochContext(0, bounds, job, transactions, {})


def narrow(plan: Plan, listed: Plan, sink_id: str, tables: Collection[TableId]) -> SinkStep:
    """Narrow a plan to exactly these tables of one sink, since no position moves. Returns that sink."""
    [known] = (step for step in listed.sinks if step.id == sink_id)
    [sink] = (step for step in plan.sinks if step.id == sink_id)
    origins = known.origins_by_table()
    needed = {(source.id, origin) for table in tables for source, origin in origins.get(table, ())}
    for source, same in zip(plan.sources, listed.sources, strict=True):
        if source.plugin.can_leave_out or isinstance(source.plugin, FollowsLog):
            plan.run.leave_out(source, (t.id for t in same.output_tables if (same.id, t.id) not in needed))
    plan.run.leave_out(sink, (table.id for table in known.input_tables if table.id not in tables))
    plan.run.idle = set(plan.steps) - set(sink.upstream())
    return sink


class _Receiver(SimpleSink[Any]):
    """Takes a sink's place, and passes its rows to a function."""

    def __init__(self, sink: Sink[Any], receive: Callable[[Batch], None]) -> None:
        super().__init__(sink.options, sink.job)
        self.left_out = sink.left_out
        self._sink = sink
        self._receive = receive

    def get_capabilities(self) -> Capabilities:
        return self._sink.get_capabilities()

    def write_batch(self, batch: Batch) -> None:
        self._receive(batch)
