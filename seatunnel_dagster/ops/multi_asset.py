"""A job's assets as one Dagster definition."""

from collections.abc import Callable, Sequence
from typing import Any

import dagster as dg

from seatunnel_core.service import Plan
from seatunnel_dagster.assets.checks import check_specs
from seatunnel_dagster.assets.job import LoadedJob
from seatunnel_dagster.assets.launchpad import config_schema
from seatunnel_dagster.assets.specs import IO_MANAGER, using_beta_features
from seatunnel_dagster.execution.io_manager import ARROW_LOADER


def assets_definition(
    job: LoadedJob,
    specs: Sequence[dg.AssetSpec],
    body: Callable[..., Any],
    name: str,
    **op_options: Any,
) -> dg.AssetsDefinition:
    """One definition of all a job's assets and checks, any subset of which `body` can load.

    `op_options` are arguments of `multi_asset`, in the place of those that the job file gives.
    """
    own: dict[str, Any] = {
        "config_schema": config_schema(job),
        "retry_policy": retry_policy(job.plan),
        "pool": job.plan.env.dagster.pool,
    }
    definition = dg.multi_asset(
        name=name,
        specs=specs,
        check_specs=[check for asset in job.assets for check in check_specs(asset)],
        can_subset=True,
        **(own | op_options),
    )(body)
    # Added afterwards: `multi_asset` takes no resources of its own if the body has some as parameters.
    attributes: dict[str, Any] = {
        **definition.get_attributes_dict(),
        "resource_defs": {IO_MANAGER: ARROW_LOADER},
    }
    with using_beta_features():
        return dg.AssetsDefinition(**attributes)


def retry_policy(plan: Plan) -> dg.RetryPolicy | None:
    """The policy that `env.dagster.retries` asks for, if it is set."""
    if (retries := plan.env.dagster.retries) is None:
        return None
    backoff = dg.Backoff[retries.backoff] if retries.backoff else None
    return dg.RetryPolicy(retries.max_retries, retries.delay or (1 if backoff else None), backoff)
