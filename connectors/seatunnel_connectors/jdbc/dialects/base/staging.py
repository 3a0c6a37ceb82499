"""Stages: the tables in which a writer's rows wait for the commit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from seatunnel_core.api import Json, TableId

SEQUENCE, KIND = "seq", "kind"
"""A stage has these two columns, for the rows' order and kinds, and then one for each value."""


def staged_name(number: int) -> str:
    return f"c{number}"


@dataclass(frozen=True)
class StagedColumns:
    """The columns of a stage, by the quoted names of the target's columns that take them."""

    keys: Mapping[str, str]
    others: Mapping[str, str]
    text: frozenset[str]
    """The staged columns that hold text."""

    @property
    def all(self) -> dict[str, str]:
        return {**self.keys, **self.others}


@dataclass(frozen=True)
class Stage:
    """A table that takes one writer's rows for one target."""

    id: TableId
    native_types: Sequence[str]
    paged: bool
    """Whether it will be read a range of rows at a time."""
    may_become_table: bool = False
    """Whether its target is new and has no key."""


class StageWriter(ABC):
    """Holds one writer's rows where no reader of the target sees them."""

    location: Json = None

    @abstractmethod
    def create(self, stage: Stage) -> str:
        """Returns the stage's SQL name."""

    @abstractmethod
    def add_flag(self, stage: Stage) -> None:
        """The stage has gained its last column, a small integer that is 0 in the rows so far."""

    @abstractmethod
    def load(self, stage: Stage, columns: Sequence[pa.Array]) -> None:
        """Append numbers, kinds and `Dialect.to_storable` values: all of the rows, or none.

        A BadValueError names the staged column, if it is known.
        """

    def flush(self) -> None:
        """Make the rows durable."""

    @abstractmethod
    def close(self) -> None: ...
