"""Pushes one subtask's rows through the transforms and into the writers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from seatunnel_core.api import (
    BadRow,
    BadValueError,
    Batch,
    DataError,
    Event,
    SinkWriter,
    SourceSplit,
    Transform,
    WriterContext,
    about_table,
    sift,
)
from seatunnel_core.api.bad_rows import row_text
from seatunnel_core.api.source import Element
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.rejects import REJECTS
from seatunnel_core.plan.step import SinkStep, SourceStep, Step
from seatunnel_core.runtime.work import SubtaskResult, Work, best_effort, log

_REJECTS_IN_A_BATCH = 1000


class Chain:
    """Lives for one attempt at one epoch, on one thread."""

    def __init__(self, plan: Plan, work: Work, source: SourceStep, subtask: int, attempt: int) -> None:
        self._plan = plan
        self._work = work
        self._source = source
        self._attempt = attempt
        self._writers: dict[SinkStep, SinkWriter] = {}
        self._arrived: Counter[tuple[Step[Any], str]] = Counter()
        self._rejects: list[dict[str, str | None]] = []
        self.result = SubtaskResult(subtask)

    def push(self, element: Element) -> None:
        if isinstance(element, BadRow):
            self.result.unreadable += 1
            self._reject(self._source, element)
            return
        self._pass_on(self._source, element)
        if isinstance(element, Batch):
            self.result.read[str(element.table.id)] += len(element)

    def _pass_on(self, producer: Step[Any], element: Batch | Event) -> None:
        for step in producer.consumers:
            is_union = len(step.inputs) > 1
            if isinstance(element, Batch):
                self._push_batch(step, replace(element, table=step.input_tables[0]) if is_union else element)
                continue
            with about_table(element.table.id), step.blamed():
                if is_union:
                    raise DataError(f"a {type(element).__name__} cannot pass through a list of inputs.")
                if isinstance(step.plugin, Transform):
                    self._pass_on(step, step.plugin.transform_event(element))
                else:
                    self._writer(step).apply_event(element)

    def _push_batch(self, step: Step[Any], batch: Batch) -> None:
        counter = (step, str(batch.table.id))

        def refuse(index: int, error: BadValueError) -> BadRow:
            subtask = f" of subtask {self.result.subtask}" if self.result.subtask else ""
            origin = f"row {self._arrived[counter] + index + 1}{subtask}"
            if error.fatal:
                raise error.at(batch.table.id, origin) from None
            return BadRow(batch.table.id, origin, error.message, error.column, row_text(batch.data, index))

        with about_table(batch.table.id), step.blamed():
            for outcome in sift(len(batch), lambda a, b: self._apply(step, batch.slice(a, b - a)), refuse):
                if isinstance(outcome, BadRow):
                    self._reject(step, outcome)
                elif outcome is not None:
                    self._pass_on(step, outcome)
        self._arrived[counter] += len(batch)

    def _apply(self, step: Step[Any], batch: Batch) -> Batch | None:
        if isinstance(step.plugin, Transform):
            return step.plugin.transform(batch)
        for column, mask in batch.unchanged.items():
            if mask.true_count and not step.plugin.get_capabilities().unchanged_cells:
                reason = "the change does not carry this value, and this sink would write NULL for it."
                raise BadValueError(reason, mask.index(True).as_py(), column, fatal=True)
        self._writer(step).write(batch)
        self.result.written[step.id, str(batch.table.id)] += len(batch)
        return None

    def _reject(self, step: Step[Any], row: BadRow) -> None:
        policy = self._plan.env.bad_rows
        with about_table(row.table), step.blamed():
            if not (row.skip or policy):
                raise row.as_error()
            self.result.set_aside += not row.skip
            if policy and policy.max_count is not None and self.result.set_aside > policy.max_count:
                raise DataError(f"{row.as_error()} That is more bad rows than max_count, {policy.max_count}.")
        if not self.result.rejected:
            log.warning(
                "%s %s",
                "setting aside" if policy else "skipping",
                self._plan.secrets.mask(str(row.as_error())),
            )
        self.result.rejected[str(row.table)] += 1
        if policy:
            values = (
                str(row.table),
                step.label,
                row.origin,
                row.column,
                self._plan.secrets.mask(row.reason),
                row.raw,
            )
            self._rejects.append(dict(zip(REJECTS.names, values, strict=True)))
            if len(self._rejects) >= _REJECTS_IN_A_BATCH:
                self._write_rejects()

    def _write_rejects(self) -> None:
        if self._rejects and (sink := self._plan.rejects):
            data, self._rejects = pa.RecordBatch.from_pylist(self._rejects, REJECTS.arrow_schema), []
            with sink.blamed():
                self._writer(sink).write(Batch(REJECTS, data))

    def _writer(self, sink: SinkStep) -> SinkWriter:
        if sink not in self._writers:
            state, transaction = self._work.sink_states.get(sink.id), self._work.transactions[sink.id]
            context = WriterContext(
                transaction, self.result.subtask, self._attempt, state.writers if state else {}
            )
            self._writers[sink] = sink.plugin.create_writer(context)
        return self._writers[sink]

    def prepare(self, unfinished: Sequence[SourceSplit]) -> SubtaskResult:
        self._write_rejects()
        for sink, writer in self._writers.items():
            with sink.blamed():
                self.result.infos[sink.id] = writer.prepare_commit()
                self.result.writer_states[sink.id] = writer.snapshot_state()
        self.result.splits = unfinished
        return self.result

    def abort(self) -> None:
        for sink, writer in self._writers.items():
            with best_effort("abort a writer"), sink.blamed():
                writer.abort_prepare()

    def close(self) -> None:
        for sink, writer in self._writers.items():
            with best_effort("close a writer"), sink.blamed():
                writer.close()
