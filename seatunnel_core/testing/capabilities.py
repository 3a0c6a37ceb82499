"""Tests what a sink says that it can do: save modes, row kinds, schema changes, many tables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pytest

from seatunnel_core import SeaTunnelError, run_job
from seatunnel_core.api import ConfigError, DataSaveMode, Guarantee, SchemaSaveMode
from seatunnel_core.kit import ColumnChange
from seatunnel_core.testing.bench import NUMBERED, REFUSING, Bench
from seatunnel_core.testing.script import table_with
from seatunnel_core.testing.subject import Subject

_NAME = NUMBERED.id.name


class CapabilityTests:
    """A part of ConformanceSuite. What a sink declares must work, and what it does not must be refused."""

    @pytest.mark.parametrize("mode", [DataSaveMode.DROP_DATA, SchemaSaveMode.RECREATE_SCHEMA], ids=str)
    def test_an_overwrite_happens_once_and_only_at_the_commit(
        self, subject: Subject, bench: Bench, mode: DataSaveMode | SchemaSaveMode
    ) -> None:
        if (sink := _with_mode(subject, bench, mode)) is None:
            return
        bench.add_numbered(range(10))
        run_job(bench.writing(subject.sink(NUMBERED), incremental=False))
        bench.replace_input(range(10, 20))
        with pytest.raises(SeaTunnelError, match="MAX_ROW"):
            run_job(bench.writing(sink, REFUSING, incremental=False))
        assert sorted(subject.ids()) == list(range(10)), "a failed overwrite has changed the target"

        job = bench.writing(sink)
        run_job(job)
        bench.add_numbered(range(20, 30))
        run_job(job)
        assert sorted(subject.ids()) == list(range(10, 30))

        bench.replace_input([])
        run_job(bench.writing(sink, incremental=False), name="emptying")
        assert list(subject.ids()) == [], "an overwrite with no rows has not emptied the target"

    def test_a_target_that_must_be_empty_is_refused_once_it_has_rows(
        self, subject: Subject, bench: Bench
    ) -> None:
        if (sink := _with_mode(subject, bench, DataSaveMode.ERROR_WHEN_DATA_EXISTS)) is None:
            return
        bench.add_numbered(range(10))
        job = bench.writing(sink, incremental=False)
        run_job(job)
        bench.replace_input(range(10, 20))
        with pytest.raises(SeaTunnelError):
            run_job(job)
        assert sorted(subject.ids()) == list(range(10))

    def test_a_target_that_must_exist_is_not_created(self, subject: Subject, bench: Bench) -> None:
        if (sink := _with_mode(subject, bench, SchemaSaveMode.ERROR_WHEN_SCHEMA_NOT_EXIST)) is None:
            return
        if not subject.starts_missing:
            pytest.skip("the target exists from the start")
        bench.add_numbered(range(10))
        with pytest.raises(SeaTunnelError):
            run_job(bench.writing(sink, incremental=False))
        assert list(subject.ids()) == []
        run_job(bench.writing(subject.sink(NUMBERED), incremental=False))
        bench.replace_input(range(10, 20))
        run_job(bench.writing(sink, incremental=False))
        assert sorted(subject.ids()) == list(range(20))

    def test_changes_are_applied_by_key(self, subject: Subject, bench: Bench) -> None:
        if (sink := subject.keyed_sink(NUMBERED)) is None:
            pytest.skip("it has no keyed sink")
        run_job(bench.playing([NUMBERED], [_row("INSERT", n, "old") for n in range(1, 6)], sink))
        changes = [
            *(_row("UPDATE_BEFORE", 1, "old"), _row("UPDATE_AFTER", 1, "updated")),
            _row("DELETE", 2, None),
            *(_row("UPDATE_BEFORE", 3, "old"), _row("UPDATE_AFTER", 6, "moved")),
            *(_row("DELETE", 4, "old"), _row("INSERT", 4, "back")),
            *(_row("INSERT", 7, "brief"), _row("DELETE", 7, "brief")),
            *(_row("INSERT", 8, "first"), _row("UPDATE_BEFORE", 8, "first"), _row("UPDATE_AFTER", 8, "last")),
        ]
        run_job(bench.playing([NUMBERED], changes, sink))
        assert sorted(subject.ids()) == [1, 4, 5, 6, 8]
        run_job(bench.reading(subject.source(NUMBERED)))
        assert bench.output()["text"].to_pylist() == ["updated", "back", "old", "moved", "last"]

    def test_an_added_column_arrives_or_stops_the_job(self, subject: Subject, bench: Bench) -> None:
        sink = subject.sink(NUMBERED)
        capabilities = bench.capabilities(sink)
        adding = ["ADD_COLUMN", _NAME, "more"]
        steps = [adding, _row("INSERT", 1, "a"), _row("INSERT", 2, "b", more="new")]
        try:
            run_job(bench.playing([NUMBERED], steps, sink))
        except SeaTunnelError:
            if ColumnChange.ADD in capabilities.column_changes:
                raise
            if capabilities.guarantee is Guarantee.EXACTLY_ONCE:
                assert list(subject.ids()) == []
            return
        assert sorted(subject.ids()) == [1, 2]
        run_job(bench.reading(subject.source(table_with(_NAME, "text", "more"))))
        assert bench.output()["more"].to_pylist() == [None, "new"]
        # Now the change comes between two rows of one writer.
        run_job(bench.playing([NUMBERED], [_row("INSERT", 3, "c"), adding, _row("INSERT", 4, "d")], sink))
        assert sorted(subject.ids()) == [1, 2, 3, 4]

    def test_each_of_many_tables_gets_its_own_target(self, subject: Subject, bench: Bench) -> None:
        if (sink := subject.sink_of_many()) is None:
            pytest.skip("it has no sink for many tables")
        tables = [table_with("first", "text"), table_with("second", "a", "b"), table_with("third", "text")]
        steps = [["INSERT", "first", {"id": 1}], ["INSERT", "second", {"id": 1, "b": "x"}]]
        steps += [["INSERT", "first", {"id": 2}], ["INSERT", "second", {"id": 3}]]
        run_job(bench.playing(tables, steps, sink))
        assert [sorted(subject.ids_of(table)) for table in tables] == [[1, 2], [1, 3], []]


def _row(kind: str, key: int, text: str | None, **more: str) -> list[Any]:
    return [kind, _NAME, {"id": key, "text": text, **more}]


def _with_mode(
    subject: Subject, bench: Bench, mode: DataSaveMode | SchemaSaveMode
) -> Mapping[str, Any] | None:
    """The subject's sink with a save mode. If it lacks that mode, prove that it is refused, and give None."""
    option = "data_save_mode" if isinstance(mode, DataSaveMode) else "schema_save_mode"
    sink = {**subject.sink(NUMBERED), option: mode.name}
    if mode in bench.capabilities(subject.sink(NUMBERED)).save_modes:
        return sink
    with pytest.raises(ConfigError, match=option):
        run_job(bench.writing(sink))
    return None
