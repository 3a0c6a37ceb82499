"""Dagster's entry point for the examples."""

from pathlib import Path

from seatunnel_dagster import build_definitions

defs = build_definitions(Path(__file__).parent / "examples" / "jobs")
