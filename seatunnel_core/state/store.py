"""What a store of job state must offer: atomic access to named texts, whose meaning it does not know."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Protocol

from seatunnel_core.api import SeaTunnelError


class StateError(SeaTunnelError):
    """The job's stored state is in the way, or cannot be reached."""


class Texts(Protocol):
    """The named texts of one job and partition, within a transaction."""

    def get(self, name: str) -> str | None:
        """The text that is stored under `name`, or None."""

    def put(self, name: str, text: str | None) -> None:
        """Store `text`, or with None remove what is there."""


class Store(Protocol):
    """Keeps the state of jobs. Its `str` names it in messages, with no credentials."""

    def transaction(self, job: str, partition: str, *, write: bool) -> AbstractContextManager[Texts]:
        """Open a transaction on the texts of one job and partition.

        Its writes are all or nothing, and durable when the block ends. Writers take turns. Without `write`,
        it creates nothing, not even the store.
        """
