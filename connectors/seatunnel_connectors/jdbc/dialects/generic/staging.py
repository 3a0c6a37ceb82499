"""Staging through SQLAlchemy."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from seatunnel_connectors.jdbc.client import Connection, RefusalError
from seatunnel_connectors.jdbc.dialects.base.staging import SEQUENCE, Stage, staged_name
from seatunnel_connectors.jdbc.dialects.base.stored import StoredTable
from seatunnel_connectors.jdbc.dialects.base.table_staging import TableStaging
from seatunnel_connectors.jdbc.dialects.generic import types as generic_types
from seatunnel_connectors.jdbc.dialects.generic.client import GenericClient
from seatunnel_core.api import BadValueError, Column, TableId


class GenericStaging(TableStaging):
    """Stages in the default schema. Each batch is read back, in case the database has changed a value."""

    client: GenericClient

    def location_for(self, table: TableId) -> TableId:
        return TableId(table.name, None, self.client.engine.dialect.default_schema_name)

    def stage_shape(self, stage: Stage) -> StoredTable:
        return super().stage_shape(replace(stage, paged=True))

    def copy_in(self, connection: Connection, stage: Stage, columns: Sequence[pa.Array]) -> None:
        table = self.sql.quote_table(stage.id)
        sent = [column.to_pylist() for column in columns]
        insert = self.sql.with_parameters(
            [f"INSERT INTO {table} VALUES (", *[", "] * (len(columns) - 1), ")"]
        )
        connection.execute_many(insert, zip(*sent, strict=True))
        kept = connection.rows(f"SELECT * FROM {table} WHERE {SEQUENCE} >= {sent[0][0]} ORDER BY {SEQUENCE}")
        for number, found in enumerate(list(zip(*kept, strict=True))[2:]):
            column = Column(staged_name(number), columns[number + 2].type)
            with suppress(BadValueError):
                back = self.types.decode(generic_types.from_driver(found, column), column).to_pylist()
                if all(a == b or (a != a and b != b) for a, b in zip(back, sent[number + 2], strict=True)):
                    continue
            raise RefusalError(
                "the database would not give the value back unchanged", f"column {column.name}"
            )
