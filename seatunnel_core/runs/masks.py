"""Keeps a Mask failing closed in a run of only some tables."""

from __future__ import annotations

import logging

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.plan.building.planner import plan_described
from seatunnel_core.plan.plan import Plan, sources_of
from seatunnel_core.plan.privacy import masks_among
from seatunnel_core.plan.tables import resolve


def check_masks_of_whole_job(plan: Plan) -> None:
    """Check each Mask against the tables that this run leaves out too. It connects to their sources.

    The run's own tables cannot tell a misspelled name from one that is for another table.
    """
    masks = masks_among(plan.active_steps)
    ids = {mask.id for mask in masks if any(source.plugin.left_out for source in sources_of(mask))}
    if not ids:
        return
    whole = plan_described(plan.description, plan.name, plan.settings)
    checked = [mask for mask in masks_among(whole.steps) if mask.id in ids]
    try:
        for step in dict.fromkeys(step for mask in checked for step in mask.upstream()):
            with whole.run.consulting(step):
                resolve(step, whole.settings, connect=True)
    except SeaTunnelError as error:
        if error.step in ids and error.table is None:
            raise
        # A broken table may be the very reason for leaving it out.
        logging.getLogger("seatunnel").warning(
            "the names in Mask cannot be checked against all the job's tables: %s", error
        )
