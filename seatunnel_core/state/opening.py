"""Chooses a job's store."""

from __future__ import annotations

import os
from pathlib import Path

from seatunnel_core.config.description import state_folder
from seatunnel_core.state.postgres import PostgresStore
from seatunnel_core.state.sqlite import SqliteStore
from seatunnel_core.state.store import Store


def open_store(job_file: Path) -> Store:
    url = os.environ.get("SEATUNNEL_STATE_URL")
    return PostgresStore(url) if url else SqliteStore(state_folder(job_file) / "state.db")
