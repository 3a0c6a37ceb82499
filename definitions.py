"""Dagster's entry point for the examples."""

from pathlib import Path

import dagster as dg

from seatunnel_dagster import build_definitions, health_sensor

folder = Path(__file__).parent / "examples" / "jobs"
defs = dg.Definitions.merge(build_definitions(folder), dg.Definitions(sensors=[health_sensor]))
