"""The tables of a source, and the partitions that feed them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic

from seatunnel_connectors.queues.decoder import Decoder
from seatunnel_connectors.queues.partitions import Broker, TableT


@dataclass(frozen=True)
class QueueTable(Generic[TableT]):
    """One table of a source."""

    options: TableT
    decoder: Decoder
    is_bounded: bool


def find_partitions(broker: Broker[TableT], tables: Mapping[str, QueueTable[TableT]]) -> dict[str, str]:
    """The partitions that exist now, each with the id of the first table that reads it."""
    found: dict[str, str] = {}
    for table_id, table in tables.items():
        for name in broker.find_partitions(table.options):
            found.setdefault(name, table_id)
    return found
