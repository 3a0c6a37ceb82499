"""Tests a sink's commit under the faults that can meet it: a kill, a stale run, and lost staging."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

import pytest

from seatunnel_core import SeaTunnelError, run_job
from seatunnel_core.api import DataSaveMode, Guarantee
from seatunnel_core.testing.bench import NUMBERED, Bench
from seatunnel_core.testing.subject import Subject

_OVERWRITING = {"data_save_mode": "DROP_DATA"}


class CommitTests:
    """A part of ConformanceSuite."""

    kills_inside_a_commit = 40
    """The most lines of a commit at which a process is killed. They are spread evenly over those it runs."""

    @pytest.mark.parametrize("overwrites", [False, True], ids=["append", "overwrite"])
    def test_a_commit_that_is_killed_midway_is_finished(
        self, subject: Subject, bench: Bench, overwrites: bool
    ) -> None:
        sink = subject.sink(NUMBERED)
        if overwrites and DataSaveMode.DROP_DATA not in bench.capabilities(sink).save_modes:
            pytest.skip("it cannot overwrite")
        job = (
            bench.writing({**sink, **_OVERWRITING}, incremental=False) if overwrites else bench.writing(sink)
        )
        bench.add_numbered(range(10))
        run_job(job)
        bench.replace_input(range(10, 20))
        if not (count := bench.count_commit_lines(job)):
            pytest.skip("it has no commit of its own")

        kills = min(count, self.kills_inside_a_commit)
        fired = 0
        for number in range(kills):
            line = (number + 1) * (count + 1) // (kills + 1)
            start = 20 + 10 * number
            bench.replace_input(range(start, start + 10))
            fired += bench.try_to_kill(job, f"line:{line}")
            bench.recover(job)
            expected = range(start if overwrites else 0, start + 10)
            check_guarantee(
                subject, bench.guarantee(job), expected, f"after a kill at line {line} of {count}"
            )
        assert fired, "no kill fell inside the commit"

    def test_a_stale_run_neither_repeats_nor_undoes_a_later_load(
        self, subject: Subject, bench: Bench
    ) -> None:
        sink = subject.sink(NUMBERED)
        if DataSaveMode.DROP_DATA in bench.capabilities(sink).save_modes:
            sink = {**sink, **_OVERWRITING}
        job = bench.writing(sink)
        bench.add_numbered(range(10))
        bench.kill(job, "after:decide")
        commit_with_stale_token = bench.pending_commit(job)
        bench.add_numbered(range(10, 20))
        run_job(job)
        with suppress(SeaTunnelError):  # it may fail, as long as it does no harm
            commit_with_stale_token()
        bench.add_numbered(range(20, 30))
        run_job(job)
        assert sorted(subject.ids()) == list(range(30))

    def test_vanished_staging_is_never_taken_for_a_commit(self, subject: Subject, bench: Bench) -> None:
        job = bench.writing(subject.sink(NUMBERED))
        bench.add_numbered(range(10))
        bench.kill(job, "after:decide")
        bench.lose_staging(job)
        try:
            bench.recover(job)
        except SeaTunnelError:
            bench.recover(job, abandon=True)
            run_job(job)
        check_guarantee(subject, bench.guarantee(job), range(10), "after its staging was lost")


def check_guarantee(subject: Subject, guarantee: Guarantee, expected: Iterable[int], when: str = "") -> None:
    """Assert that the target has exactly these ids, each once unless the guarantee allows repeats."""
    ids = subject.ids()
    assert sorted(set(ids) if guarantee is Guarantee.AT_LEAST_ONCE else ids) == list(expected), when
