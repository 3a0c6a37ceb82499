"""A watched folder that is copied to another, for the benchmarks of streams."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


def write_job(folder: Path, env: str, options: str = "") -> Path:
    (folder / "in").mkdir(parents=True)
    (folder / "job.conf").write_text(f"""
        env {{ job.mode = STREAMING, {env} }}
        source {{
          LocalFile {{ path = in, file_format_type = json, schema {{ fields {{ n = int }} }}, {options} }}
        }}
        sink {{ LocalFile {{ path = out, file_format_type = json }} }}
    """)
    return folder / "job.conf"


def pass_through(folder: Path, number: int) -> float:
    """Drop a file, wait until its row is committed, and clear both away. Returns the seconds that it took."""
    row, dropped = f'{{"n":{number}}}\n', folder / "in" / f"{number}.json"
    (folder / "in/.arriving").write_text(row)
    (folder / "in/.arriving").rename(dropped)
    started = time.monotonic()
    while not (committed := list(folder.glob("out/*.json"))):
        if time.monotonic() - started > 120:
            sys.exit("the row was never committed")
        time.sleep(0.005)
    seconds = time.monotonic() - started
    if [file.read_text() for file in committed] != [row]:
        sys.exit("the output is not the row that was dropped")
    dropped.unlink()
    committed[0].unlink()
    return seconds


@contextmanager
def running(command: Sequence[object], **environment: str) -> Iterator[subprocess.Popen[bytes]]:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), env={**os.environ, **environment}, **quiet) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
