"""Seconds from a file's arrival to its commit, from the command and under the Dagster daemon."""

import random
import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.support.measure import SEATUNNEL, Verdict
from benchmarks.support.streams import pass_through, running, write_job

INTERVAL = 2
SETTINGS = Path(__file__).parents[1] / "seatunnel_core/cli/project/.dagster/dagster.yaml.template"
DEFINITIONS = "from seatunnel_dagster import build_definitions\ndefs = build_definitions({!r})\n"


def median_latency(name: str, folder: Path, cycle: float) -> float:
    pass_through(folder, 0)  # this one also waits for the start-up
    samples = []
    for number in range(1, 16):
        time.sleep(random.Random(number).uniform(0, cycle))
        samples.append(pass_through(folder, number))
    print(
        f"  {name}: median {statistics.median(samples):.1f} s, from {min(samples):.1f} to {max(samples):.1f}"
    )
    return statistics.median(samples)


def run(folder: Path) -> Iterator[Verdict]:
    job = write_job(folder / "command", f"checkpoint.interval = {INTERVAL * 1000}")
    with running([SEATUNNEL, "run", "-c", job]):
        seconds = median_latency(f"the command, every {INTERVAL} s", job.parent, INTERVAL)
    yield Verdict("median seconds to commit, from the command", seconds, INTERVAL + 1)

    job = write_job(folder / "dagster", "dagster.min_interval_seconds = 0")
    shutil.copy(SETTINGS, folder / "dagster.yaml")
    (folder / "definitions.py").write_text(DEFINITIONS.format(str(job)))
    daemon = [Path(SEATUNNEL).with_name("dagster-daemon"), "run", "-f", folder / "definitions.py"]
    with running(daemon, DAGSTER_HOME=str(folder)):
        seconds = median_latency("Dagster", job.parent, 5)
    yield Verdict("median seconds to commit, under Dagster", seconds, 10)
