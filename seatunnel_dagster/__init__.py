"""SeaTunnel job files as Dagster assets, checks, jobs, schedules and sensors."""

from seatunnel_dagster.assets.gc_pause import collection_paused

# Every process of a run imports this, and each full collection on the way would search all of Dagster.
with collection_paused():
    from seatunnel_dagster.component import SeaTunnelJobComponent
    from seatunnel_dagster.dbt import link_dbt
    from seatunnel_dagster.decorator import seatunnel_assets, seatunnel_op
    from seatunnel_dagster.definitions import build_definitions
    from seatunnel_dagster.resource import SeaTunnelResource
    from seatunnel_dagster.sensors.health import health_sensor
    from seatunnel_dagster.translator import SeaTunnelDataset, SeaTunnelTranslator

__all__ = [
    "SeaTunnelDataset",
    "SeaTunnelJobComponent",
    "SeaTunnelResource",
    "SeaTunnelTranslator",
    "build_definitions",
    "health_sensor",
    "link_dbt",
    "seatunnel_assets",
    "seatunnel_op",
]
