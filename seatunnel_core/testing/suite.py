"""The tests that every connector must pass."""

from __future__ import annotations

from pathlib import Path

import pyarrow as pa
import pytest

from seatunnel_core import SeaTunnelError, run_job
from seatunnel_core.api import Column, Guarantee, Table, convert, parse_type
from seatunnel_core.testing.bench import NUMBERED, REFUSING, Bench
from seatunnel_core.testing.capabilities import CapabilityTests
from seatunnel_core.testing.commits import CommitTests, check_guarantee
from seatunnel_core.testing.subject import SAMPLES, Subject
from seatunnel_core.testing.table_sinks import TableSinkTests

_STREAM = {"job.mode": "STREAMING", "checkpoint.interval": 100}


class ConformanceSuite(CapabilityTests, CommitTests, TableSinkTests):
    """A connector's tests. Subclass it as `TestSomething`, with a fixture `subject`: a new Subject."""

    @pytest.fixture
    def bench(self, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Bench:
        """The folder in which a test runs its jobs."""
        for name in ("SEATUNNEL_STATE_DIR", "SEATUNNEL_STATE_URL"):  # each test has a state of its own
            monkeypatch.delenv(name, raising=False)
        return Bench(tmp_path)

    def test_every_type_is_written_and_read_back(self, subject: Subject, bench: Bench) -> None:
        samples = {kind: values for kind, values in SAMPLES.items() if kind not in subject.lacks}
        count = max(map(len, samples.values())) + 1  # the last row is all NULL
        columns = {"id": pa.array(range(count), pa.int64())}
        for number, (kind, values) in enumerate(samples.items()):
            columns[f"c{number}"] = pa.array([*values, *[None] * (count - len(values))], parse_type(kind))
        data = pa.table(columns)
        table = Table(NUMBERED.id, tuple(Column(field.name, field.type) for field in data.schema))
        bench.add(data)
        run_job(bench.writing(subject.sink(table)))
        run_job(bench.reading(subject.source(table)))
        # A value may come back in a wider type, or as its text, if nothing is lost on the way back.
        read = bench.output()
        columns = {c.name: convert(read[c.name].combine_chunks(), c) for c in table.columns}
        assert pa.table(columns).to_pylist() == data.to_pylist()

    def test_no_rows_are_no_error(self, subject: Subject, bench: Bench) -> None:
        bench.add_numbered([])
        run_job(bench.writing(subject.sink(NUMBERED)))
        assert list(subject.ids()) == []

    def test_parallel_subtasks_move_each_row_once(self, subject: Subject, bench: Bench) -> None:
        for start in range(0, 600, 100):
            bench.add_numbered(range(start, start + 100))
        run_job(bench.writing(subject.sink(NUMBERED), parallelism=3))
        assert sorted(subject.ids()) == list(range(600))
        run_job(bench.reading(subject.source(NUMBERED), parallelism=3))
        assert bench.output_ids() == list(range(600))

    def test_a_killed_stream_resumes_with_no_gap_and_no_repeat(self, subject: Subject, bench: Bench) -> None:
        for start in range(0, 200, 10):  # small batches, so that the kill comes after a position
            bench.add_numbered(range(start, start + 10))
        run_job(writing := bench.writing(subject.sink(NUMBERED)))
        if (source := subject.stream(NUMBERED)) is None:
            pytest.skip("the source keeps no position")
        bench.kill(bench.reading(source, **_STREAM, **{"read_limit.rows_per_second": 500}), "after:decide")
        # The second start is from the end of the data, where every source has a position.
        for start in (200, 300):
            bench.add_numbered(range(start, start + 100))
            run_job(writing)
            bench.stream_until(bench.reading(source, **_STREAM, parallelism=2), start + 100)
            assert bench.output_ids() == list(range(start + 100))

    def test_an_abort_publishes_no_more_than_the_guarantee_allows(
        self, subject: Subject, bench: Bench
    ) -> None:
        bench.add_numbered(range(50))
        with pytest.raises(SeaTunnelError, match="MAX_ROW"):
            run_job(bench.writing(subject.sink(NUMBERED), REFUSING))
        job = bench.writing(subject.sink(NUMBERED))
        if bench.guarantee(job) is Guarantee.EXACTLY_ONCE:
            assert list(subject.ids()) == []
        run_job(job)
        check_guarantee(subject, bench.guarantee(job), range(50))

    def test_a_repeated_commit_adds_nothing(self, subject: Subject, bench: Bench) -> None:
        bench.add_numbered(range(50))
        bench.kill(job := bench.writing(subject.sink(NUMBERED)), "before:complete")
        run_job(job)
        assert sorted(subject.ids()) == list(range(50))

    def test_the_guarantee_holds_under_kills(self, subject: Subject, bench: Bench) -> None:
        job = bench.writing(subject.sink(NUMBERED))
        points = ("after:write", "after:prepare", "after:gate", "after:decide")
        for number, point in enumerate(points):
            bench.add_numbered(range(number * 50, number * 50 + 50))
            bench.kill(job, point)
            if bench.guarantee(job) is Guarantee.EXACTLY_ONCE:
                assert list(subject.ids()) == [], f"rows show before their commit, after a kill {point}"
        run_job(job)
        check_guarantee(subject, bench.guarantee(job), range(len(points) * 50))

    def test_no_secret_is_shown_or_stored(self, subject: Subject, bench: Bench) -> None:
        if subject.secret is None:
            pytest.skip("it takes no credential")
        bench.add_numbered(range(5))
        writing = bench.writing(subject.sink(NUMBERED))
        assert subject.secret in writing.read_text(), "the sink's block does not hold the secret"
        bench.kill(writing, "after:decide")  # so that the commit info is in the state
        stored = bench.state()
        runs = [bench.command("run", "-c", writing)]
        runs.append(bench.command("check", "--connect", "-c", bench.reading(subject.source(NUMBERED))))
        assert [done.returncode for done in runs] == [0, 0], [done.stderr for done in runs]
        if (source := subject.stream(NUMBERED)) is not None:
            bench.stream_until(bench.reading(source, **_STREAM), 5)
            stored += bench.state()  # now with the source's position
        shown = [(done.stdout + done.stderr).encode() for done in runs]
        assert not [text for text in stored + shown if subject.secret.encode() in text]
