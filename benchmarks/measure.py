"""Times whole processes, in turn, and judges ratios from the same run."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

SEATUNNEL = str(Path(sys.executable).with_name("seatunnel"))


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} s CPU, {self.peak_mb:.0f} MB"


@dataclass(frozen=True)
class Verdict:
    what: str
    value: float
    limit: float
    at_least: bool = False

    @property
    def met(self) -> bool:
        return self.value >= self.limit if self.at_least else self.value <= self.limit

    def __str__(self) -> str:
        target = f"{'at least' if self.at_least else 'at most'} {self.limit:g}"
        return f"{'ok    ' if self.met else 'MISSED'} {self.what}: {self.value:.2f} ({target})"


def measure(command: Sequence[object]) -> Usage:
    """A child's peak starts at its parent's size, so the benchmarks themselves import nothing heavy."""
    started = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(errors.decode())
    peak_mb = usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))
    return Usage(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak_mb)


def compare(contenders: Mapping[str, Callable[[], Usage]], rounds: int) -> dict[str, Usage]:
    """Median times and the highest peak of each. They take turns, so that drift falls on all alike."""
    runs = [{name: run() for name, run in contenders.items()} for _ in range(rounds)]
    results = {}
    for name in contenders:
        results[name] = Usage(
            statistics.median(run[name].seconds for run in runs),
            statistics.median(run[name].cpu_seconds for run in runs),
            max(run[name].peak_mb for run in runs),
        )
        print(f"  {name}: {results[name]}")
    return results


_DUCKDB = """
import duckdb, sys
connection = duckdb.connect(config={"autoinstall_known_extensions": False})
print(connection.execute("SET enable_progress_bar = false").execute(sys.argv[1]).fetchall())
"""


def duckdb_command(sql: str) -> list[str]:
    return [sys.executable, "-c", _DUCKDB, sql]


def duckdb(sql: str) -> str:
    return subprocess.run(duckdb_command(sql), check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
