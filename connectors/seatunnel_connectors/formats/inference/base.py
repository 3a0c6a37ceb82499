"""What the guesses need to know of the reader that asks for them, and of its file."""

from __future__ import annotations

from typing import Protocol

from seatunnel_connectors.formats.options import ReadOptions


class Reader(Protocol):
    """The part of a `FormatReader` that guesses depend on."""

    options: ReadOptions
    declared: bool
    """Whether the job gave the columns."""

    def warn(self, message: str) -> None:
        """Log a warning, unless it has been logged already."""


class NamedFile(Protocol):
    """A file that is guessed at. As text, it is its name for messages."""

    @property
    def relative_path(self) -> str:
        """Its path under the source's folder."""
