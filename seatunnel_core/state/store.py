"""Where records are kept. A store gives atomic access to named texts, and knows nothing of their meaning."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Protocol

from seatunnel_core.api import SeaTunnelError


class StateError(SeaTunnelError):
    """The job's stored state is in the way, or cannot be reached."""


class Texts(Protocol):
    def get(self, name: str) -> str | None: ...

    def put(self, name: str, text: str | None) -> None:
        """Store `text`, or with None remove what is there."""


class Store(Protocol):
    def transaction(self, job: str, partition: str, *, write: bool) -> AbstractContextManager[Texts]:
        """All or nothing, and durable on return. Writers take turns. A reader creates nothing."""
