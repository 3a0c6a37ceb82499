"""Runs SeaTunnel job files. Connector authors import from `seatunnel_core.api`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seatunnel_core.api import SeaTunnelError
    from seatunnel_core.service import JobResult, run_job

__all__ = ["JobResult", "SeaTunnelError", "run_job"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `seatunnel --help` does not wait for Arrow.
    if name not in __all__:
        raise AttributeError(name)
    return getattr(
        import_module("seatunnel_core.api" if name == "SeaTunnelError" else "seatunnel_core.service"), name
    )
