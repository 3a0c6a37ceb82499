"""SeaTunnel job files as Dagster assets, jobs, schedules and sensors."""

from seatunnel_dagster.definitions import build_definitions

__all__ = ["build_definitions"]
