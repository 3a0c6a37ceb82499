"""Helpers for what a plugin tells a job's author: suggestions in errors, counts in words, and warnings.

A warning about the job file says that the job can run, but probably not as its author meant. With
`env.strict` it is an error. A warning about the data or a server is not one of these, and goes straight to
the log.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from seatunnel_core.api.errors import ConfigError, suggest
from seatunnel_core.api.words import counted, describe_progress, readable

__all__ = [
    "collect_warnings",
    "counted",
    "describe_progress",
    "first_few",
    "readable",
    "suggest",
    "warn_about_job",
]

_MOST_LISTED = 6

_collected: ContextVar[list[ConfigError] | None] = ContextVar("job_warnings", default=None)


def first_few(items: Sequence[str]) -> str:
    """As many of the items as read well in one line, and the number of the others."""
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(items[:_MOST_LISTED]) + more


def warn_about_job(fault: ConfigError) -> None:
    """Report a fault that need not stop the job.

    The planner collects those of `check_config`, `prepare` and the methods that work out tables.
    One that comes once rows are moving is only logged.
    """
    collected = _collected.get()
    if collected is None:
        logging.getLogger("seatunnel").warning("%s", fault)
    else:
        collected.append(fault)


@contextmanager
def collect_warnings() -> Iterator[list[ConfigError]]:
    """Gather what `warn_about_job` is given inside the block."""
    faults: list[ConfigError] = []
    token = _collected.set(faults)
    try:
        yield faults
    finally:
        _collected.reset(token)
