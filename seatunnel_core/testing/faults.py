"""Runs the real command with a fault at one step of the protocol.

    python -m seatunnel_core.testing.faults POINT ACTION run -c job.conf

POINT is `before:NAME` or `after:NAME`, with an optional `:N` for the Nth call. Or it is `line:N`, which is
just before the Nth line of the sinks' own code that their commit reaches. The fault leaves a file named
`fired` in the working folder, so that a test can prove that it happened.
"""

from __future__ import annotations

import itertools
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from types import FrameType
from typing import Any

STEPS = {
    "begin": "seatunnel_core.runtime.coordinator.start:begin",
    "write": "seatunnel_core.runtime.subtask.chain:Chain.push",
    "prepare": "seatunnel_core.runtime.subtask.chain:Chain.prepare",
    "savepoint": "seatunnel_core.state.ledger:Ledger.keep_savepoint",
    "gate": "seatunnel_core.runtime.coordinator.publish:combine",
    "decide": "seatunnel_core.state.ledger:Ledger.decide",
    "complete": "seatunnel_core.state.ledger:Ledger.complete",
}
ACTIONS: dict[str, Callable[[], object]] = {"kill": lambda: os.kill(os.getpid(), signal.SIGKILL)}


def inject(point: str, action: str, marker: Path = Path("fired")) -> None:
    """Make the action happen at that point of this process's run, and write the point to `marker` first."""

    def fire() -> None:
        marker.write_text(point)
        ACTIONS[action]()

    when, step, *nth = point.split(":")
    if when == "line":
        _inject_into_commit(int(step), fire, marker.with_name("lines"))
        return
    module, _, path = STEPS[step].partition(":")
    owners, _, name = path.rpartition(".")
    owner = resolve_name(f"{module}:{owners}")
    original = getattr(owner, name)
    calls = itertools.count(1)

    def faulty(*arguments: Any, **keywords: Any) -> Any:
        due = next(calls) == int(nth[0] if nth else 1)
        if due and when == "before":
            fire()
        result = original(*arguments, **keywords)
        if due and when == "after":
            fire()
        return result

    setattr(owner, name, faulty)


def _inject_into_commit(line: int, fire: Callable[[], None], count_file: Path) -> None:
    """Count the distinct lines that a commit runs in its sinks' packages. The total goes to `count_file`."""
    from seatunnel_core.runtime.coordinator import publish

    original = publish.publish
    packages: set[str] = set()
    reached: set[tuple[str, int]] = set()

    def trace(frame: FrameType, event: str, argument: object) -> Any:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in packages:
            return None
        location = (frame.f_code.co_filename, frame.f_lineno)
        if event == "line" and location not in reached:
            reached.add(location)
            if len(reached) == line:
                fire()
        return trace

    def traced(plan: Any, *arguments: Any) -> None:
        packages.update(type(sink.plugin).__module__.partition(".")[0] for sink in plan.sinks)
        sys.settrace(trace)
        try:
            original(plan, *arguments)
        finally:
            sys.settrace(None)
        count_file.write_text(str(len(reached)))

    publish.publish = traced  # type: ignore[assignment]


def main() -> None:
    """Inject the fault that the first two arguments name, and run the command with the rest."""
    from seatunnel_core import cli

    inject(sys.argv.pop(1), sys.argv.pop(1))
    cli.main()


if __name__ == "__main__":
    main()
