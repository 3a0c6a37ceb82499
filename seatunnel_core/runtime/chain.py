"""Pushes one subtask's rows through the transforms and into the writers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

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
)
from seatunnel_core.api.source import Element
from seatunnel_core.plan.step import SinkStep, SourceStep, Step
from seatunnel_core.runtime.work import SubtaskResult, Work, best_effort, log


class Chain:
    """Lives for one attempt at one epoch, on one thread."""

    def __init__(self, work: Work, source: SourceStep, subtask: int, attempt: int) -> None:
        self._source = source
        self._work = work
        self._subtask = subtask
        self._attempt = attempt
        self._writers: dict[SinkStep, SinkWriter] = {}
        self._arrived: Counter[tuple[Step[Any], str]] = Counter()
        self._rejected: Counter[str] = Counter()
        self.read: Counter[str] = Counter()
        self.rows_written = 0

    def push(self, element: Element) -> None:
        if isinstance(element, BadRow):
            if not element.skip:
                with self._source.blamed():
                    raise element.as_error()
            if not self._rejected:
                log.warning("skipping %s", element.as_error())
            self._rejected[str(element.table)] += 1
            return
        self._pass_on(self._source, element)
        if isinstance(element, Batch):
            self.read[str(element.table.id)] += len(element)

    def _pass_on(self, producer: Step[Any], element: Batch | Event) -> None:
        if isinstance(element, Batch) and not len(element):
            return
        for step in producer.consumers:
            arriving = element
            if len(step.inputs) > 1:
                if not isinstance(element, Batch):
                    with step.blamed():
                        raise DataError(f"a {type(element).__name__} cannot pass through a list of inputs.")
                arriving = replace(element, table=step.input_tables[0])
            with self._receiving(step, arriving):
                output = self._apply(step, arriving)
            if output is not None:
                self._pass_on(step, output)

    def _apply(self, step: Step[Any], element: Batch | Event) -> Batch | Event | None:
        plugin = step.plugin
        if isinstance(plugin, Transform):
            return (
                plugin.transform(element) if isinstance(element, Batch) else plugin.transform_event(element)
            )
        if not isinstance(element, Batch):
            self._writer(step).apply_event(element)
            return None
        for column, mask in element.unchanged.items():
            if mask.true_count and not plugin.get_capabilities().unchanged_cells:
                reason = "the change does not carry this value, and this sink would write NULL for it."
                raise BadValueError(reason, mask.index(True).as_py(), column)
        self._writer(step).write(element)
        self.rows_written += len(element)
        return None

    @contextmanager
    def _receiving(self, step: Step[Any], element: Batch | Event) -> Iterator[None]:
        counter = (step, str(element.table.id))
        with step.blamed():
            try:
                yield
            except BadValueError as error:
                row = f"row {self._arrived[counter] + error.index + 1}"
                raise error.at(
                    element.table.id, row + (f" of subtask {self._subtask}" if self._subtask else "")
                ) from None
        if isinstance(element, Batch):
            self._arrived[counter] += len(element)

    def _writer(self, sink: SinkStep) -> SinkWriter:
        if sink not in self._writers:
            state = self._work.sink_states.get(sink.id)
            transaction = self._work.transactions[sink.id]
            context = WriterContext(transaction, self._subtask, self._attempt, state.writers if state else {})
            self._writers[sink] = sink.plugin.create_writer(context)
        return self._writers[sink]

    def prepare(self, unfinished: Sequence[SourceSplit]) -> SubtaskResult:
        infos, states = {}, {}
        for sink, writer in self._writers.items():
            with sink.blamed():
                infos[sink.id] = writer.prepare_commit()
                states[sink.id] = writer.snapshot_state()
        written = Counter({(s.id, table): n for (s, table), n in self._arrived.items() if s in self._writers})
        return SubtaskResult(self._subtask, unfinished, self.read, self._rejected, written, infos, states)

    def abort(self) -> None:
        for sink, writer in self._writers.items():
            with best_effort("abort a writer"), sink.blamed():
                writer.abort_prepare()

    def close(self) -> None:
        for sink, writer in self._writers.items():
            with best_effort("close a writer"), sink.blamed():
                writer.close()
