"""What a job needs to run inside a Dagster op: the run's identity, its log and its kind of failure."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.runtime.lease import RunIdentity
from seatunnel_core.runtime.work import log


def run_identity(instance: dg.DagsterInstance, run: dg.DagsterRun) -> RunIdentity:
    def has_ended(run_id: str) -> bool:
        other = instance.get_run_by_id(run_id)
        return other is not None and other.is_finished

    # Re-executing a run that succeeded asks for a new load, so the chain stops there.
    failed, ancestor = set(), run
    while ancestor.parent_run_id and (parent := instance.get_run_by_id(ancestor.parent_run_id)):
        if parent.is_success:
            break
        failed.add(parent.run_id)
        ancestor = parent
    return RunIdentity(run.run_id, f"Dagster run {run.run_id}", frozenset(failed), has_ended)


class _RunLogHandler(logging.Handler):
    def __init__(self, run_log: logging.Logger) -> None:
        super().__init__()
        self._run_log = run_log

    def emit(self, record: logging.LogRecord) -> None:
        self._run_log.log(record.levelno, record.getMessage())


@contextmanager
def reporting_to(run_log: logging.Logger) -> Iterator[None]:
    """Send the job's messages to the run's log as they come, and end a failure with its one message."""
    handler, level = _RunLogHandler(run_log), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    except SeaTunnelError as error:
        # Dagster would store the cause too, and a driver's own message may hold a secret.
        raise dg.Failure(str(error)) from None
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
