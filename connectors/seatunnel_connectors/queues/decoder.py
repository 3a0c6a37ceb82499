"""Turns the messages of one table into its rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from seatunnel_connectors.formats.messages.base import message_format
from seatunnel_connectors.formats.messages.batches import sift_messages
from seatunnel_connectors.formats.messages.change_logs import ChangeFormat
from seatunnel_connectors.formats.messages.origins import OriginFilter
from seatunnel_connectors.formats.messages.text import as_text
from seatunnel_connectors.queues.options import TableOptions
from seatunnel_connectors.queues.partitions import Page
from seatunnel_core.api import BadRow, Batch, Column, ConfigError, RowKind, Table, TableId


class Decoder:
    """Reads messages by a table's format. Subtasks share one.

    Making one raises ConfigError if the options do not fit together.
    """

    def __init__(self, options: TableOptions, default_id: TableId) -> None:
        self._skip = options.skips_errors
        self.table = options.table_schema.to_table(default_id) if options.table_schema else Table(default_id)
        self.origins = OriginFilter(options, self.table.id)
        self.kinds = frozenset({RowKind.INSERT})
        self._format = None
        if self.table.columns:
            self._format = message_format(options.format, options, self.table)
            self._format.may_be_framed = False  # that header is Kafka's
            self.kinds |= self._format.row_kinds
        elif options.format in ("json", "text"):
            self.table = replace(self.table, columns=(Column("content", pa.string()),))
        else:
            raise ConfigError("this format needs the columns. Add `schema`.", option="format")
        if isinstance(self._format, ChangeFormat):
            self._format.origins = self.origins
        elif self.origins.rule:
            raise ConfigError("a filter of tables needs a format of changes. Remove it.", option="format")

    def decode(self, page: Page) -> Iterator[Batch | BadRow]:
        """The rows of a page, with a BadRow for each message that is malformed."""

        def attempt(start: int, stop: int) -> Batch:
            return self._rows(page.values[start:stop])

        return sift_messages(self.table.id, page.values, attempt, page.where, skip=self._skip)

    def _rows(self, values: Sequence[bytes]) -> Batch:
        if self._format:
            return self._format.decode(values)
        return Batch(self.table, pa.record_batch({"content": as_text(values)}))
