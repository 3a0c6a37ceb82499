"""What a sink reports of its targets, so that the runtime can prove that they continue from the state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from seatunnel_core.api import DataError, Sink, Table, TableId, Transaction, about_table
from seatunnel_core.api.continuity import Contents, Marker, TargetStatus

__all__ = ["Contents", "Marker", "TargetStatus", "check_marker_format", "inspect_each"]


def check_marker_format(stored: int, known: int, where: str) -> None:
    """Refuse a marker whose format is later than the sink knows, since it could be misread."""
    if stored > known:
        raise DataError(f"the commit marker in {where} is from a later release. Upgrade.")


def inspect_each(
    sink: Sink[Any], transaction: Transaction, inspect: Callable[[Table, Transaction], TargetStatus | None]
) -> dict[TableId, TargetStatus]:
    """Do the work of `Sink.inspect_targets` for a sink that looks at one table's target at a time.

    `inspect` gives None if it can tell nothing. It is not called unless the load is incremental.
    """
    statuses = {}
    for table in sink.tables if transaction.lineage else ():
        with about_table(table.id):
            if table.id not in sink.left_out and (status := inspect(table, transaction)):
                statuses[table.id] = status
    return statuses
