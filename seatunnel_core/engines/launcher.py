"""Submits tasks to Spark or Flink: `python launcher.py`, with JSON lines on standard input and output.

It imports nothing of ours, and neither does the function that it ships: each task is a process of its own.
So PyFlink keeps its own environment, and a worker that lacks our package can say so.

The first line in holds the settings, and each further one a job's tasks. The lines out are each task's reply
and then `done`, or else an `error`. The end of the input, as when the coordinator dies, cancels the job.
"""

from __future__ import annotations

import json
import os
import queue
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

_PATIENCE = 15


def run_task(python: str, task: str) -> str:
    """On a worker. The job's own faults are replies: an exception would only be tried again."""
    with tempfile.TemporaryFile() as errors:
        try:
            command = [python, "-P", "-m", "seatunnel_core.engines.worker"]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)
        except OSError as error:
            return json.dumps({"unfit": f"{socket.gethostname()}: {error}"})
        assert process.stdin and process.stdout
        # Its input stays open, so that it stops, and clears its staging away, if this process is killed.
        with suppress(BrokenPipeError):
            process.stdin.write(task.encode() + b"\n")
            process.stdin.flush()
        reply = process.stdout.read().decode()
        process.communicate()
        if process.returncode < 0:
            raise RuntimeError(f"a subtask was killed by signal {-process.returncode}")
        errors.seek(0)
        last_words = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        return (
            reply
            if process.returncode == 0
            else json.dumps({"unfit": f"{socket.gethostname()}: {last_words}"})
        )


class Spark:
    def __init__(self, settings: dict[str, str], python: str) -> None:
        from pyspark import SparkConf, SparkContext

        os.environ.setdefault("PYSPARK_PYTHON", settings.get("spark.pyspark.python", python))
        self._context: Any = SparkContext(conf=SparkConf().setAll(list(settings.items())))
        self._python = python

    def run(self, tasks: list[str], on_reply: Callable[[str], None]) -> None:
        from pyspark import AccumulatorParam

        class Replies(AccumulatorParam):  # type: ignore[misc]
            """`collect` waits for every task, and a failed one should end the job at once."""

            def zero(self, value: list[str]) -> list[str]:
                return []

            def addInPlace(self, earlier: list[str], new: list[str]) -> list[str]:
                return [*earlier, *new]

        early, python = self._context.accumulator([], Replies()), self._python

        def run_one(task: str) -> str:
            early.add([reply := run_task(python, task)])
            return reply

        def pass_on() -> None:
            passed = 0
            while not ended.wait(0.1):
                for reply in early.value[passed:]:
                    on_reply(reply)
                    passed += 1

        ended, watcher = threading.Event(), threading.Thread(target=pass_on, daemon=True)
        watcher.start()
        try:
            replies = self._context.parallelize(tasks, len(tasks)).map(run_one).collect()
        finally:
            ended.set()
            watcher.join()
        for reply in replies:
            on_reply(reply)
        self._wait_for_duplicates()

    def _wait_for_duplicates(self) -> None:
        """One that lost must have ended before its staging is cleared away."""
        tracker, deadline = self._context._jsc.sc().statusTracker(), time.monotonic() + _PATIENCE
        while (
            any(one.numRunningTasks() for one in tracker.getExecutorInfos()) and time.monotonic() < deadline
        ):
            time.sleep(0.1)

    def close(self) -> None:
        self._context.stop()


class Flink:
    def __init__(self, settings: dict[str, str], python: str) -> None:
        import pyflink
        from pyflink.common import Configuration

        self._python = python
        self._results: Any = None
        self._submitting = threading.Lock()
        self._configuration = Configuration()
        jars = [jar.as_uri() for jar in Path(pyflink.__file__).parent.glob("opt/flink-python*.jar")]
        ours = {"python.executable": sys.executable, "python.fn-execution.bundle.size": "1"}
        ours |= {"pipeline.jars": ";".join(jars), "rest.retry.max-attempts": "3"}
        for key, value in (ours | settings).items():
            self._configuration.set_string(key, value)

    def run(self, tasks: list[str], on_reply: Callable[[str], None]) -> None:
        from pyflink.common import Types
        from pyflink.datastream import StreamExecutionEnvironment
        from pyflink.java_gateway import get_gateway

        with self._submitting:
            # `get_execution_environment` would start a mini-cluster whatever the target.
            java = get_gateway().jvm.org.apache.flink.streaming.api.environment.StreamExecutionEnvironment
            environment = StreamExecutionEnvironment(java(self._configuration._j_configuration))
            dealt = environment.from_collection(tasks, Types.STRING()).rebalance()
            replies = dealt.map(partial(run_task, self._python), Types.STRING())
            self._results = replies.name("subtask").set_parallelism(len(tasks)).execute_and_collect()
        for reply in self._results:
            on_reply(reply)

    def close(self) -> None:
        with self._submitting:
            if self._results:
                self._results.close()  # which cancels its job


def _cause(error: BaseException) -> str:
    """The line of a Java or Python stack trace that says what happened."""
    text = str(error)
    found = re.findall(r"Cannot run program .*", text) or re.findall(r"[\w.]*(?:Error|Exception): .*", text)
    return str(found[-1] if found else text.partition("\n")[0] or type(error).__name__)[:1000]


def main() -> None:
    output = open(os.dup(1), "w")  # noqa: SIM115
    os.dup2(2, 1)  # the JVM inherits this
    setup, jobs = json.loads(sys.stdin.readline()), queue.SimpleQueue[list[str]]()
    started = queue.SimpleQueue[Spark | Flink | None]()

    def send(**message: object) -> None:
        with suppress(BrokenPipeError):
            print(json.dumps(message), file=output, flush=True)

    def serve() -> None:
        try:
            kind = Spark if setup["engine"] == "spark" else Flink
            started.put(engine := kind(setup["settings"], setup["python"]))
            while True:
                engine.run(jobs.get(), lambda reply: send(reply=json.loads(reply)))
                send(done=True)
        except BaseException as error:
            started.put(None)
            send(error=_cause(error))

    threading.Thread(target=serve, daemon=True).start()
    for line in sys.stdin:
        jobs.put(json.loads(line))
    with suppress(queue.Empty):
        if engine := started.get_nowait():
            engine.close()


if __name__ == "__main__":
    main()
