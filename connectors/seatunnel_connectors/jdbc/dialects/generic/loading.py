"""The statements of a load, in standard SQL."""

from __future__ import annotations

from collections.abc import Mapping

import pyarrow as pa

from seatunnel_connectors.jdbc.dialects.base.loading import Loader
from seatunnel_connectors.jdbc.dialects.base.staging import SEQUENCE, StagedColumns
from seatunnel_connectors.jdbc.dialects.generic.client import GenericClient
from seatunnel_connectors.jdbc.dialects.generic.sql import GenericSql
from seatunnel_connectors.jdbc.dialects.generic.traits import Versions


class GenericLoader(Loader):
    """Changes rows by MERGE where there is one, and else by UPDATE, INSERT and DELETE.

    It joins where it can, since some databases run a subquery again for each row.
    """

    client: GenericClient

    def __init__(self, client: GenericClient, sql: GenericSql) -> None:
        super().__init__(client, sql)
        if versions := client.traits.versions:
            self.keeps_versions = True
            self.tick = versions.tick

    def last_rows(self, stage: str, identity: str, among: str, rows: str) -> str:
        last = f"SELECT max({SEQUENCE}) AS last_row FROM {stage} {among} GROUP BY {identity}"
        joined = (
            f"SELECT every_row.* FROM ({last}) last_rows LEFT JOIN {stage} every_row ON {SEQUENCE} = last_row"
        )
        return f"SELECT * FROM ({joined}) latest WHERE {rows}"

    def upsert(self, table: str, rows: str, layout: StagedColumns) -> list[str]:
        if self.client.traits.merge:
            changes = {name: f"staged.{value}" for name, value in layout.others.items()}
            insert = (
                f"WHEN NOT MATCHED THEN INSERT ({', '.join(layout.all)}) "
                f"VALUES ({', '.join(f'staged.{value}' for value in layout.all.values())})"
            )
            return [
                self._merge_by_key(table, rows, layout, f"{self._set(changes) if changes else ''} {insert}")
            ]
        match = f"FROM ({rows}) staged WHERE {self.same_key(table, layout)}"
        settings = ", ".join(
            f"{name} = (SELECT staged.{value} {match})" for name, value in layout.others.items()
        )
        update = f"UPDATE {table} SET {settings} WHERE EXISTS (SELECT 1 {match})"
        insert = self.insert_missing(table, rows, layout)
        return [update, insert] if settings else [insert]

    def update(
        self,
        table: str,
        rows: str,
        layout: StagedColumns,
        changes: Mapping[str, str],
        condition: str = "1 = 1",
    ) -> str:
        return self._merge_by_key(table, rows, layout, self._set(changes, condition))

    def update_from(self, stage: str, found: str, changes: Mapping[str, str]) -> str:
        return self._merge(
            stage, f"({found}) found", f"kept.{SEQUENCE} = found.stage_row", self._set(changes)
        )

    def delete(self, table: str, rows: str, layout: StagedColumns) -> str:
        if self.client.traits.merge in ("standard", "terminated"):
            return self._merge_by_key(table, rows, layout, "WHEN MATCHED THEN DELETE")
        match = f"FROM ({rows}) staged WHERE {self.same_key(table, layout)}"
        return f"DELETE FROM {table} WHERE EXISTS (SELECT 1 {match})"

    def same_value(self, left: str, right: str, *, is_text: bool) -> str:
        return _never_null(self._versions.same_text if is_text else "{0} = {1}", left, right)

    def same_values(self, table: str, stage: str, layout: StagedColumns) -> str:
        tests = []
        for name, value in layout.others.items():
            pair = f"{table}.{name}", f"{stage}.{value}"
            if layout.types.get(value) == pa.binary():
                tests.append(_never_null(self._versions.same_bytes, *pair))
            else:
                tests.append(self.same_value(*pair, is_text=value in layout.text))
        return " AND ".join(tests) or "1 = 1"

    def to_instant(self, microseconds: str) -> str:
        return self._versions.to_instant.format(microseconds)

    def to_microseconds(self, instant: str) -> str:
        return self._versions.to_microseconds.format(instant)

    @property
    def _versions(self) -> Versions:
        assert self.client.traits.versions
        return self.client.traits.versions

    def _set(self, changes: Mapping[str, str], condition: str | None = None) -> str:
        update = f"THEN UPDATE SET {', '.join(f'{name} = {value}' for name, value in changes.items())}"
        if not condition:
            return f"WHEN MATCHED {update}"
        if self.client.traits.merge == "oracle":
            return f"WHEN MATCHED {update} WHERE {condition}"
        return f"WHEN MATCHED AND {condition} {update}"

    def _merge_by_key(self, table: str, rows: str, layout: StagedColumns, actions: str) -> str:
        return self._merge(table, f"({rows}) staged", self.same_key("kept", layout), actions)

    def _merge(self, table: str, source: str, match: str, actions: str) -> str:
        end = ";" if self.client.traits.merge == "terminated" else ""
        return f"MERGE INTO {table} kept USING {source} ON ({match}) {actions}{end}"


def _never_null(comparison: str, left: str, right: str) -> str:
    both_null = f"{left} IS NULL AND {right} IS NULL"
    return f"CASE WHEN {comparison.format(left, right)} OR {both_null} THEN 1 ELSE 0 END = 1"
