"""Gives a target's enum type the labels that its source has gained."""

from __future__ import annotations

import threading

import pyarrow as pa

from seatunnel_connectors.jdbc.client import suppress_refusal
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.sink.targets.target import Target
from seatunnel_core.api import Column, DataError

_lock = threading.Lock()  # two sessions that add one label at once would collide


class EnumLabels:
    """One writer's knowledge of the labels that its targets' types have."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._known: dict[str, set[str]] = {}

    def admit(self, target: Target, column: Column, values: pa.Array, native: str) -> None:
        """Make the type `native` take these values, or raise DataError with the statement that would.

        A stage has the target's type, so new labels cannot wait for the commit.
        """
        ddl = self._dialect.ddl
        declared, held = ddl.labels_in(column, values)
        if self._known.get(native, set()).issuperset(held):
            return
        with _lock, self._dialect.client.connect("stage") as connection:
            wanted = list(dict.fromkeys([*declared, *held])) if target.modes.may_create else []
            for statement in ddl.add_labels(connection, native, wanted):
                with suppress_refusal():  # which matters only if a row has the label
                    connection.execute(statement)
            if lacking := ddl.add_labels(connection, native, held):
                raise DataError(
                    f"the column {column.name!r} has a label that {target.id} lacks, and that the job may "
                    f"not add. Run: {'; '.join(lacking)};"
                )
        self._known.setdefault(native, set()).update(held)
