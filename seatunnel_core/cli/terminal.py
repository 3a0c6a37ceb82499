"""Prints the command's messages and errors on standard error."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer


class _StderrHandler(logging.Handler):
    """Prints log records. It looks stderr up each time, since a live progress display replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        say(prefix + record.getMessage())


def say(message: str) -> None:
    """Print a line on standard error, at once."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def reporting() -> Iterator[None]:
    """Show the job's log, and end a failure with one message and exit code 1."""
    from seatunnel_core.api import SeaTunnelError

    log = logging.getLogger("seatunnel")
    handler = _StderrHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    except (SeaTunnelError, OSError, KeyboardInterrupt) as error:
        if os.environ.get("SEATUNNEL_DEBUG"):
            raise
        say(f"error: {'interrupted' if isinstance(error, KeyboardInterrupt) else error}")
        raise typer.Exit(1) from None
    finally:
        log.removeHandler(handler)
