"""How long the command takes when there is almost nothing to do."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.support.measure import SEATUNNEL, Verdict, compare, measure

SOURCE = "source { FakeSource { schema { fields { id = int, name = string } } } }\n"
JOBS = {
    "FakeSource -> Console": SOURCE + "sink { Console {} }",
    "FakeSource -> SQL -> Parquet": SOURCE
    + 'transform { Sql { query = "select id, upper(name) as name from t" } }\n'
    + "sink { LocalFile { path = out, file_format_type = parquet } }",
}


def run(folder: Path) -> Iterator[Verdict]:
    contenders = {}
    for number, (name, text) in enumerate(JOBS.items()):
        (job := folder / f"job{number}.conf").write_text(text)
        contenders[name] = partial(measure, [SEATUNNEL, "run", "-c", job])
    spread = folder / "spread.conf"
    spread.write_text("env { engine = processes, parallelism = 2 }\n" + JOBS["FakeSource -> SQL -> Parquet"])
    contenders["the same in two processes"] = partial(measure, [SEATUNNEL, "run", "-c", spread])
    *on_threads, in_processes = compare(contenders, rounds=7).values()
    for name, usage in zip(JOBS, on_threads, strict=True):
        yield Verdict(f"seconds for five rows, {name}", usage.seconds, 1)
    yield Verdict("seconds that processes add", in_processes.seconds - on_threads[-1].seconds, 1)
