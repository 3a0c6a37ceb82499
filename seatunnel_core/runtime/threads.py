"""Runs each subtask on a thread. Arrow, DuckDB and the drivers release the GIL while they work."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import Protocol

from seatunnel_core.runtime.context import EpochContext, SubtaskResult

WATCH_INTERVAL = 0.1
_GRACE_SECONDS = 10


class Runnable(Protocol):
    """A subtask, or the task of a blocking operator."""

    def run(self, epoch: EpochContext) -> SubtaskResult:
        """Do its part of the epoch."""


def run_on_threads(subtasks: Sequence[Runnable], epoch: EpochContext, watch: Callable[[], None]) -> None:
    """The local engine: run the subtasks side by side, and cancel all if one fails."""
    outcomes: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def run_one(subtask: Runnable) -> None:
        try:
            epoch.results.append(subtask.run(epoch))
            outcomes.put(None)
        except BaseException as error:
            outcomes.put(error)

    # Daemon threads, so that a driver stuck in a call cannot keep a cancelled run alive.
    threads = [threading.Thread(target=run_one, args=(subtask,), daemon=True) for subtask in subtasks]
    try:
        for thread in threads:
            thread.start()
        running = len(threads)
        watch()
        while running:
            try:
                if error := outcomes.get(timeout=WATCH_INTERVAL):
                    raise error
                running -= 1
            except queue.Empty:
                watch()
    except BaseException:
        epoch.cancelled.set()
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(0, deadline - time.monotonic()))
        raise
    # A thread frees its DuckDB cursors as it ends. If Python were exiting by then, the process would abort.
    for thread in threads:
        thread.join()
