"""Whether a run may go on from the savepoint that an earlier one has left. See docs/resuming.md."""

from __future__ import annotations

import time

from seatunnel_core.api import SeaTunnelError, TransientError
from seatunnel_core.kit.staging import CannotResumeError
from seatunnel_core.plan.plan import dataset_names, datasets_of
from seatunnel_core.plan.rules.resuming import keeps_savepoints
from seatunnel_core.runtime.coordinator.run import Run
from seatunnel_core.runtime.distributed.worker_spec import release
from seatunnel_core.runtime.log import log
from seatunnel_core.state.records import Savepoint

_MOST_HOURS = 24
_CHANGES = {
    "job": "the job has changed",
    "request": "this run is for other tables, or only one of the two is a full refresh",
    "release": "another release has made it",
    "tables": "the tables or their columns have changed",
    "targets": "the targets have changed",
}


def terms_of(run: Run) -> dict[str, str]:
    """Digests of all that must stay as it is for staged rows to be of use, under the keys of `_CHANGES`."""
    plan, scope = run.plan, run.plan.run
    steps = [*plan.active_steps, *plan.committing]
    blocks = [step.recipe for step in plan.steps]
    ends = [*plan.sources, *plan.committing]
    transactions = map(run.transaction, plan.committing)
    terms = {
        "release": [release(), *(step.plugin.state_version for step in steps)],
        # The rest of `env` only says how a job is run. Raising a timeout must not cost the load.
        "job": [blocks, plan.env.mode, plan.env.parallelism, plan.env.bad_rows and plan.env.bad_rows.path],
        "request": [
            [scope.full_refresh, scope.cursor, sorted(map(str, scope.refreshed or ()))],
            [[step.label, sorted(map(str, step.plugin.left_out))] for step in steps],
        ],
        "tables": [[table.id, table.columns, table.key()] for step in steps for table in step.output_tables],
        "targets": [
            dataset_names(dataset for step in ends for dataset in datasets_of(step)),
            [[t.epoch, t.first_load, sorted(t.starting), sorted(t.whole), t.baselines] for t in transactions],
        ],
    }
    return {name: plan.digest_of(value) for name, value in terms.items()}


def resume(run: Run, savepoint: Savepoint) -> bool:
    """Open the run's readers at the savepoint, or else discard it and its staging. Returns which it was."""
    session = run.session
    if obstacle := _find_obstacle(run, savepoint):
        log_new_start(f"{obstacle}.")
        session.drop_savepoint()
        session.discard_staged()
        return False
    run.resumed = savepoint.model_copy(update={"resumptions": savepoint.resumptions + 1})
    session.ledger.keep_savepoint(session.lease, run.resumed)
    try:
        run.readers.open(savepoint.sources, is_resumed=True)
        run.readers.discover()
    except TransientError:
        raise
    except SeaTunnelError as error:
        raise CannotResumeError(str(error)) from None
    log.info("resuming the load after %s rows", f"{savepoint.rows:,}")
    return True


def log_new_start(reason: str) -> None:
    """Say that a savepoint is given up, and why."""
    log.warning("the unfinished load is discarded, and starts again: %s", reason)


def describe_savepoint(savepoint: Savepoint) -> str:
    """A savepoint, in a line for people."""
    saved = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(savepoint.saved))
    outlook = "too old to go on from" if _is_stale(savepoint) else "which the next run can go on from"
    return f"{savepoint.rows:,} rows read and staged by {saved}, {outlook}"


def _is_stale(savepoint: Savepoint) -> bool:
    return time.time() - savepoint.saved > _MOST_HOURS * 3600


def _find_obstacle(run: Run, savepoint: Savepoint) -> str | None:
    if _is_stale(savepoint):
        return f"it is over {_MOST_HOURS} hours old"
    if not keeps_savepoints(run.plan):
        return "the job no longer resumes"
    now = terms_of(run)
    return next((words for name, words in _CHANGES.items() if savepoint.terms.get(name) != now[name]), None)
