"""`seatunnel run`: progress while the job runs, and a summary when it has committed."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from seatunnel_core.cli.terminal import say
from seatunnel_core.plan.plan import Plan
from seatunnel_core.runner import run_plan
from seatunnel_core.runtime.lease import RunIdentity
from seatunnel_core.runtime.progress import Progress, log_progress


def run_command(plan: Plan) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started = time.monotonic()
    with _progress_display(plan) as on_progress:
        report = run_plan(plan, RunIdentity(), on_progress)
    seconds = time.monotonic() - started
    read, written = sum(report.read.values()), sum(output.rows for output in report.outputs)
    for output in report.outputs:
        say(f"  {output.table} -> {output.sink}: {output.rows:,} rows")
    counts = f"{read:,} rows read, {written:,} written"
    say(f"{plan.name} committed: {counts} in {seconds:.1f} s ({read / seconds:,.0f} rows/s)")


@contextmanager
def _progress_display(plan: Plan) -> Iterator[Callable[[Progress], None]]:
    if not sys.stderr.isatty():
        yield log_progress()
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    spinner = Spinner("dots", f"{plan.name}: starting")
    # Rows bound for the same terminal have to pass through the display, or it would write over them.
    with Live(
        spinner,
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ):
        yield lambda progress: spinner.update(text=f"{plan.name}: {progress}")
