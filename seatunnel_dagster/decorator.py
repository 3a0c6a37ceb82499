"""One job inside the user's own Python: as assets with a body of theirs, or as an op."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import dagster as dg

from seatunnel_core.api import ConfigError
from seatunnel_core.service import legal_name
from seatunnel_dagster.assets.catalog import Catalog, dagster_name
from seatunnel_dagster.assets.job import JobSource, LoadedJob
from seatunnel_dagster.assets.launchpad import config_schema
from seatunnel_dagster.assets.specs import blaming_the_file, draft_specs, final_specs
from seatunnel_dagster.execution.context import reporting_to, run_identity
from seatunnel_dagster.execution.sync import Event, Sync
from seatunnel_dagster.ops.multi_asset import assets_definition, retry_policy
from seatunnel_dagster.resource import SeaTunnelResource, environment_of
from seatunnel_dagster.translator import SeaTunnelTranslator


def seatunnel_assets(
    job: JobSource,
    *,
    name: str | None = None,
    variables: Mapping[str, object] | None = None,
    translator: SeaTunnelTranslator | None = None,
    resource: SeaTunnelResource | None = None,
) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    """The assets of one job: a file, or a mapping shaped like one.

        @seatunnel_assets("jobs/orders.conf")
        def orders(context: dg.AssetExecutionContext, seatunnel: SeaTunnelResource):
            yield from seatunnel.run(context)

    `name` is the op's, and the job's, which its state goes by. A mapping that has none takes the function's.
    Give the `resource` here too if the asset keys depend on its variables, or a downstream asset that loads
    the data needs its secrets.
    """

    def decorate(body: Callable[..., Any]) -> dg.AssetsDefinition:
        loaded, specs = _load(job, name, body.__name__, variables, translator, resource)
        loaded.used_by = dagster_name(legal_name(name or body.__name__))
        options = {"config_schema": None} if "config" in inspect.signature(body).parameters else {}
        with blaming_the_file(loaded.plan):
            return assets_definition(loaded, specs, body, loaded.used_by, **options)

    return decorate


def seatunnel_op(
    job: JobSource,
    *,
    name: str | None = None,
    variables: Mapping[str, object] | None = None,
    translator: SeaTunnelTranslator | None = None,
    resource: SeaTunnelResource | None = None,
) -> dg.OpDefinition:
    """An op that runs a job, or one epoch of a stream, and reports its materializations.

    It starts after whatever is passed as `after`, and returns the rows written by asset key.
    """
    loaded, _ = _load(job, name, None, variables, translator, resource)

    def run(context: dg.OpExecutionContext) -> Iterator[Event | dg.Output[dict[str, int]]]:
        written = {}
        with reporting_to(context.log):
            sync = Sync(context, loaded.assets, loaded.environment)
            identity = run_identity(
                context.instance, context.run, step=context.get_step_execution_context().step.key
            )
            for result in sync.guarded(lambda: sync.run(sync.plan(context.op_config or {}), identity)):
                yield from sync.as_events([result])
                if isinstance(result, dg.MaterializeResult) and result.asset_key and result.metadata:
                    written[result.asset_key.to_user_string()] = int(str(result.metadata["rows_written"]))
        yield dg.Output(written)

    with blaming_the_file(loaded.plan):
        return dg.op(
            name=loaded.name,
            description=f"Runs the SeaTunnel job `{loaded.plan.name}`.",
            ins={"after": dg.In(dg.Nothing)},
            out=dg.Out(dict),
            config_schema=config_schema(loaded),
            retry_policy=retry_policy(loaded.plan),
            pool=loaded.plan.env.dagster.pool,
        )(run)


def _load(
    source: JobSource,
    name: str | None,
    fallback_name: str | None,
    variables: Mapping[str, object] | None,
    translator: SeaTunnelTranslator | None,
    resource: SeaTunnelResource | None,
) -> tuple[LoadedJob, list[dg.AssetSpec]]:
    load = partial(LoadedJob, source, partial(environment_of, resource), variables=variables)
    job = load(name=name)
    if isinstance(source, Mapping) and not (name or job.plan.env.name):
        if fallback_name is None:
            raise ConfigError("a job that is a mapping needs a name, which its state goes by. Pass name=...")
        job = load(name=fallback_name)
    if job.plan.fans_out:
        message = "a job that fans out is a graph of ops. Load it with build_definitions, or remove fan_out."
        raise ConfigError(message, location=job.plan.env_block.locate(["dagster.fan_out"]))
    catalog = Catalog(Path(os.path.abspath(job.plan.path)).parent, translator)
    catalog.claim(job.plan)
    with blaming_the_file(job.plan):
        return job, final_specs(job, draft_specs(job, catalog))
