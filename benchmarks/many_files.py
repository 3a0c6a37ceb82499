"""An incremental load of a folder of 50,000 files that were all read, to which one is added."""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.support.measure import SEATUNNEL, Usage, Verdict, compare, duckdb, measure

FILES, ROUNDS = 50_000, 5
# The default wait for a new file to settle, of a second, is the user's choice and no cost of the folder.
JOB = """
source {
  LocalFile {
    path = in, file_format_type = csv, csv_use_header_line = true, incremental = true, settle_seconds = 0
  }
}
sink { LocalFile { path = out, file_format_type = parquet } }
"""


def run(folder: Path) -> Iterator[Verdict]:
    (folder / "in").mkdir()
    (job := folder / "job.conf").write_text(JOB)
    numbers = itertools.count()

    def load(count: int) -> Usage:
        for number in itertools.islice(numbers, count):
            (folder / "in" / f"orders-{number:06}.csv").write_text(f"id,name\n{number},a\n")
        return measure([SEATUNNEL, "run", "-c", job])

    print(f"the first load took {load(FILES).seconds:.1f} s")
    [usage] = compare({"one new file": lambda: load(1)}, ROUNDS).values()
    counts = duckdb(f"SELECT count(*), count(DISTINCT id) FROM '{folder}/out/*.parquet'")
    if counts != str([(FILES + ROUNDS, FILES + ROUNDS)]):
        sys.exit("a file was missed, or read twice")
    yield Verdict(f"seconds to take one new file among {FILES:,} that were read", usage.seconds, 1)
