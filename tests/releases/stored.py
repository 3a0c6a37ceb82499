"""Tests that today's code goes on from what a release stored, to mix into a connector's ConformanceSuite."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from seatunnel_core import run_job
from seatunnel_core.testing.bench import NUMBERED

STREAM = {"job.mode": "STREAMING", "checkpoint.interval": 100}
SLOWLY = {"read_limit.rows_per_second": 100}


def stored_fields(job, name):
    """The path of each field in one of the job's records, with the versions of the formats around it."""
    with closing(sqlite3.connect(job.parent / ".seatunnel/state.db")) as state:
        query = "SELECT value FROM records WHERE job = ? AND name = ?"
        [(text,)] = state.execute(query, (job.stem, name))
    return dict(_fields(json.loads(text)))


def _fields(value, above="", versions=()):
    if isinstance(value, list):
        for member in value:
            yield from _fields(member, above, versions)
    elif isinstance(value, dict):
        versions += tuple((above, value[key]) for key in ("format", "version") if key in value)
        for key, member in value.items():
            # Any other key is data, such as the name of a file or a staging table.
            path = f"{above}/{key if re.fullmatch('[A-Za-z_]+', key) else '*'}"
            yield path, set(versions)
            yield from _fields(member, path, versions)


def assert_no_field_is_gone(released, today):
    """Unless a format around it has a new version. This catches a renamed field that only a rare path reads."""
    unchanged = set().union(*today.values())
    gone = [path for path, versions in released.items() if path not in today and versions <= unchanged]
    assert gone == [], "keep these, or raise the version and migrate: see docs/state.md"


def remove_input(bench):
    """So that rows can come only from what is staged."""
    for file in (bench.folder / "input").iterdir():
        file.unlink()


class ReleasedCommits:
    """For a sink that stages."""

    @pytest.mark.parametrize("point", ["after:prepare", "after:decide", "before:complete"])
    def test_a_release_is_killed_in_its_second_load(self, subject, bench, release, point):
        """These leave staging that is undecided, a pending commit, and the marker of one that is published."""
        job = bench.writing(subject.sink(NUMBERED))
        bench.add_numbered(range(50))
        release.run_job(job)
        bench.add_numbered(range(50, 100))
        release.kill_job(job, point)
        if point != "after:prepare":
            remove_input(bench)
        bench.add_numbered(range(100, 150))
        run_job(job)
        assert sorted(subject.ids()) == list(range(150))

    def test_a_releases_pending_first_load_and_its_fields(self, subject, bench, release):
        self.check_first_load(subject, bench, release, subject.sink(NUMBERED))

    def check_first_load(self, subject, bench, release, sink):
        """Today's code first decides the same commit and drops it, so that the two can be compared."""
        bench.add_numbered(range(50))
        bench.kill(job := bench.writing(sink), "after:decide")
        today = stored_fields(job, "decision")
        assert bench.command("state", "recover", "--abandon", "-c", job).returncode == 0
        shutil.rmtree(bench.folder / ".seatunnel")

        release.kill_job(job, "after:decide")
        assert_no_field_is_gone(stored_fields(job, "decision"), today)
        remove_input(bench)
        run_job(job)
        assert sorted(subject.ids()) == list(range(50))


class ReleasedOverwrites(ReleasedCommits):
    """For a sink that can also replace what is there."""

    def test_a_releases_pending_overwrite_and_its_fields(self, subject, bench, release):
        bench.add_numbered(range(900, 910))
        run_job(bench.writing(subject.sink(NUMBERED), **{"job.name": "earlier"}))
        remove_input(bench)
        self.check_first_load(
            subject, bench, release, subject.sink(NUMBERED) | {"data_save_mode": "DROP_DATA"}
        )


class ReleasedPositions:
    """For a source."""

    def test_a_stream_goes_on_from_a_releases_position(self, subject, bench, release):
        for start in range(0, 100, 20):
            bench.add_numbered(range(start, start + 20))
        run_job(bench.writing(subject.sink(NUMBERED)))
        if (source := subject.stream(NUMBERED)) is None:
            self.check_a_read_that_ends(subject, bench, release)
            return

        while not bench.output_ids():  # in the middle of the rows
            release.kill_job(bench.reading(source, **STREAM, **SLOWLY), "after:complete")
        bench.stream_until(bench.reading(source, **STREAM), 100)
        assert bench.output_ids() == list(range(100))

    def test_a_stream_goes_on_from_where_a_release_caught_up(self, subject, bench, release):
        if (source := subject.stream(NUMBERED)) is None:
            pytest.skip("the source keeps no position")
        bench.add_numbered(range(20))
        run_job(writing := bench.writing(subject.sink(NUMBERED)))
        reading = bench.reading(source, **STREAM)
        while len(bench.output_ids()) < 20:
            release.kill_job(reading, "after:complete")
        bench.add_numbered(range(20, 40))
        run_job(writing)
        bench.stream_until(reading, 40)
        assert bench.output_ids() == list(range(40))

    def check_a_read_that_ends(self, subject, bench, release):
        """In a stream, a source with no position of its own still remembers that it has been read."""
        release.run_job(reading := bench.reading(subject.source(NUMBERED), **STREAM))
        run_job(reading)
        assert bench.output_ids() == list(range(100))
