"""What a caller decides about a run, beside the job file and its variables."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from seatunnel_core.api import Table
from seatunnel_core.api.plugin import Plugin
from seatunnel_core.config.env_file import STATE_DIR, STATE_URL

FIRST_PARTITION = "first"
"""A key that means the first partition, if the job has any. It is for plans that are only looked at."""


@dataclass(frozen=True)
class Settings:
    """The choices of the command line, of `run_job`, or of a Dagster resource."""

    partition: str | None = None
    full_refresh: bool = False
    """Read from the beginning, and replace what the sinks hold."""
    engine: str | None = None
    """In the place of the job's own."""
    master: str | None = None
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """More variables, whose values are never shown."""
    state_dir: str | None = None
    state_url: str | None = field(default=None, repr=False)
    only_described: bool = False
    """The plan will not run, so a variable may still lack its value."""
    discovered: Mapping[str, Sequence[Table]] = field(default_factory=dict)
    """By source, tables found earlier, to describe the job with."""
    plugins: Mapping[str, type[Plugin[Any]]] = field(default_factory=dict)
    """The caller's own, by name."""

    def with_state_from(self, variables: Mapping[str, str]) -> Settings:
        """These settings with the store that the variables name, where the caller has chosen none."""
        return replace(
            self,
            state_dir=self.state_dir or variables.get(STATE_DIR),
            state_url=self.state_url or variables.get(STATE_URL),
        )

    def state_folder(self, job_file: Path) -> Path:
        """The folder for the job's state: the chosen one, or `.seatunnel` beside its file."""
        chosen = self.state_dir or os.environ.get(STATE_DIR)
        return Path(os.path.abspath(chosen or job_file.parent / ".seatunnel"))

    def store_url(self) -> str | None:
        """The URL of the PostgreSQL store, if one is chosen."""
        return self.state_url or os.environ.get(STATE_URL)
