"""What more cores could give each path: its CPU time, and the share of that which cannot be spread."""

import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.contenders import ours
from benchmarks.support.ground import Ground, Servers
from benchmarks.support.measure import SEATUNNEL, FailedError, Verdict
from benchmarks.support.routes import ROUTES, Route

CORES = 16
FEW, MANY = 200_000, 1_200_000
"""Every figure is the difference between these two sizes, which leaves start-up out."""
_SAMPLES_A_SECOND = 200
_HEADER = """\
| Path | CPU seconds a million rows | Holding the GIL | Coordinator's | Ceiling on threads | In processes |
|---|--:|--:|--:|--:|--:|"""


@dataclass(frozen=True)
class Spent:
    """CPU seconds of one job."""

    total: float
    holding_gil: float
    in_coordinator: float


def run(folder: Path) -> Iterator[Verdict]:
    print(_HEADER)
    with Servers() as servers:
        grounds = [Ground(folder, servers, rows) for rows in (FEW, MANY)]
        for route in ROUTES.values():
            few, many = (_spend(route, ground) for ground in grounds)
            seconds = many.total - few.total
            gil = _share(many.holding_gil - few.holding_gil, seconds)
            serial = _share(many.in_coordinator - few.in_coordinator, seconds)
            threads, processes = _ceiling(gil), _ceiling(serial)
            for_a_million = seconds * 10**6 / (route.moved(MANY) - route.moved(FEW))
            cells = f"{for_a_million:.2f} | {gil:.0%} | {serial:.0%} | {threads:.1f} | {processes:.1f}"
            print(f"| {route.title} | {cells} |", flush=True)
            best = max(threads, processes)
            yield Verdict(f"{route.title}, ceiling on {CORES} cores over one", best, 10, at_least=True)


def _share(part: float, whole: float) -> float:
    return min(1, max(0, part / whole))


def _ceiling(serial_share: float) -> float:
    """Amdahl's law."""
    return 1 / (serial_share + (1 - serial_share) / CORES)


def _spend(route: Route, ground: Ground) -> Spent:
    stacks = ground.work / "stacks.txt"
    sample = f"record --gil --nonblocking --format raw --rate {_SAMPLES_A_SECOND} --output".split()
    spy = [Path(sys.executable).with_name("py-spy"), *sample, stacks, "--"]
    _run(route, ground, "parallelism = 1", spy)
    samples = sum(int(line.rpartition(" ")[2]) for line in stacks.read_text().splitlines())
    coordinator, workers = _run(route, ground, "engine = processes, parallelism = 2", [])
    return Spent(coordinator + workers, samples / _SAMPLES_A_SECOND, coordinator)


def _run(route: Route, ground: Ground, env: str, wrapper: list[object]) -> tuple[float, float]:
    """The CPU seconds of the first process, and those of its children."""
    ground.reset(route)
    (job := ground.work / "job.conf").write_text(ours.job(route, ground, env))
    command = [*map(str, wrapper), SEATUNNEL, "run", "-c", str(job)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # its times stay until it is reaped
        times = psutil.Process(process.pid).cpu_times()
    if fault := ground.fault(route):
        raise FailedError(f"{route.title}: {fault}")
    return times.user + times.system, times.children_user + times.children_system
