"""Memory and state over 1,000 epochs of a stream whose files are cleared away once read."""

from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.support.measure import SEATUNNEL, Verdict
from benchmarks.support.streams import pass_through, running, write_job


def run(folder: Path) -> Iterator[Verdict]:
    job = write_job(folder, "checkpoint.interval = 20", "settle_seconds = 0")
    memory, state = {}, {}
    with running([SEATUNNEL, "run", "-c", job]) as process:
        for epoch in range(1, 1001):
            pass_through(folder, epoch)
            if epoch in (100, 1000):
                memory[epoch] = psutil.Process(process.pid).memory_info().rss
                state[epoch] = (folder / ".seatunnel/state.db").stat().st_size
                print(
                    f"  epoch {epoch}: {memory[epoch] >> 20} MB of memory, {state[epoch] >> 10} KB of state"
                )
    yield Verdict("memory after 1,000 epochs over that after 100", memory[1000] / memory[100], 1.1)
    yield Verdict("state after 1,000 epochs over that after 100", state[1000] / state[100], 1)
