"""SeaTunnel job files as Dagster assets, jobs and schedules."""

from seatunnel_dagster.definitions import build_definitions

__all__ = ["build_definitions"]
