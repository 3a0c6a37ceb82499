"""The one door to the core, for the command, Spark and Dagster. It is not public.

Those layers get from here all that they know of runs and state, and import-linter holds them to it.
So the modules behind it can change, and a new caller sees at once what there is to call.
"""

from typing import TYPE_CHECKING, Any

from seatunnel_core.api.errors import Location, Verdict
from seatunnel_core.api.window import WINDOW_VARIABLE
from seatunnel_core.api.words import readable
from seatunnel_core.config.job import is_job_file, read_job
from seatunnel_core.plan.building.planner import plan_described, plan_job
from seatunnel_core.plan.job import legal_name
from seatunnel_core.plan.lineage import column_origins, descendants, feeding_columns, origins, source_tables
from seatunnel_core.plan.plan import Plan, datasets_of, guarantee_of
from seatunnel_core.plan.rules.checks import overwrites
from seatunnel_core.plan.rules.engines import check_several_hosts, master_of
from seatunnel_core.plan.selection import StepTable, select
from seatunnel_core.plan.settings import FIRST_PARTITION, Settings
from seatunnel_core.plan.step import SinkStep, Step
from seatunnel_core.plan.tables import describe_columns
from seatunnel_core.runs.batch import raise_for_failed_tables, run_batch
from seatunnel_core.runs.bottleneck import (
    describe_bottleneck,
    describe_phases,
    seconds_by_phase,
    seconds_by_table,
)
from seatunnel_core.runs.direct_read import deal_splits, read_assignment, read_back, sample_rows
from seatunnel_core.runs.driver import EpochDriver, log_warnings
from seatunnel_core.runs.named_tables import narrow_to_tables, plan_with_listed_tables
from seatunnel_core.runs.receivers import receive, receivers_of
from seatunnel_core.runs.shared_epoch import commit_results, give_up, hand_over_epoch, run_subtask
from seatunnel_core.runs.state import current_lag, loaded_sinks, open_ledger, open_session, read_state
from seatunnel_core.runs.stream import stop_on_signals
from seatunnel_core.runs.whole_job import JobResult, run_job, run_to_end
from seatunnel_core.runtime.coordinator.lease import RunIdentity, describe_holder, is_live
from seatunnel_core.runtime.coordinator.positions import (
    check_positions,
    describe_lag,
    describe_positions,
    obstacle_to_rereading,
    select_positions,
)
from seatunnel_core.runtime.coordinator.savepoints import describe_savepoint
from seatunnel_core.runtime.distributed.worker_spec import run_assignment
from seatunnel_core.runtime.limits import dagster_bounds
from seatunnel_core.runtime.log import best_effort, log
from seatunnel_core.runtime.progress import Progress, log_progress
from seatunnel_core.state.ledger import JobState
from seatunnel_core.state.records import Checkpoint, Output, Report
from seatunnel_core.verify.outcome import Cause, Kind, Outcome

if TYPE_CHECKING:
    from seatunnel_core.verify.job import verify_job

__all__ = [  # noqa: RUF022, they are grouped by use
    # Planning a job
    "is_job_file",
    "read_job",
    "Location",
    "WINDOW_VARIABLE",
    "plan_described",
    "plan_job",
    "legal_name",
    "FIRST_PARTITION",
    "Settings",
    # Looking at a plan
    "Plan",
    "datasets_of",
    "guarantee_of",
    "SinkStep",
    "Step",
    "column_origins",
    "descendants",
    "feeding_columns",
    "origins",
    "source_tables",
    "describe_columns",
    "readable",
    "overwrites",
    "check_several_hosts",
    "master_of",
    "StepTable",
    "select",
    "narrow_to_tables",
    "plan_with_listed_tables",
    # Running it
    "JobResult",
    "run_job",
    "run_to_end",
    "raise_for_failed_tables",
    "run_batch",
    "EpochDriver",
    "log_warnings",
    "stop_on_signals",
    "receive",
    "receivers_of",
    "RunIdentity",
    "dagster_bounds",
    "Progress",
    "log_progress",
    "best_effort",
    "log",
    "describe_bottleneck",
    "describe_phases",
    "seconds_by_phase",
    "seconds_by_table",
    # Sharing an epoch between processes
    "commit_results",
    "give_up",
    "hand_over_epoch",
    "run_subtask",
    "run_assignment",
    # Its state
    "current_lag",
    "loaded_sinks",
    "open_ledger",
    "open_session",
    "read_state",
    "describe_holder",
    "is_live",
    "check_positions",
    "describe_lag",
    "describe_positions",
    "describe_savepoint",
    "obstacle_to_rereading",
    "select_positions",
    "JobState",
    "Checkpoint",
    "Output",
    "Report",
    "Verdict",
    # Reading outside a run
    "deal_splits",
    "read_assignment",
    "read_back",
    "sample_rows",
    # Verifying its targets
    "verify_job",
    "Cause",
    "Kind",
    "Outcome",
]

if not TYPE_CHECKING:  # or mypy would let any name be imported from here

    def __getattr__(name: str) -> Any:
        # Loaded on first use, so that a run does not wait for it.
        if name != "verify_job":
            raise AttributeError(name)
        from seatunnel_core.verify.job import verify_job

        return verify_job
