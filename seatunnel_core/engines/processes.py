"""Runs each subtask in a process of its own on this host, where it has a GIL to itself."""

from __future__ import annotations

import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from seatunnel_core.api import SeaTunnelError, TransientError
from seatunnel_core.engines import worker
from seatunnel_core.plan.plan import Plan
from seatunnel_core.runtime.context import EpochContext
from seatunnel_core.runtime.distributed.worker_spec import assign, build_worker_spec
from seatunnel_core.runtime.subtask.loop import Subtask
from seatunnel_core.runtime.threads import WATCH_INTERVAL

_SECONDS_TO_STOP = 15


class Processes:
    """The engine `processes`. Its first workers start at once, and load while the coordinator plans."""

    def __init__(self, plan: Plan) -> None:
        self._modules = sorted({type(step.plugin).__module__ for step in plan.steps})
        self._ended = queue.SimpleQueue[_Worker]()
        self._workers: list[_Worker] = []
        self._start(sum(source.plugin.job.parallelism for source in plan.sources))

    def __call__(self, subtasks: Sequence[Subtask], epoch: EpochContext, watch: Callable[[], None]) -> None:
        plan = subtasks[0].plan
        try:
            spec = build_worker_spec(plan, epoch)
            self._start(len(subtasks))
            running = dict(zip(self._workers, subtasks, strict=False))
            for one, assignment in zip(running, assign(subtasks), strict=True):
                one.send(worker.pack(plan, spec, assignment))
            while running:
                watch()
                with suppress(queue.Empty):
                    if (one := self._ended.get(timeout=WATCH_INTERVAL)) in running:
                        result = worker.unpack(one.reply())
                        running.pop(one).take_result(result)
                        epoch.results.append(result)
        except BaseException:
            self._stop()
            raise
        self.close()

    def close(self) -> None:
        """End the workers, none of which is at work."""
        workers, self._workers = self._workers, []
        for one in workers:
            one.kill()

    def _start(self, count: int) -> None:
        self._workers += (_Worker(self._modules, self._ended) for _ in range(count - len(self._workers)))

    def _stop(self) -> None:
        """Have the workers give up, and wait for that, so that none stages rows after the sweep."""
        for one in self._workers:
            one.hang_up()
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for one in self._workers:
            one.wait(deadline)
        self.close()


class _Worker:
    """A process for one subtask. It stops when its input ends, as when the coordinator dies."""

    def __init__(self, modules: Sequence[str], ended: queue.SimpleQueue[_Worker]) -> None:
        # In a session of its own, so that Ctrl-C reaches the coordinator alone.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", worker.__name__, *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={
                "OPENBLAS_NUM_THREADS": "1",
                **os.environ,
                "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            },
            start_new_session=True,
        )
        self._output = b""
        threading.Thread(target=self._listen, args=(ended,), daemon=True).start()

    def _listen(self, ended: queue.SimpleQueue[_Worker]) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            self._output = output.read()
        ended.put(self)

    def send(self, task: str) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `reply` will tell
            self._process.stdin.write(task.encode() + b"\n")
            self._process.stdin.flush()

    def reply(self) -> dict[str, object]:
        with suppress(ValueError):
            return dict(json.loads(self._output))
        if (status := self._process.wait()) < 0:
            raise TransientError(
                f"a subtask's process was killed by signal {-status}, as for want of memory."
            )
        raise SeaTunnelError("a subtask's process has failed. Its own error is above.")

    def hang_up(self) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()

    def wait(self, deadline: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0, deadline - time.monotonic()))

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self.hang_up()
