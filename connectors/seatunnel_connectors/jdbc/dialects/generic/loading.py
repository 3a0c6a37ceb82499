"""The statements of a load, in standard SQL."""

from __future__ import annotations

from seatunnel_connectors.jdbc.dialects.base.loading import Loader
from seatunnel_connectors.jdbc.dialects.base.staging import StagedColumns
from seatunnel_connectors.jdbc.dialects.generic.client import GenericClient


class GenericLoader(Loader):
    """Upserts by MERGE where there is one, and else by UPDATE and INSERT."""

    client: GenericClient

    def upsert(self, table: str, rows: str, layout: StagedColumns) -> list[str]:
        columns = layout.all
        others = layout.others
        if self.client.has_standard_sql:
            changes = ", ".join(f"{name} = staged.{value}" for name, value in others.items())
            return [
                f"MERGE INTO {table} kept USING ({rows}) staged ON ({self.same_key('kept', layout)}) "
                + (f"WHEN MATCHED THEN UPDATE SET {changes} " if others else "")
                + f"WHEN NOT MATCHED THEN INSERT ({', '.join(columns)}) "
                + f"VALUES ({', '.join(f'staged.{value}' for value in columns.values())})"
                + (";" if self.client.engine.name == "mssql" else "")
            ]
        match = f"FROM ({rows}) staged WHERE {self.same_key(table, layout)}"
        changes = ", ".join(f"{name} = (SELECT staged.{value} {match})" for name, value in others.items())
        update = f"UPDATE {table} SET {changes} WHERE EXISTS (SELECT 1 {match})"
        insert = self.insert_missing(table, rows, layout)
        return [update, insert] if others else [insert]

    def delete(self, table: str, rows: str, layout: StagedColumns) -> str:
        match = f"FROM ({rows}) staged WHERE {self.same_key(table, layout)}"
        return f"DELETE FROM {table} WHERE EXISTS (SELECT 1 {match})"
