"""Times whole processes, in turn, and judges ratios from the same run."""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

SEATUNNEL = str(Path(sys.executable).with_name("seatunnel"))


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    server_cpu_seconds: float = 0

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


class FailedError(Exception):
    """A command failed or took too long."""


# A child's peak memory starts at its parent's size, so a small process starts it.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status != 0)
"""


def measure(
    command: Sequence[object],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float | None = None,
) -> Usage:
    """The CPU time is that of the process and its children, and the peak that of the largest of them."""
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _LAUNCHER, *map(str, command)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=output,
            env={**os.environ, **(env or {})},
            cwd=cwd,
            process_group=0,
        ) as process,
    ):
        try:
            figures = process.communicate(timeout=timeout)[0]
        except subprocess.TimeoutExpired:
            raise FailedError(f"did not finish in {timeout:.0f} s") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            output.seek(0)
            raise FailedError(f"failed\n{output.read()[-4000:].decode(errors='replace')}")
    seconds, cpu_seconds, peak = map(float, figures.split())
    return Usage(seconds, cpu_seconds, peak / (1 << (20 if sys.platform == "darwin" else 10)))


def typical(runs: Sequence[Usage]) -> Usage:
    """Median times, and the highest peak."""
    return Usage(
        statistics.median(run.seconds for run in runs),
        statistics.median(run.cpu_seconds for run in runs),
        max(run.peak_mb for run in runs),
        statistics.median(run.server_cpu_seconds for run in runs),
    )


def compare(contenders: Mapping[str, Callable[[], Usage]], rounds: int) -> dict[str, Usage]:
    """They take turns, so that drift falls on all alike."""
    runs = [{name: run() for name, run in contenders.items()} for _ in range(rounds)]
    results = {name: typical([run[name] for run in runs]) for name in contenders}
    for name, usage in results.items():
        print(f"  {name}: {usage}")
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
