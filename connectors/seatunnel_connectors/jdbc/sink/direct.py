"""Direct rows: those of a large append that skip the stage, and go into the load's transaction as they come.

Only one writer can do so, in the process that commits. If the transaction is lost, the rows are read again.
"""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa

from seatunnel_connectors.jdbc.client import Connection, suppress_refusal
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.sink.targets.target import ColumnMapping, Target
from seatunnel_core.api import DataSaveMode, Transaction


class DirectRows:
    """The transaction of a load, begun by its first direct rows."""

    def __init__(self, dialect: Dialect, transaction: Transaction) -> None:
        self._dialect = dialect
        self._transaction = transaction
        self.connection: Connection | None = None

    def suits(self, target: Target) -> bool:
        """Whether a target only gains rows, so that nothing in the load has to come before them."""
        mapping = target.mappings[0]
        has_other_steps = (
            target.is_new
            or target.empties
            or target.mode
            or target.added
            or target.alterations
            or target.options.query
            or target.modes.data is DataSaveMode.CUSTOM_PROCESSING
        )
        if has_other_steps or len(target.mappings) > 1 or not target.options.fast_load:
            return False
        self.connection = self.connection or self._dialect.staging.begin_direct(self._transaction)
        key = [mapping.columns[name].name for name in mapping.keys] if mapping.upserts else []
        return bool(self.connection and self._dialect.staging.takes_direct(self.connection, target.id, key))

    def append(self, target: Target, mapping: ColumnMapping, values: Sequence[pa.Array]) -> bool:
        """Add rows to a target that suits. False, and none is added, if it refuses any."""
        assert self.connection
        with suppress_refusal():
            with self.connection.savepoint():
                columns = list(mapping.columns.values())
                self._dialect.staging.copy_direct(self.connection, target.id, columns, values)
            return True
        return False

    def close(self) -> None:
        """Undo the rows, unless they were committed."""
        if self.connection:
            self.connection.close()
            self.connection = None
