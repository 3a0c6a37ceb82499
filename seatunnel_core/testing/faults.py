"""Runs the real command with a fault at one step of the protocol.

    python -m seatunnel_core.testing.faults POINT ACTION run -c job.conf

POINT is `before:NAME` or `after:NAME`, with an optional `:N` for the Nth call. The fault leaves a file
named `fired` in the working folder, so that a test can prove that it happened.
"""

from __future__ import annotations

import itertools
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

STEPS = {
    "begin": "seatunnel_core.runtime.coordinator.start:begin",
    "write": "seatunnel_core.runtime.subtask.chain:Chain.push",
    "prepare": "seatunnel_core.runtime.subtask.chain:Chain.prepare",
    "gate": "seatunnel_core.runtime.coordinator.publish:combine",
    "decide": "seatunnel_core.state.ledger:Ledger.decide",
    "complete": "seatunnel_core.state.ledger:Ledger.complete",
}
ACTIONS: dict[str, Callable[[], object]] = {"kill": lambda: os.kill(os.getpid(), signal.SIGKILL)}


def inject(point: str, action: str, marker: Path = Path("fired")) -> None:
    when, step, *nth = point.split(":")
    module, _, path = STEPS[step].partition(":")
    owners, _, name = path.rpartition(".")
    owner = resolve_name(f"{module}:{owners}")
    original, calls = getattr(owner, name), itertools.count(1)

    def fire() -> None:
        marker.write_text(point)
        ACTIONS[action]()

    def faulty(*arguments: Any, **keywords: Any) -> Any:
        due = next(calls) == int(nth[0] if nth else 1)
        if due and when == "before":
            fire()
        result = original(*arguments, **keywords)
        if due and when == "after":
            fire()
        return result

    setattr(owner, name, faulty)


def main() -> None:
    from seatunnel_core import cli

    inject(sys.argv.pop(1), sys.argv.pop(1))
    cli.main()


if __name__ == "__main__":
    main()
