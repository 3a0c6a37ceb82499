"""Chooses a job's store."""

from __future__ import annotations

from pathlib import Path

from seatunnel_core.state.postgres import PostgresStore
from seatunnel_core.state.sqlite import SqliteStore
from seatunnel_core.state.store import Store


def open_store(folder: Path, url: str | None) -> Store:
    """The PostgreSQL store at `url` or, with none, the SQLite one in `folder`."""
    return PostgresStore(url) if url else SqliteStore(folder / "state.db")
