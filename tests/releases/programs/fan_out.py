"""Runs job.conf through Dagster with the given run id, and is killed in its second subtask."""

import sys

from seatunnel_core.testing.faults import inject
from seatunnel_dagster import build_definitions

inject("after:prepare:2", "kill")
build_definitions("job.conf").resolve_job_def("job").execute_in_process(run_id=sys.argv[1])
