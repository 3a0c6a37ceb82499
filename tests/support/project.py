"""A folder with job files, and independent ways to read back what they wrote."""

import os
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import pytest

from seatunnel_core import SeaTunnelError, run_job
from seatunnel_core.plan.building.planner import plan_job
from tests.support.forks import run_module

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.processes = []

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def job(self, source, sink, transform="", env="", name="job"):
        """Writes a job file: env is on line 1, source on 2, transform on 3 and sink on 4."""
        text = f"env {{ {env} }}\nsource {{ {source} }}\ntransform {{ {transform} }}\nsink {{ {sink} }}\n"
        return self.write(f"{name}.conf", text)

    def run(self, *parts, variables=None, **named):
        return run_job(self.job(*parts, **named), variables)

    def plan(self, *parts, **named):
        return plan_job(self.job(*parts, **named))

    def error(self, *parts, **named):
        with pytest.raises(SeaTunnelError) as raised:
            self.run(*parts, **named)
        return str(raised.value)

    def start(self, *arguments, fault=(), **options):
        command = [sys.executable, "-m", "faults", *fault] if fault else [BIN / "seatunnel"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        self.processes.append(subprocess.Popen([*command, *arguments], cwd=self.folder, text=True, **pipes))
        return self.processes[-1]

    def cli(self, *arguments, fault=()):
        """Runs the command to its end, in a fork. `start` is for a new interpreter."""
        return run_module("faults" if fault else "seatunnel_core", [*fault, *arguments], self.folder)

    @contextmanager
    def streaming(self, source, sink, transform="", env="checkpoint.interval = 50"):
        """Runs a stream on a thread while the block does. Yields its future."""
        stop, job = threading.Event(), self.job(source, sink, transform, f"job.mode = STREAMING, {env}")
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(run_job, job, stop=stop)
            try:
                yield result
            finally:
                stop.set()

    def drop(self, name, numbers):
        """Puts a CSV file of numbers into the folder `in`, whole."""
        self.write("in/.arriving", "".join(f"{n}\n" for n in numbers)).rename(self.folder / "in" / name)

    def stop_processes(self):
        for process in self.processes:
            with process:
                process.kill()

    def parquet(self, folder="out", columns="*"):
        if not paths_under(self.folder / folder, "*.parquet"):
            return []
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            query = f"SELECT {columns} FROM read_parquet(?, hive_types_autocast = false) ORDER BY ALL"
            return connection.execute(query, [f"{self.folder / folder}/**/*.parquet"]).fetchall()

    def sql(self, script, database="shop.db"):
        """Runs statements, and returns the rows of the last."""
        with closing(sqlite3.connect(self.folder / database, timeout=30)) as connection, connection:
            *before, last = script.split(";")
            connection.executescript(";".join(before))
            return connection.execute(last).fetchall()

    def tree(self):
        """Every file with its bytes, and every folder, apart from job files and their state."""
        paths = [p for p in paths_under(self.folder) if ".seatunnel" not in p.parts and p.suffix != ".conf"]
        return {str(p.relative_to(self.folder)): p.read_bytes() if p.is_file() else None for p in paths}

    def staging(self):
        return paths_under(self.folder, ".seatunnel-*")


def paths_under(folder, pattern="*"):
    """As `rglob`, which raises if a running job removes a folder in the middle of the walk."""
    paths = (Path(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files)
    return [path for path in paths if path.match(pattern)]


def wait_until(condition, seconds=30):
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(pause)
        pause = min(0.3, pause * 1.3)  # looking often would take the core from what is awaited
    return result


def parquet_sink(path="out", options=""):
    return f'LocalFile {{ path = "{path}", file_format_type = parquet, {options} }}'


def sqlite_sink(options="table = t", database="shop.db"):
    return f'Jdbc {{ url = "jdbc:sqlite:{database}", {options} }}'


def fixed_rows(fields, *rows, options=""):
    """A FakeSource. A row is its values as HOCON, or a (kind, values) pair."""
    pairs = [row if isinstance(row, tuple) else ("INSERT", row) for row in rows]
    listed = ", ".join(f"{{ kind = {kind}, fields = [{values}] }}" for kind, values in pairs)
    return f"FakeSource {{ schema {{ fields {{ {fields} }} }}, rows = [{listed}], {options} }}"


FAILING_ASSERT = "Assert { rules { row_rules = [{ rule_type = MAX_ROW, rule_value = 0 }] } }"


def watched(options="settle_seconds = 0"):
    return (
        f"LocalFile {{ path = in, file_format_type = csv, schema {{ fields {{ n = bigint }} }}, {options} }}"
    )


def numbered(count):
    return [(n,) for n in range(count)]


def file_input(path):
    from seatunnel_connectors.formats.files.base import Input

    return Input(str(path), path.name, lambda: path.open("rb"))
