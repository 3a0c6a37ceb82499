"""Gives a downstream asset what a sink has written, as a pyarrow Table."""

from contextlib import suppress
from dataclasses import replace

import dagster as dg
import pyarrow as pa

from seatunnel_core.api import Column, SeaTunnelError, parse_type
from seatunnel_core.service import read_back
from seatunnel_dagster.assets.columns import columns_in
from seatunnel_dagster.assets.job import JOB_METADATA, SeaTunnelAsset
from seatunnel_dagster.execution.context import reporting_to
from seatunnel_dagster.execution.history import latest_loads


class ArrowLoader(dg.IOManager):
    """The IO manager of a job's assets. It stores nothing, and loads by reading the sink's target."""

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        """Do nothing: the sink has written the data."""

    def load_input(self, context: dg.InputContext) -> pa.Table:
        assert context.upstream_output and context.upstream_output.definition_metadata
        asset: SeaTunnelAsset = context.upstream_output.definition_metadata[JOB_METADATA].asset
        is_sliced = context.has_asset_partitions and context.has_partition_key
        with reporting_to(context.log):
            if asset.is_pattern:
                raise SeaTunnelError(
                    f"{asset.key.to_user_string()} is several tables. Depend on it with `deps`."
                )
            keys = context.asset_partition_keys if is_sliced else [None]
            return pa.concat_tables([_load(context, asset, key) for key in keys], promote_options="default")


def _load(context: dg.InputContext, asset: SeaTunnelAsset, partition: str | None) -> pa.Table:
    plan = asset.job.plan_afresh(asset.job.environment(), partition=partition)
    described, table = asset.feeds[0]
    # The source is not asked: the last load's columns are those of the data.
    for load in latest_loads(context.instance, context.asset_key, 1):
        with suppress(ValueError):  # a type that job files cannot spell
            columns = tuple(Column(name, parse_type(kind)) for name, kind in columns_in(load.metadata))
            table = replace(table, columns=columns or table.columns)
    return read_back(plan, next(sink for sink in plan.sinks if sink.id == described.id), table)


ARROW_LOADER = dg.IOManagerDefinition.hardcoded_io_manager(
    ArrowLoader(), "Loads a SeaTunnel sink's data as Arrow."
)
