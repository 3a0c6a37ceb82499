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

_SECONDS_FOR_DUPLICATES = 15


def run_task(python: str, task: str) -> str:
    """Run one task on a worker, in a new process of `python`, and return its reply as JSON.

    A fault of the job comes back as a reply, since the engine would only retry an exception. The reply is
    `unfit` if that process could not do its work at all. It raises only if the process is killed.
    """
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
        if process.returncode == 0:
            return reply
        errors.seek(0)
        last_line = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        return json.dumps({"unfit": f"{socket.gethostname()}: {last_line}"})


class Spark:
    """Runs tasks on Spark, through one SparkContext. `python` is the interpreter on the workers."""

    def __init__(self, settings: dict[str, str], python: str) -> None:
        from pyspark import SparkConf, SparkContext

        os.environ.setdefault("PYSPARK_PYTHON", settings.get("spark.pyspark.python", python))
        self._context: Any = SparkContext(conf=SparkConf().setAll(list(settings.items())))
        self._python = python

    def run(self, tasks: list[str], on_reply: Callable[[str], None]) -> None:
        """Run the tasks as one Spark job, and pass each reply to `on_reply`, perhaps more than once."""
        from pyspark import AccumulatorParam

        class Replies(AccumulatorParam):  # type: ignore[misc]
            """Gathers replies as tasks end. `collect` would hold back a failure until all have ended."""

            def zero(self, value: list[str]) -> list[str]:
                return []

            def addInPlace(self, earlier: list[str], new: list[str]) -> list[str]:
                return [*earlier, *new]

        early = self._context.accumulator([], Replies())
        python = self._python  # `run_one` is pickled, so it must not refer to `self`

        def run_one(task: str) -> str:
            reply = run_task(python, task)
            early.add([reply])
            return reply

        def pass_on() -> None:
            passed = 0
            while not ended.wait(0.1):
                for reply in early.value[passed:]:
                    on_reply(reply)
                    passed += 1

        ended = threading.Event()
        watcher = threading.Thread(target=pass_on, daemon=True)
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
        """Wait for the spare copies of tasks to end, which they must before their staging is cleared."""
        tracker = self._context._jsc.sc().statusTracker()
        deadline = time.monotonic() + _SECONDS_FOR_DUPLICATES
        while time.monotonic() < deadline:
            if not any(executor.numRunningTasks() for executor in tracker.getExecutorInfos()):
                return
            time.sleep(0.1)

    def close(self) -> None:
        """Stop the SparkContext, and with it any running job."""
        self._context.stop()


class Flink:
    """Runs tasks on Flink. `python` is the interpreter on the workers."""

    def __init__(self, settings: dict[str, str], python: str) -> None:
        import pyflink
        from pyflink.common import Configuration

        self._python = python
        self._results: Any = None
        self._submitting = threading.Lock()
        self._configuration = Configuration()
        jars = [jar.as_uri() for jar in Path(pyflink.__file__).parent.glob("opt/flink-python*.jar")]
        defaults = {
            "python.executable": sys.executable,
            "python.fn-execution.bundle.size": "1",
            "pipeline.jars": ";".join(jars),
            "rest.retry.max-attempts": "3",
        }
        for key, value in (defaults | settings).items():
            self._configuration.set_string(key, value)

    def run(self, tasks: list[str], on_reply: Callable[[str], None]) -> None:
        """Run the tasks as one Flink job, and pass each reply to `on_reply` as it comes."""
        from pyflink.common import Types
        from pyflink.datastream import StreamExecutionEnvironment
        from pyflink.java_gateway import get_gateway

        with self._submitting:
            # `get_execution_environment` would start a mini-cluster whatever the target.
            java = get_gateway().jvm.org.apache.flink.streaming.api.environment.StreamExecutionEnvironment
            environment = StreamExecutionEnvironment(java(self._configuration._j_configuration))
            spread = environment.from_collection(tasks, Types.STRING()).rebalance()
            replies = spread.map(partial(run_task, self._python), Types.STRING())
            self._results = replies.name("subtask").set_parallelism(len(tasks)).execute_and_collect()
        for reply in self._results:
            on_reply(reply)

    def close(self) -> None:
        """Cancel the running job, if there is one."""
        with self._submitting:
            if self._results:
                self._results.close()  # which cancels its job


def _cause(error: BaseException) -> str:
    """The line of a Java or Python stack trace that says what happened."""
    text = str(error)
    found = re.findall(r"Cannot run program .*", text) or re.findall(r"[\w.]*(?:Error|Exception): .*", text)
    line: str = found[-1] if found else text.partition("\n")[0]
    return line[:1000] or type(error).__name__


def main() -> None:
    """Run each job that comes on standard input, and close the engine when that input ends."""
    output = open(os.dup(1), "w")  # noqa: SIM115
    os.dup2(2, 1)  # what the JVM prints must not land among the JSON lines
    setup = json.loads(sys.stdin.readline())
    jobs = queue.SimpleQueue[list[str]]()
    started = queue.SimpleQueue[Spark | Flink | None]()

    def send(**message: object) -> None:
        with suppress(BrokenPipeError):
            print(json.dumps(message), file=output, flush=True)

    def serve() -> None:
        try:
            kind = Spark if setup["engine"] == "spark" else Flink
            engine = kind(setup["settings"], setup["python"])
            started.put(engine)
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
