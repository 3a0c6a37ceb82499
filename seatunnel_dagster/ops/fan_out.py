"""`dagster.fan_out`: a job's assets as a graph of a plan op, an op for each subtask, and a commit op."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.service import (
    Plan,
    check_several_hosts,
    dagster_bounds,
    give_up,
    hand_over_epoch,
    log,
    run_subtask,
)
from seatunnel_dagster.assets.job import LoadedJob, assets_in
from seatunnel_dagster.assets.launchpad import config_schema
from seatunnel_dagster.assets.specs import IO_MANAGER, using_beta_features
from seatunnel_dagster.execution.context import reporting_to, run_identity
from seatunnel_dagster.execution.materialize import selected_among
from seatunnel_dagster.execution.sync import Event, Sync
from seatunnel_dagster.ops.multi_asset import retry_policy

_ON_ONE_HOST = ("in_process", "multiprocess", "multi_or_in_process_executor", "execute_in_process_executor")
_SUBTASKS = "subtasks"


def fanned_out(job: LoadedJob, assets: dg.AssetsDefinition) -> dg.AssetsDefinition:
    """The assets as a graph whose last op is their own.

    What the ops tell each other is in the job's store.
    """
    whole = assets.op
    schema = config_schema(job)
    plan = _plan_op(job, whole)
    write = _write_op(job)
    commit = whole.with_replaced_properties(f"{job.name}__commit", ins={_SUBTASKS: dg.In(dg.Nothing)})
    nodes = {"plan": plan, "write": write, "commit": commit}
    graph = dg.GraphDefinition(
        whole.name,
        node_defs=list(nodes.values()),
        dependencies={
            dg.NodeInvocation(plan.name, "plan"): {},
            dg.NodeInvocation(write.name, "write"): {"after": dg.DependencyDefinition("plan")},
            dg.NodeInvocation(commit.name, "commit"): {_SUBTASKS: _after_every_write()},
        },
        input_mappings=[given.mapping_to("plan", given.name) for given in plan.input_defs],
        output_mappings=[made.mapping_from("commit", made.name) for made in commit.output_defs],
        config=dg.ConfigMapping(lambda config: {name: {"config": config} for name in nodes}, schema),
    )
    with using_beta_features():
        return dg.AssetsDefinition(**{**assets.get_attributes_dict(), "node_def": graph})


def _after_every_write() -> Any:
    """A dependency on all of a mapped op.

    Dagster has no public class for it, so a small graph supplies one.
    """

    @dg.op(out=dg.DynamicOut())
    def write() -> Iterator[dg.DynamicOutput[Any]]:
        yield from ()

    @dg.op
    def commit(writes: list[Any]) -> None: ...

    @dg.graph
    def model() -> None:
        commit(write().collect())

    [dependency] = [own["writes"] for own in model.dependencies.values() if own]
    return dependency


def _plan_op(job: LoadedJob, whole: dg.OpDefinition) -> dg.OpDefinition:
    @dg.op(
        name=f"{job.name}__plan",
        ins={name: dg.In(dg.Nothing) for name in whole.ins},
        out=dg.DynamicOut(dg.Nothing, io_manager_key=IO_MANAGER),
        config_schema=config_schema(job),
        retry_policy=retry_policy(job.plan),
    )
    def plan_op(context: dg.OpExecutionContext) -> Iterator[Event | dg.DynamicOutput[None]]:
        """Takes the lease, finishes any pending commit, and deals the splits out."""
        assets = assets_in(context.assets_def)
        if not (wanted := selected_among(assets, context)):
            return
        sync = Sync(context, assets, job.environment, wanted)
        splits: dict[int, int] = {}

        def deal() -> None:
            plan = sync.narrow(_planned(sync))
            identity = run_identity(context.instance, context.run)
            if handover := hand_over_epoch(plan, identity, dagster_bounds(plan.env)):
                splits.update({one.subtask: len(one.splits) for one in handover.assignments})

        with reporting_to(context.log):
            yield from sync.as_events(sync.guarded(deal))
        for subtask, count in splits.items():
            yield dg.DynamicOutput(None, str(subtask), metadata={"splits": count})

    return plan_op


def _write_op(job: LoadedJob) -> dg.OpDefinition:
    chosen = retry_policy(job.plan)
    policy = chosen or dg.RetryPolicy(job.plan.env.retry_times)

    @dg.op(
        name=f"{job.name}__write",
        ins={"after": dg.In(dg.Nothing)},
        out=dg.Out(dg.Nothing, io_manager_key=IO_MANAGER),
        config_schema=config_schema(job),
        retry_policy=policy,
        pool=job.plan.env.dagster.pool,
    )
    def write(context: dg.OpExecutionContext) -> Iterator[Event | dg.Output[None]]:
        """Reads one subtask's splits, and stages their rows."""
        # Unless the job asks for more, only a crash is tried again: a transient fault has been already.
        is_last_try = not chosen or context.retry_number >= policy.max_retries
        assets = assets_in(context.assets_def)
        sync = Sync(context, assets, job.environment, selected_among(assets, context))
        counts: dict[str, int] = {}

        def stage() -> None:
            plan = _planned(sync)
            identity = run_identity(context.instance, context.run)
            try:
                result = run_subtask(plan, identity.id, int(context.get_mapping_key() or 0))
            except BaseException as error:
                goes_on = plan.env.on_table_error == "continue" and getattr(error, "table", None)
                if is_last_try or goes_on:
                    give_up(plan, identity)
                if not goes_on:
                    raise
                log.warning("%s", error)
                result = None
            if result is None:
                log.info("this run's epoch is closed, so there is nothing to write here")
            else:
                counts.update(rows_read=result.read.total(), rows_written=result.written.total())

        with reporting_to(context.log, allow_retries=not is_last_try):
            yield from sync.as_events(sync.guarded(stage))
        yield dg.Output(None, metadata=counts)

    return write


def _planned(sync: Sync) -> Plan:
    plan = sync.plan(sync.context.op_config)
    executor = sync.context.job_def.executor_def.name
    if "dask" in executor:
        raise SeaTunnelError(
            "the Dask executor skips the ops that follow a fan-out, and reports success. "
            "Use the multiprocess or the Celery executor, or remove dagster.fan_out."
        )
    if executor not in _ON_ONE_HOST:
        check_several_hosts(plan, f"the {executor} executor")
        if not plan.settings.store_url():
            raise SeaTunnelError(
                f"the {executor} executor may run ops on several hosts, but the job's state is a local file. "
                "Set SEATUNNEL_STATE_URL to a PostgreSQL database, for every worker."
            )
    return plan
