"""A folder in which the suite runs jobs, with Parquet files on the other side of the connector."""

from __future__ import annotations

import itertools
import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from seatunnel_core import run_job
from seatunnel_core.api import Capabilities, Guarantee, Sink, Table
from seatunnel_core.runtime.coordinator.publish import publish
from seatunnel_core.service import RunIdentity, open_session, plan_job, read_state
from seatunnel_core.testing.script import table_with

NUMBERED = table_with("conformance", "text")
REFUSING = {"plugin_name": "Assert", "rules": {"row_rules": [{"rule_type": "MAX_ROW", "rule_value": 0}]}}
"""A sink that fails any job with rows, at the gate."""
_INPUT = {
    "plugin_name": "LocalFile",
    "path": "input",
    "file_format_type": "parquet",
    "plugin_output": str(NUMBERED.id),
}
_PATIENCE_SECONDS = 120
_SCRIPT_PLUGIN = "from seatunnel_core.testing import script\nclass Script(script.ScriptedSource): ...\n"


class Bench:
    """One test's folder: it holds the input, the job files, their state and the output."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._numbers = itertools.count()
        (folder / "input").mkdir()

    def add(self, data: pa.Table) -> None:
        """Add rows for the next run of a `writing` job."""
        pq.write_table(data, self.folder / "input" / f"{next(self._numbers)}.parquet")

    def add_numbered(self, ids: Iterable[int]) -> None:
        """Add a row of the table NUMBERED for each id."""
        self.add(pa.Table.from_pylist([{"id": n, "text": f"row {n}"} for n in ids], NUMBERED.arrow_schema))

    def replace_input(self, ids: Iterable[int]) -> None:
        """Make these the only rows for a `writing` job."""
        for file in (self.folder / "input").iterdir():
            file.unlink()
        self.add_numbered(ids)

    def writing(self, *sinks: Mapping[str, Any], incremental: bool = True, **env: Any) -> Path:
        """Write a job that loads the input into these sinks: by default, only what it has not yet loaded."""
        source = {**_INPUT, "incremental": incremental, "settle_seconds": 0}
        return self._job("writing", source, sinks, env)

    def playing(self, tables: Sequence[Table], steps: Sequence[Any], sink: Mapping[str, Any]) -> Path:
        """Write a job that plays these steps of a ScriptedSource into a sink."""
        (self.folder / "plugins").mkdir(exist_ok=True)
        (self.folder / "plugins" / "script.py").write_text(_SCRIPT_PLUGIN)
        columns = {table.id.name: table.names[1:] for table in tables}
        return self._job("playing", {"plugin_name": "Script", "tables": columns, "steps": steps}, [sink], {})

    def reading(self, source: Mapping[str, Any], **env: Any) -> Path:
        """Write a job that copies a source to the output."""
        sink = {"plugin_name": "LocalFile", "path": "output", "file_format_type": "parquet"}
        return self._job("reading", source, [sink], env)

    def _job(
        self, name: str, source: Mapping[str, Any], sinks: Iterable[Mapping[str, Any]], env: Any
    ) -> Path:
        path = self.folder / f"{name}.json"
        path.write_text(
            json.dumps({"env": {"job.retry.times": 0, **env}, "source": [source], "sink": [*sinks]})
        )
        return path

    def output(self) -> pa.Table:
        """What `reading` jobs have committed, by id."""
        tables = [pq.read_table(file) for file in self.folder.glob("output/*.parquet")]
        return pa.concat_tables(tables or [NUMBERED.arrow_schema.empty_table()]).sort_by("id")

    def output_ids(self) -> list[int]:
        """The ids in the output, in order."""
        return list(self.output()["id"].to_pylist())

    def state(self) -> list[bytes]:
        """The bytes of every file in the jobs' state."""
        files = [file for file in (self.folder / ".seatunnel").rglob("*") if file.is_file()]
        assert files, "the jobs have left no state"
        return [file.read_bytes() for file in files]

    def guarantee(self, job: Path) -> Guarantee:
        """The guarantee of a job's first sink."""
        return plan_job(job).sinks[0].plugin.get_capabilities().guarantee

    def capabilities(self, sink: Mapping[str, Any]) -> Capabilities:
        """What the sink of this block says that it can do."""
        return self.plugin(sink).get_capabilities()

    def plugin(self, sink: Mapping[str, Any]) -> Sink[Any]:
        """An instance of the sink of this block."""
        job = self._job("asking", _INPUT, [sink], {})
        return plan_job(job).sinks[0].plugin

    def recover(self, job: Path, *, abandon: bool = False) -> None:
        """Do as `seatunnel state recover`."""
        with open_session(plan_job(job), RunIdentity()) as session:
            if abandon:
                session.abandon()
            session.finish()
            session.discard_staged()

    def lose_staging(self, job: Path) -> None:
        """Have the sinks remove what they have staged, though a decided commit still needs it."""
        with open_session(plan_job(job), RunIdentity()) as session:
            session.discard_staged()

    def pending_commit(self, job: Path) -> Callable[[], None]:
        """A function that publishes the commit which is pending now, as a run would that was paused here."""
        state = read_state(plan_job(job))
        assert state.lease and state.decision, "the job has no pending commit"
        return partial(publish, plan_job(job), state.lease.state_id, state.decision, lambda: None)

    def command(self, *arguments: object, module: str = "seatunnel_core") -> subprocess.CompletedProcess[str]:
        """Run `seatunnel`, or another module, in a process of its own."""
        command = [sys.executable, "-m", module, *map(str, arguments)]
        return subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, timeout=_PATIENCE_SECONDS
        )

    def kill(self, job: Path, point: str) -> None:
        """Run a job in a process of its own, which dies at that point."""
        assert self.try_to_kill(job, point), f"the job never came to {point}"

    def try_to_kill(self, job: Path, point: str) -> bool:
        """Do as `kill`, but return False if the job succeeds without coming to that point."""
        (self.folder / "fired").unlink(missing_ok=True)
        done = self.command(point, "kill", "run", "-c", job, module="seatunnel_core.testing.faults")
        has_fired = (self.folder / "fired").exists()
        assert has_fired or done.returncode == 0, done.stderr
        return has_fired

    def count_commit_lines(self, job: Path) -> int:
        """Run a job, and count the lines of its sink's own code that its commit reaches."""
        self.try_to_kill(job, "line:0")
        return int((self.folder / "lines").read_text())

    def stream_until(self, job: Path, count: int) -> None:
        """Run a stream until it has committed that many distinct ids."""
        stop, deadline = threading.Event(), time.monotonic() + _PATIENCE_SECONDS
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(run_job, job, stop=stop)
            try:
                while len(set(self.output_ids())) < count and not running.done():
                    assert time.monotonic() < deadline, f"the stream never gave {count} ids"
                    time.sleep(0.05)
            finally:
                stop.set()
            running.result()
