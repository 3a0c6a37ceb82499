"""Tests that a table sink's primitives keep the rules on which the kit relies."""

from __future__ import annotations

import shutil
from contextlib import closing, suppress
from typing import Any

import pytest

from seatunnel_core import SeaTunnelError, run_job
from seatunnel_core.kit.table_sink import Marker, TableSink
from seatunnel_core.runtime.coordinator.publish import transaction_for
from seatunnel_core.service import plan_job, read_state
from seatunnel_core.testing.bench import NUMBERED, REFUSING, Bench
from seatunnel_core.testing.script import table_with
from seatunnel_core.testing.subject import Subject


class TableSinkTests:
    """A part of ConformanceSuite. Its tests are skipped for a sink that is not a TableSink."""

    def test_columns_are_written_by_name(self, subject: Subject, bench: Bench) -> None:
        _need_table_sink(subject, bench)
        tables = [table_with(NUMBERED.id.name, "a", "b"), table_with(NUMBERED.id.name, "b", "a")]
        for number, table in enumerate(tables):
            row = {"id": number, "a": "first", "b": "second"}
            run_job(bench.playing([table], [["INSERT", table.id.name, row]], subject.sink(table)))
        run_job(bench.reading(subject.source(tables[0])))
        assert bench.output().select(["a", "b"]).to_pylist() == [{"a": "first", "b": "second"}] * 2

    def test_no_stage_outlasts_its_run(self, subject: Subject, bench: Bench) -> None:
        _need_table_sink(subject, bench)
        bench.add_numbered(range(10))
        with pytest.raises(SeaTunnelError, match="MAX_ROW"):
            run_job(bench.writing(subject.sink(NUMBERED), REFUSING))
        job = bench.writing(subject.sink(NUMBERED))
        run_job(job)
        plan = plan_job(job)
        sink, lease = plan.sinks[0].plugin, read_state(plan).lease
        assert isinstance(sink, TableSink) and lease
        with closing(sink.connect()) as destination:
            assert list(destination.list_stages(f"{sink.stage_prefix}{lease.state_id}")) == []

    def test_publish_checks_the_marker_itself(self, subject: Subject, bench: Bench) -> None:
        sink = _need_table_sink(subject, bench, with_markers=True)
        job = bench.writing(subject.sink(NUMBERED))
        bench.add_numbered(range(10))
        bench.kill(job, "before:complete")
        plan = plan_job(job)
        step, state = plan.sinks[0], read_state(plan)
        assert isinstance(step.plugin, TableSink) and state.lease and state.decision
        token, epoch = state.decision.token, state.decision.report.epoch
        scope = transaction_for(step, state.lease.state_id, token, epoch, first_load=True).scope
        [load], lineage = sink.info_format.unpack_loads(state.decision.commits[step.id].aggregated)
        with closing(step.plugin.connect()) as destination:
            destination.publish(load, Marker(scope, token, epoch, lineage))
        assert sorted(subject.ids()) == list(range(10))

    def test_a_marker_outlasts_another_jobs_commit_and_tells_of_a_lost_state(
        self, subject: Subject, bench: Bench
    ) -> None:
        _need_table_sink(subject, bench, with_markers=True)
        job = bench.writing(subject.sink(NUMBERED))
        bench.add_numbered(range(10))
        bench.kill(job, "before:complete")
        run_job(bench.playing([NUMBERED], [["INSERT", NUMBERED.id.name, {"id": 10}]], subject.sink(NUMBERED)))
        run_job(job)
        assert sorted(subject.ids()) == list(range(11)), "another job's commit has removed this one's marker"

        shutil.rmtree(bench.folder / ".seatunnel")
        with suppress(SeaTunnelError):  # by the marker's lineage, unless the sink replaces rows by key
            run_job(job)
        assert sorted(subject.ids()) == list(range(11)), "the job has not found its marker by its lineage"


def _need_table_sink(subject: Subject, bench: Bench, *, with_markers: bool = False) -> TableSink[Any]:
    sink = bench.plugin(subject.sink(NUMBERED))
    if not isinstance(sink, TableSink):
        pytest.skip("it is not a table sink")
    if with_markers and not sink.marks_every_commit:
        pytest.skip("it does not mark every commit")
    return sink
