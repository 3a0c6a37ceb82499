"""`seatunnel shade`, which prints a job with its credentials encoded or decoded."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

from seatunnel_core.config.description import ROLES
from seatunnel_core.config.job import read_as_written
from seatunnel_core.config.shade import require_identifier, shade, unshade


def shade_command(path: Path, variables: Mapping[str, object], *, decrypt: bool) -> None:
    """Print a job file as JSON, with its credentials encoded or, with `decrypt`, decoded."""
    job = read_as_written(path, variables)
    require_identifier(job)
    job = unshade(job) if decrypt else shade(job)
    sections = {
        role: [
            {"plugin_name": plugin.name, **plugin.options} for plugin in job.plugins if plugin.role == role
        ]
        for role in ROLES
    }
    print(json.dumps({"env": job.env, **sections}, indent=2, ensure_ascii=False))
