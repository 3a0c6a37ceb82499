"""From job files to Dagster definitions."""

from __future__ import annotations

import os
from pathlib import Path

import dagster as dg

from seatunnel_core.api import ConfigError, SeaTunnelError
from seatunnel_core.api.errors import Location
from seatunnel_core.config.job import is_job_file
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.planner import plan_job
from seatunnel_dagster.batch import batch_definitions
from seatunnel_dagster.catalog import Catalog, dagster_name
from seatunnel_dagster.specs import external_specs
from seatunnel_dagster.stream import stream_definitions


def build_definitions(path: str | os.PathLike[str]) -> dg.Definitions:
    """Definitions for a job file, or for every one at any depth in a folder.

    A job NAME gives an asset for each dataset that it writes, the job `NAME`, and either `NAME_schedule`
    or, for a stream, `NAME_sensor`.
    Files and folders whose names start with `_` or `.` are left out, so included fragments can live there.
    This opens no connection and touches no state.
    """
    try:
        return _build(Path(os.path.abspath(path)))
    except SeaTunnelError as error:
        raise error.with_traceback(None) from None  # the fault is in a job file, not in the frames below


def _build(path: Path) -> dg.Definitions:
    plans: dict[str, Plan] = {}
    for plan in map(plan_job, _job_files(path)):
        name = dagster_name(plan.name)
        if (other := plans.setdefault(name, plan)) is not plan:
            message = f"{other.path} is also named {plan.name}. Give one of them another env.job.name."
            raise ConfigError(message, location=plan.env_block.locate(["job.name"]))
    catalog = Catalog(list(plans.values()), root=path if path.is_dir() else path.parent)
    jobs = [
        (stream_definitions if plan.streaming else batch_definitions)(plan, name, catalog)
        for name, plan in plans.items()
    ]
    return dg.Definitions.merge(*jobs, dg.Definitions(assets=list(external_specs(catalog))))


def _job_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    visible = (
        file for file in path.rglob("*") if not any(p[0] in "._" for p in file.relative_to(path).parts)
    )
    found = list(filter(is_job_file, visible))
    if not found:
        raise ConfigError("this folder holds no job file. Add a .conf file.", location=Location(str(path)))
    return sorted(found)
