"""Pushes one subtask's rows through the transforms and into the writers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import (
    BadRow,
    BadValueError,
    Batch,
    ConfigError,
    DataError,
    Event,
    RowKind,
    SinkWriter,
    SourceSplit,
    TableId,
    Transform,
    WriterContext,
    about_table,
    sift,
)
from seatunnel_core.api.source import Element
from seatunnel_core.config.secrets import Secrets
from seatunnel_core.kit import Places, RawBatch
from seatunnel_core.kit.bad_rows import row_text
from seatunnel_core.kit.json_text import render_json
from seatunnel_core.kit.timing import NO_TABLE, Phase, lap
from seatunnel_core.plan.broken_rules import judging_sinks, unstaged_sinks
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.privacy import safe_bad_row, without_values
from seatunnel_core.plan.rejects import REJECTS
from seatunnel_core.plan.step import SinkStep, Step, TransformStep
from seatunnel_core.runtime.context import EpochContext, SubtaskResult
from seatunnel_core.runtime.log import best_effort, log
from seatunnel_core.runtime.subtask.places import place_at_source, place_by_raw_key
from seatunnel_core.runtime.subtask.spills import Spills

_REJECTS_IN_A_BATCH = 1000


class Chain:
    """The transforms and the writers after one source, for one attempt at one epoch, on one thread."""

    def __init__(
        self, plan: Plan, epoch: EpochContext, source: Step[Any], subtask: int, attempt: int
    ) -> None:
        self._plan = plan
        self._epoch = epoch
        self._source = source
        self._attempt = attempt
        self._writers: dict[SinkStep, SinkWriter] = {}
        self._earlier = [result for result in epoch.earlier if result.subtask == subtask]
        self._arrived_earlier: Counter[tuple[str, str]] = Counter()
        for result in self._earlier:
            self._arrived_earlier.update(result.arrived)
        self._set_aside_earlier = sum(result.set_aside for result in epoch.earlier)
        self._has_warned = any(result.rejected for result in self._earlier)
        self._rejects: list[dict[str, str | None]] = []
        self._spills = Spills(epoch, subtask, attempt)
        self._judges = judging_sinks(plan)
        self._before_judges = {step for sink in self._judges for step in sink.upstream()}
        self.result = SubtaskResult(subtask)
        for step in plan.active_steps:
            if isinstance(step.plugin, Transform):
                step.plugin.begin_epoch(epoch.job)

    def push(self, element: Element) -> None:
        """Take one element from the reader, and see it through to every sink."""
        if isinstance(element, BadRow):
            self.result.unreadable += 1
            self._reject(self._source, element)
            return
        # The reader has a thread of its own, so this is the time for which it has held the rest up.
        lap(Phase.transforming if self._source.blocking else Phase.reading, element.table.id)
        if isinstance(element, RawBatch):
            self._relay(element)
        elif isinstance(element, Batch) and not self._source.blocking:
            self._pass_on(self._source, place_at_source(self._plan, self._source, element))
        else:
            self._pass_on(self._source, element)
        if isinstance(element, Batch | RawBatch) and not self._source.blocking:
            self.result.read[str(element.table.id)] += len(element)

    def _relay(self, batch: RawBatch) -> None:
        """Give unparsed rows to the one sink that has accepted them."""
        [sink] = self._plan.run.consumers_of(self._source)
        table = batch.table.id
        if table in sink.plugin.left_out or self._is_cut_off(sink):
            return
        with about_table(table), sink.blamed():
            try:
                self._writer(sink).write_raw(batch)
            except BadValueError as error:
                place = place_by_raw_key(self._plan, batch, error.index)
                raise error.at(table, place or self._counted(sink, batch).of(error.index)) from None
        lap(Phase.writing, table)
        self.result.arrived[sink.label, str(table)] += len(batch)
        self.result.written[sink.id, str(table)] += len(batch)
        self.result.written_bytes[sink.id, str(table)] += batch.rows.nbytes

    def _counted(self, step: Step[Any], batch: Batch | RawBatch) -> Places:
        """For want of better places, the rows' numbers among those that have reached a step."""
        among = f"of those that reached {step.label}"
        if not self._source.blocking and (self.result.subtask or self._source.plugin.job.parallelism > 1):
            among += f" in subtask {self.result.subtask}"
        if self._plan.streaming:
            among += " since the last commit"
        key = (step.label, str(batch.table.id))
        first = self._arrived_earlier[key] + self.result.arrived[key] + 1
        return Places(lambda number: f"row {number} {among}", range(first, first + len(batch)))

    def _is_cut_off(self, step: Step[Any]) -> bool:
        """Whether a rule is broken, and the step has no part in counting how often."""
        return self._epoch.breach is not None and step not in self._before_judges

    def _pass_on(self, producer: Step[Any], element: Batch | Event) -> None:
        for step in self._plan.run.consumers_of(producer):
            if step.block.role == "sink" and element.table.id in step.plugin.left_out:
                continue
            if self._is_cut_off(step):
                continue
            if isinstance(element, Batch):
                self._push_batch(step, producer, element)
                continue
            with about_table(element.table.id), step.blamed():
                outputs = {link.output for link in step.links if link.table.id == element.table.id}
                if step.blocking or len(step.inputs) > 1 or outputs & _merged(step):
                    raise DataError(
                        f"table {element.table.id} had a {type(element).__name__}, which cannot pass a step "
                        "that combines tables."
                    )
                if isinstance(step.plugin, Transform):
                    for event in _transformed(step.plugin, element):
                        self._pass_on(step, event)
                else:
                    self._writer(step).apply_event(element)
                    self.result.events[step.id, str(element.table.id)] += 1

    def _push_batch(self, step: Step[Any], producer: Step[Any], batch: Batch) -> None:
        if step.blocking:
            with step.blamed():
                self._spills.write(step, producer, batch)
            lap(Phase.transforming, batch.table.id)
            return
        places = batch.places
        if len(step.inputs) > 1:
            batch = replace(batch, table=step.input_tables[0])
        places = places or self._counted(step, batch)
        batch = batch.placed(places)

        def refuse(index: int, error: BadValueError) -> BadRow:
            origin = places.of(index)
            if error.fatal:
                raise error.at(batch.table.id, origin) from None
            return BadRow(batch.table.id, origin, error.message, error.column, row_text(batch.data, index))

        with about_table(batch.table.id), step.blamed():
            for outcome in sift(len(batch), lambda a, b: self._apply(step, batch.slice(a, b - a)), refuse):
                lap(Phase.writing if step.block.role == "sink" else Phase.transforming, batch.table.id)
                if isinstance(outcome, BadRow):
                    self._reject(step, outcome)
                    continue
                for output in filter(len, outcome):
                    self._pass_on(step, _as_planned(step, output))
        self.result.arrived[step.label, str(batch.table.id)] += len(batch)

    def _apply(self, step: Step[Any], batch: Batch) -> Iterable[Batch]:
        if isinstance(step.plugin, Transform):
            return self._transform(step, batch)
        if batch.unchanged and not step.plugin.get_capabilities().unchanged_cells:
            batch.refuse_unchanged(batch.table.names, pc.invert(batch.removals()))
        try:
            self._writer(step).write(batch)
        except BadValueError as error:
            if not (error.rule and step in self._judges):
                raise
            self._note_breach(step, batch, error)
        output = (step.id, str(batch.table.id))
        self.result.written[output] += len(batch)
        self.result.written_bytes[output] += batch.data.nbytes
        if batch.kinds is not None:
            for counted in batch.kinds.value_counts().to_pylist():
                if counted["values"] != RowKind.INSERT:
                    self.result.changes[*output, counted["values"]] += counted["counts"]
        count = 0 if step in self._plan.unmasked_steps else self._plan.env.dagster.preview_rows
        if count and output not in self.result.previews:
            self.result.previews[output] = _cells(batch.data.slice(0, count), self._plan.secrets)
        return ()

    def _note_breach(self, sink: SinkStep, batch: Batch, error: BadValueError) -> None:
        """Go on after a broken rule, so that all the rules are judged, unless that lets more rows out."""
        # Only a failure stops the subtasks in other processes.
        if self._plan.is_spread and unstaged_sinks(self._plan):
            raise error
        if self._epoch.breach is None:
            assert batch.places
            breach = error.at(batch.table.id, batch.places.of(error.index))
            breach.table = batch.table.id
            sink.attribute(breach)
            self._epoch.breach = breach

    def _transform(self, step: TransformStep, batch: Batch) -> Iterable[Batch]:
        if step not in self._plan.unmasked_steps:
            return step.plugin.apply(batch)
        with without_values(step):
            return step.plugin.apply(batch)

    def _reject(self, step: Step[Any], row: BadRow) -> None:
        if step in self._plan.unmasked_steps:
            row = safe_bad_row(step, row)
        policy = self._plan.env.bad_rows
        with step.blamed():
            if not (row.skip or policy):
                with about_table(row.table):
                    raise row.as_error()
            if not row.skip:
                self.result.set_aside += 1
            set_aside = self._set_aside_earlier + self.result.set_aside
            if policy and policy.max_count is not None and set_aside > policy.max_count:
                with about_table(None):  # the limit is the whole job's
                    raise DataError(
                        f"{row.as_error()} That is more bad rows than max_count, {policy.max_count}."
                    )
        if not self._has_warned:
            self._has_warned = True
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
            data = pa.RecordBatch.from_pylist(self._rejects, REJECTS.arrow_schema)
            self._rejects = []
            with sink.blamed():
                self._writer(sink).write(Batch(REJECTS, data))

    def _writer(self, sink: SinkStep) -> SinkWriter:
        if sink not in self._writers:
            state = self._epoch.sink_states.get(sink.id)
            restored = dict(state.writers) if state else {}
            for result in self._earlier:
                if (own := result.writer_states.get(sink.id)) is not None:
                    restored[result.subtask] = own
            transaction = self._epoch.transactions[sink.id]
            context = WriterContext(
                transaction, self.result.subtask, self._attempt, restored, self._epoch.round
            )
            self._writers[sink] = sink.plugin.create_writer(context)
        return self._writers[sink]

    def prepare(self, unfinished: Sequence[SourceSplit]) -> SubtaskResult:
        """Have each writer make its rows durable, and return the result.

        `unfinished` are the reader's splits.
        """
        lap(Phase.transforming if self._source.blocking else Phase.reading)
        self._write_rejects()
        for sink, writer in self._writers.items():
            if self._is_cut_off(sink):
                self._abort(sink, writer)
                continue
            with sink.blamed():
                self.result.infos[sink.id] = writer.prepare_commit()
                self.result.writer_states[sink.id] = writer.snapshot_state()
        self.result.spools = self._spills.finish()
        self.result.splits = unfinished
        tables = {table for _, table in self.result.written}
        lap(Phase.writing, tables.pop() if len(tables) == 1 else NO_TABLE)
        return self.result

    def abort(self) -> None:
        """Have each writer undo what it can, after a failure."""
        for sink, writer in self._writers.items():
            self._abort(sink, writer)

    def _abort(self, sink: SinkStep, writer: SinkWriter) -> None:
        with best_effort("abort a writer"), sink.blamed():
            writer.abort_prepare()

    def close(self) -> None:
        """Close the writers and the spills, whatever has happened."""
        self._spills.close()
        for sink, writer in self._writers.items():
            with best_effort("close a writer"), sink.blamed():
                writer.close()


def _transformed(transform: Transform[Any], event: Event) -> Sequence[Event]:
    try:
        return transform.apply_event(event)
    except ConfigError as error:
        # No one set of options fits both the rows before the event and those after it.
        error.message += (
            " The source's columns have changed. Fit the job to them, and run with --full-refresh."
        )
        raise


def _merged(step: Step[Any]) -> set[TableId]:
    """The output tables that several tables go into."""
    return {output for output, count in Counter(link.output for link in step.links).items() if count > 1}


def _as_planned(step: Step[Any], batch: Batch) -> Batch:
    """The batch under its planned table.

    Merged tables may differ in keys and comments, and a sink sees one.
    """
    if not step.plugin.merges_tables or batch.table.id not in _merged(step):
        return batch
    planned = next(table for table in step.output_tables if table.id == batch.table.id)
    return replace(batch, table=planned).placed(batch.places)


def _cells(data: pa.RecordBatch, secrets: Secrets) -> list[list[str]]:
    """Each value as JSON, a row at a time. It is masked here, since a fan-out stores it until the commit."""
    columns = (map(secrets.mask, render_json(column).to_pylist()) for column in data.columns)
    return [list(row) for row in zip(*columns, strict=True)]
