"""Runs subtasks on Spark or Flink, by way of the launcher."""

from __future__ import annotations

import json
import os
import queue
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.engines import worker
from seatunnel_core.engines.installation import launcher_python
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.rules.engines import engine_settings, master_of
from seatunnel_core.runtime.context import EpochContext
from seatunnel_core.runtime.distributed.worker_spec import assign, build_worker_spec, release
from seatunnel_core.runtime.log import log
from seatunnel_core.runtime.subtask.loop import Subtask
from seatunnel_core.runtime.threads import WATCH_INTERVAL

_SECONDS_TO_CANCEL = 30


class Cluster:
    """The engine for Spark or Flink. Its launcher, and so its JVM, lasts from one epoch to the next."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._name = f"{plan.engine.title()} at {master_of(plan) or 'this host'}"
        self._command = [launcher_python(plan.engine), "-P", str(Path(__file__).with_name("launcher.py"))]
        self._python = plan.env.worker_python or sys.executable
        self._setup = {"engine": plan.engine, "settings": engine_settings(plan), "python": self._python}
        self._launcher: subprocess.Popen[str] | None = None

    def __call__(self, subtasks: Sequence[Subtask], epoch: EpochContext, watch: Callable[[], None]) -> None:
        plan = subtasks[0].plan
        waiting = {subtask.number: subtask for subtask in subtasks}
        spec = build_worker_spec(plan, epoch)
        try:
            self._send([worker.pack(plan, spec, assignment) for assignment in assign(subtasks)])
            while "done" not in (message := self._receive(watch)):
                reply = message["reply"]
                # Every attempt that replies has staged all its rows, so the first one will do.
                if "result" not in reply or reply["result"]["subtask"] in waiting:
                    result = worker.unpack(self._of_a_fit_worker(reply))
                    waiting.pop(result.subtask).take_result(result)
                    epoch.results.append(result)
            if waiting:
                raise SeaTunnelError(f"{self._name} ended without running subtask {min(waiting)}.")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Cancel the cluster's job, if there is one, and end the launcher."""
        launcher, self._launcher = self._launcher, None
        if launcher and launcher.stdin:
            with suppress(BrokenPipeError):
                launcher.stdin.close()
            try:
                launcher.wait(_SECONDS_TO_CANCEL)
            except subprocess.TimeoutExpired:
                log.warning("%s did not confirm that its job has stopped. Look for it there", self._name)
                os.killpg(launcher.pid, signal.SIGKILL)
                launcher.wait()

    def _send(self, tasks: list[str]) -> None:
        lines: list[object] = [tasks]
        if self._launcher is None:
            log.info("starting %s", self._name)
            self._launcher = self._launch()
            lines = [self._setup, tasks]
        assert self._launcher.stdin
        with suppress(BrokenPipeError):  # its reader will tell
            print(*map(json.dumps, lines), sep="\n", file=self._launcher.stdin, flush=True)

    def _launch(self) -> subprocess.Popen[str]:
        def listen(output: IO[str], messages: queue.SimpleQueue[dict[str, Any]]) -> None:
            with output:
                for line in output:
                    messages.put(json.loads(line))
            messages.put({"error": "its launcher died"})

        # In a session of its own, so that Ctrl-C reaches the coordinator alone.
        launcher = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if os.environ.get("SEATUNNEL_DEBUG") else subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        )
        self._messages = queue.SimpleQueue[dict[str, Any]]()
        threading.Thread(target=listen, args=(launcher.stdout, self._messages), daemon=True).start()
        return launcher

    def _receive(self, watch: Callable[[], None]) -> dict[str, Any]:
        while True:
            watch()
            with suppress(queue.Empty):
                if "error" not in (message := self._messages.get(timeout=WATCH_INTERVAL)):
                    return message
                cause = self._plan.secrets.mask(message["error"]).rstrip(".")
                raise SeaTunnelError(f"{self._name} failed: {cause}. {self._advice(cause)}")

    def _advice(self, cause: str) -> str:
        if "Cannot run program" in cause:
            return self._how_to_install()
        if re.search("ConnectException|UnknownHost|has been shutdown|stopped SparkContext", cause):
            return "Check that the cluster is running at that address."
        return "Set SEATUNNEL_DEBUG=1 to see its log."

    def _of_a_fit_worker(self, reply: dict[str, Any]) -> dict[str, Any]:
        if "unfit" in reply:
            cause = self._plan.secrets.mask(reply["unfit"])
            raise SeaTunnelError(f"a worker cannot run a subtask ({cause}). {self._how_to_install()}")
        return reply

    def _how_to_install(self) -> str:
        advice = (
            f"Every worker needs seatunnel-dagster {release()} in {self._python}, or in env.worker.python"
        )
        flink = f", and PyFlink in {self._command[0]}, or in env.flink.python.executable"
        return f"{advice}{flink if self._plan.engine == 'flink' else ''}."
