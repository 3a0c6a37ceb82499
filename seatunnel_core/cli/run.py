"""`seatunnel run`: progress while the job runs, and a summary when it has committed."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.cli.signals import exit_on_second_signal
from seatunnel_core.cli.terminal import say
from seatunnel_core.service import (
    Plan,
    Progress,
    describe_bottleneck,
    describe_phases,
    log_progress,
    narrow_to_tables,
    readable,
    receive,
    receivers_of,
    run_to_end,
    stop_on_signals,
)


def run_command(plan: Plan, tables: Sequence[str]) -> None:
    """Run the job to its end, and print what it has moved."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    exit_on_second_signal()
    narrow_to_tables(plan, tables)
    with _progress_display(plan) as on_progress:
        result = run_to_end(plan, on_progress, stop=None)
    if len(result.written) > 1:
        for table, rows in result.written.items():
            spent = f" ({describe_phases(result.times, [table])})" if result.times else ""
            say(readable(f"  {table}: {rows:,} rows written{spent}"))
    if result.times:
        say(f"  time: {describe_phases(result.times)}")
        say(f"  bottleneck: {describe_bottleneck(result.times)}")
    read, rejected = sum(result.read.values()), sum(result.rejected.values())
    counts = f"{read:,} rows read, {sum(result.written.values()):,} written"
    counts += f", {rejected:,} rejected" if rejected else ""
    if environment := plan.description.environment:
        say(f"  environment: {environment}")
    say(f"{plan.name} committed: {counts} in {result.seconds:.1f} s ({read / result.seconds:,.0f} rows/s)")


def receive_command(plan: Plan) -> None:
    """Run only the job's receivers, until a signal stops them."""
    if not receivers_of(plan):
        raise SeaTunnelError(f"{plan.name} has no source that needs a receiver. Use `seatunnel run`.")
    exit_on_second_signal()
    with stop_on_signals(threading.Event()) as stop:
        receive(plan, stop)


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
