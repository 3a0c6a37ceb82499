"""Tests that a table sink's primitives keep the rules on which the kit relies."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

import pytest

from seatunnel_core import SeaTunnelError, run_job
from seatunnel_core.api import DataSaveMode, SchemaSaveMode
from seatunnel_core.kit.table_sink import Marker, TableSink
from seatunnel_core.runtime.coordinator.publish import transaction_for
from seatunnel_core.service import plan_job, read_state
from seatunnel_core.testing.bench import NUMBERED, REFUSING, Bench
from seatunnel_core.testing.script import table_with
from seatunnel_core.testing.subject import Subject

_NAME = NUMBERED.id.name
_EMPTYING = {"data_save_mode": "DROP_DATA"}
_RECREATING = {"schema_save_mode": "RECREATE_SCHEMA"}


class TableSinkTests:
    """A part of ConformanceSuite. Its tests are skipped for a sink that is not a TableSink."""

    def test_columns_are_written_by_name(self, subject: Subject, bench: Bench) -> None:
        _need_table_sink(subject, bench)
        tables = [table_with(_NAME, "a", "b"), table_with(_NAME, "b", "a")]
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

    def test_an_overwrite_may_have_other_columns_or_none(self, subject: Subject, bench: Bench) -> None:
        sink = _need_table_sink(subject, bench)
        if not {DataSaveMode.DROP_DATA, SchemaSaveMode.RECREATE_SCHEMA} <= sink.get_capabilities().save_modes:
            pytest.skip("it cannot both empty and recreate a target")

        def load(number: int, columns: str, mode: Mapping[str, str]) -> None:
            table = table_with(_NAME, *columns)
            row = {"id": number, **dict.fromkeys(columns, "x")}
            run_job(bench.playing([table], [["INSERT", _NAME, row]], {**subject.sink(table), **mode}))
            assert list(subject.ids()) == [number]

        load(1, "ab", {})
        load(2, "a", _EMPTYING)
        load(3, "c", _RECREATING)
        for mode in (_EMPTYING, _RECREATING):
            run_job(bench.writing({**subject.sink(NUMBERED), **mode}, incremental=False))
            assert list(subject.ids()) == [], "an empty folder has not emptied the target"
            load(4, "c", {})

    def test_a_keyed_load_takes_every_stage_and_may_overwrite(self, subject: Subject, bench: Bench) -> None:
        sink = _need_table_sink(subject, bench)
        keyed = _need_keyed(subject)
        for start in range(0, 600, 100):
            bench.add_numbered(range(start, start + 100))
        run_job(bench.writing(keyed, incremental=False, parallelism=3))
        assert sorted(subject.ids()) == list(range(600))
        if DataSaveMode.DROP_DATA in sink.get_capabilities().save_modes:
            bench.replace_input([1, 600])
            run_job(bench.writing({**keyed, **_EMPTYING}, incremental=False))
            assert sorted(subject.ids()) == [1, 600]

    def test_a_key_may_have_two_columns(self, subject: Subject, bench: Bench) -> None:
        sink = _need_table_sink(subject, bench, with_markers=True)
        keyed = {**_need_keyed(subject), sink.key_option: ["id", "text"]}
        for kind, texts in (("INSERT", "abc"), ("DELETE", "b")):
            run_job(bench.playing([NUMBERED], [[kind, _NAME, {"id": 1, "text": t}] for t in texts], keyed))
        assert list(subject.ids()) == [1, 1]

    @pytest.mark.parametrize("is_keyed", [False, True], ids=["plain", "keyed"])
    def test_publish_checks_the_marker_itself(self, subject: Subject, bench: Bench, is_keyed: bool) -> None:
        sink = _need_table_sink(subject, bench, with_markers=True)
        block = _need_keyed(subject) if is_keyed else subject.sink(NUMBERED)
        job = bench.writing(block)
        bench.add_numbered(range(10))
        bench.kill(job, "before:complete")
        if is_keyed:  # a repeat by key would not show, unless it undoes something
            run_job(bench.playing([NUMBERED], [["DELETE", _NAME, {"id": 0}]], block))
        plan = plan_job(job)
        step, state = plan.sinks[0], read_state(plan)
        assert isinstance(step.plugin, TableSink) and state.lease and state.decision
        token, epoch = state.decision.token, state.decision.report.epoch
        scope = transaction_for(step, state.lease.state_id, token, epoch, first_load=True).scope
        [load], lineage = sink.info_format.unpack_loads(state.decision.commits[step.id].aggregated)
        with closing(step.plugin.connect()) as destination:
            destination.publish(load, Marker(scope, token, epoch, lineage))
        assert sorted(subject.ids()) == list(range(1 if is_keyed else 0, 10))

    def test_a_marker_outlasts_another_jobs_commit_and_tells_of_a_lost_state(
        self, subject: Subject, bench: Bench
    ) -> None:
        _need_table_sink(subject, bench, with_markers=True)
        job = bench.writing(subject.sink(NUMBERED))
        bench.add_numbered(range(10))
        bench.kill(job, "before:complete")
        run_job(bench.playing([NUMBERED], [["INSERT", _NAME, {"id": 10}]], subject.sink(NUMBERED)))
        run_job(job)
        assert sorted(subject.ids()) == list(range(11)), "another job's commit has removed this one's marker"

        shutil.rmtree(bench.folder / ".seatunnel")
        with suppress(SeaTunnelError):  # by the marker's lineage, unless the sink replaces rows by key
            run_job(job)
        assert sorted(subject.ids()) == list(range(11)), "the job has not found its marker by its lineage"


def _need_keyed(subject: Subject) -> Mapping[str, Any]:
    if (keyed := subject.keyed_sink(NUMBERED)) is None:
        pytest.skip("it has no keyed sink")
    return keyed


def _need_table_sink(subject: Subject, bench: Bench, *, with_markers: bool = False) -> TableSink[Any]:
    sink = bench.plugin(subject.sink(NUMBERED))
    if not isinstance(sink, TableSink):
        pytest.skip("it is not a table sink")
    if with_markers and not sink.marks_every_commit:
        pytest.skip("it does not mark every commit")
    return sink
