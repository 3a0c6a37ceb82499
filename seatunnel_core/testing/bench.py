"""A folder in which the suite runs jobs, with Parquet files on the other side of the connector."""

from __future__ import annotations

import itertools
import json
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from seatunnel_core import run_job
from seatunnel_core.api import Column, Guarantee, Table, TableId
from seatunnel_core.service import plan_job

NUMBERED = Table(TableId("conformance"), (Column("id", pa.int64()), Column("text", pa.string())))
_PATIENCE_SECONDS = 120


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._numbers = itertools.count()
        (folder / "input").mkdir()

    def add(self, data: pa.Table) -> None:
        """Rows for the next run of a `writing` job."""
        pq.write_table(data, self.folder / "input" / f"{next(self._numbers)}.parquet")

    def add_numbered(self, ids: Iterable[int]) -> None:
        self.add(pa.Table.from_pylist([{"id": n, "text": f"row {n}"} for n in ids], NUMBERED.arrow_schema))

    def writing(self, *sinks: Mapping[str, Any], **env: Any) -> Path:
        source = {"plugin_name": "LocalFile", "path": "input", "file_format_type": "parquet"}
        source |= {"incremental": "true", "settle_seconds": "0", "plugin_output": str(NUMBERED.id)}
        return self._job("writing", source, sinks, env)

    def reading(self, source: Mapping[str, Any], **env: Any) -> Path:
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
        return list(self.output()["id"].to_pylist())

    def state(self) -> list[bytes]:
        files = [file for file in (self.folder / ".seatunnel").rglob("*") if file.is_file()]
        assert files, "the jobs have left no state"
        return [file.read_bytes() for file in files]

    def guarantee(self, job: Path) -> Guarantee:
        return plan_job(job).sinks[0].plugin.get_capabilities().guarantee

    def command(self, *arguments: object, module: str = "seatunnel_core") -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", module, *map(str, arguments)]
        return subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, timeout=_PATIENCE_SECONDS
        )

    def kill(self, job: Path, point: str) -> None:
        """Run a job in a process of its own, which dies at that point."""
        (self.folder / "fired").unlink(missing_ok=True)
        done = self.command(point, "kill", "run", "-c", job, module="seatunnel_core.testing.faults")
        assert (self.folder / "fired").exists(), f"the job never came to {point}: {done.stderr}"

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
