"""The warm process of `forks.py`. For each request on stdin it forks, and prints the fork's exit code."""

import gc
import json
import os
import runpy
import signal
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from importlib.metadata import entry_points

import pydantic

# DuckDB is not among them: a fork would inherit its threads' locks without the threads.
MODULES = (
    "seatunnel_core.cli.app",
    "seatunnel_core.cli.run",
    "pyarrow.parquet",
    "pyhocon",
    "psycopg",
    "pymysql",
    "boto3",
)
SECONDS_FOR_A_FORK = 120


def warm_up():
    for name in (*MODULES, *sys.argv[1:]):
        with suppress(ImportError):
            import_module(name)
    for group in ("seatunnel.sources", "seatunnel.sinks"):
        for plugin in entry_points(group=group):
            with suppress(ImportError):
                plugin.load()
    build_models(pydantic.BaseModel)
    read_entry_points()
    gc.freeze()


def read_entry_points():
    """Planning any job reads every package's metadata, once. This works for an earlier release too."""
    import seatunnel_core

    with suppress(seatunnel_core.SeaTunnelError):
        seatunnel_core.run_job({"source": [{"plugin_name": "none"}], "sink": [{"plugin_name": "none"}]})


def build_models(base):
    """Options and records build their validators on first use."""
    for model in base.__subclasses__():
        if model.__module__.startswith("seatunnel_"):
            model.model_rebuild(raise_errors=False)
        build_models(model)


def serve():
    """Returns in each fork, with its request. The warm process exits when its input ends."""
    for line in sys.stdin:
        if (pid := os.fork()) == 0:
            return json.loads(line)
        _, status = os.waitpid(pid, 0)
        print(os.waitstatus_to_exitcode(status), flush=True)
    sys.exit()


def run(request):
    signal.alarm(SECONDS_FOR_A_FORK)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, path in enumerate(request["outputs"], 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.chdir(request["folder"])
    sys.path.insert(0, request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    time.tzset()
    sys.argv[1:] = map(str, request["arguments"])
    try:
        runpy.run_module(request["module"], run_name="__main__", alter_sys=True)
    except SystemExit as ending:
        if not isinstance(ending.code, int):
            raise
        leave(ending.code)


def leave(code):
    """Waits for the threads and exits, without the slow clean-up of an interpreter or its `atexit` calls."""
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            thread.join()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


if __name__ == "__main__":
    warm_up()
    run(serve())
