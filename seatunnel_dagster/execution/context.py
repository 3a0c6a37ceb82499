"""What a job needs to run inside a Dagster op: the run's identity, its log and its kind of failure."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.service import Plan, RunIdentity, log

_IN_CONTAINERS = re.compile("K8s|Docker|Ecs|Container|CloudRun|Serverless")
_MOST_WARNINGS = 20


def run_identity(instance: dg.DagsterInstance, run: dg.DagsterRun, step: str = "") -> RunIdentity:
    """Who a Dagster run is to the job's lease. Give the `step` where one run may use a job several times."""
    suffix = f"/{step}" if step else ""

    def has_ended(holder_id: str) -> bool:
        other = run_of(instance, holder_id)
        return other is not None and other.is_finished

    # Re-executing a run that succeeded asks for a new load, so the chain stops there.
    failed, ancestor = set(), run
    while ancestor.parent_run_id and (parent := instance.get_run_by_id(ancestor.parent_run_id)):
        if parent.is_success:
            break
        failed.add(parent.run_id + suffix)
        ancestor = parent
    return RunIdentity(run.run_id + suffix, f"Dagster run {run.run_id}", frozenset(failed), has_ended)


def run_of(instance: dg.DagsterInstance, holder_id: str) -> dg.DagsterRun | None:
    """The Dagster run that holds a lease under this id, if it is one."""
    return instance.get_run_by_id(holder_id.partition("/")[0])


def check_state_is_shared(instance: dg.DagsterInstance, plan: Plan) -> None:
    """Raise or warn if each run gets a container of its own, in which it would find no state."""
    launcher = "" if instance.is_ephemeral else _container_launcher(instance)
    is_chosen = plan.settings.store_url() or plan.settings.state_dir or os.environ.get("SEATUNNEL_STATE_DIR")
    if launcher and not is_chosen:
        message = (
            f"{launcher} starts each run in a container of its own, but the job's state is a "
            "local file, which is lost with it. Set SEATUNNEL_STATE_URL to a PostgreSQL database, or "
            "SEATUNNEL_STATE_DIR to a volume that all runs share."
        )
        if plan.position_datasets:
            raise SeaTunnelError(message)
        log.warning("%s Until then, a retry may repeat rows.", message)


def _container_launcher(instance: dg.DagsterInstance) -> str:
    """The name of what starts runs, if it starts them in containers."""
    ref = instance.get_ref()
    name = ref.run_launcher_data.class_name if ref.run_launcher_data else ""
    if (own := ref.custom_instance_class_data) and own.module_name.startswith("dagster_cloud"):
        # There `run_launcher` is left at its default, and the agent's launcher starts the runs.
        agent = (own.config_dict.get("user_code_launcher") or {}).get("class") or "Dagster+"
        return "" if agent.startswith("Process") else agent
    if _IN_CONTAINERS.search(name):
        return name
    return "Dagster+" if os.environ.get("DAGSTER_CLOUD_DEPLOYMENT_NAME") else ""


class _RunLogHandler(logging.Handler):
    """Passes the job's messages on to a Dagster run's log."""

    def __init__(self, run_log: logging.Logger) -> None:
        super().__init__()
        self._run_log = run_log

    def emit(self, record: logging.LogRecord) -> None:
        self._run_log.log(record.levelno, record.getMessage())


@contextmanager
def reporting_to(run_log: logging.Logger, *, allow_retries: bool = True) -> Iterator[None]:
    """Send the job's messages to the run's log as they come, and end a failure with its one message."""
    handler, level = _RunLogHandler(run_log), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with as_failure(allow_retries=allow_retries):
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


class _WarningKeeper(logging.Handler):
    """Adds each new warning to a list."""

    def __init__(self, warnings: list[str]) -> None:
        super().__init__(logging.WARNING)
        self._warnings = warnings

    def emit(self, record: logging.LogRecord) -> None:
        warning = record.getMessage()
        if len(self._warnings) < _MOST_WARNINGS and warning not in self._warnings:
            self._warnings.append(warning)


@contextmanager
def keeping_warnings(warnings: list[str]) -> Iterator[None]:
    """Add the first warnings that the job logs inside the block to a list."""
    keeper = _WarningKeeper(warnings)
    log.addHandler(keeper)
    try:
        yield
    finally:
        log.removeHandler(keeper)


@contextmanager
def as_failure(*, allow_retries: bool = True) -> Iterator[None]:
    """Turn our errors into Dagster's Failure, with the one message and no cause."""
    try:
        yield
    except SeaTunnelError as error:
        # Dagster would store the cause too, and a driver's own message may hold a secret.
        raise dg.Failure(str(error), allow_retries=allow_retries) from None
