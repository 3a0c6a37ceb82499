"""The logger of a run, and the way to call a step whose failure is only worth a warning."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.api.words import readable

log = logging.getLogger("seatunnel")


def _reword(record: logging.LogRecord) -> bool:
    record.msg, record.args = readable(record.getMessage()), ()
    return True


log.addFilter(_reword)


@contextmanager
def best_effort(what: str) -> Iterator[None]:
    """Log a failure inside the block as "could not `what`", and go on.

    It is for a step that no promise rests on, whose failure must not hide the run's real outcome.
    """
    try:
        yield
    except SeaTunnelError as error:
        log.warning("could not %s: %s", what, error)
