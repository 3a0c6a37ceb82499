"""Writes the tables that job.conf has into the file `found`, as a refresh of Dagster's state does."""

from pathlib import Path

from seatunnel_dagster import SeaTunnelJobComponent

SeaTunnelJobComponent(path="job.conf").write_state_to_path(Path("found"))
