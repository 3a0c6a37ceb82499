"""PostgreSQL's DDL."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.jdbc.client import Connection, ensure
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.base.ddl import Ddl
from seatunnel_connectors.jdbc.dialects.base.staging import KIND, SEQUENCE, staged_name
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn, StoredTable
from seatunnel_connectors.jdbc.dialects.postgres import views
from seatunnel_connectors.jdbc.dialects.postgres.types import ENUM, PostgresTypes
from seatunnel_core.api import Column, DataError, TableId

_LABEL = re.compile(r"'((?:[^']|'')*)'")
_ITEM = re.compile(r'"((?:[^"\\]|\\.)*)"|(?<=[{,])(?!NULL[,}])([^{},"]+)', re.DOTALL)
"""An item in an array's text, with quotes or without."""


class PostgresDdl(Ddl):
    """Creates schemas, enums, indexes and comments too, and turns a stage into a table by renaming it."""

    types: PostgresTypes

    def create_namespace(self, connection: Connection, table: TableId, columns: Sequence[Column]) -> None:
        schema = self.sql.quote(table.schema or "")
        ensure(
            partial(connection.value, f"SELECT to_regnamespace({self.sql.literal(schema)}) IS NOT NULL"),
            partial(connection.execute, f"CREATE SCHEMA {schema}"),
        )
        for column in columns:
            if column.native_type and (labels := column.native_type[1].partition(ENUM)[2]):
                name = self.types.native_type(connection, column, table, 0).removesuffix("[]")
                ensure(
                    partial(self.types.has_type, connection, name),
                    partial(connection.execute, f"CREATE TYPE {name}{ENUM}{labels}"),
                )

    def create_table(self, table: TableId, shape: StoredTable) -> list[str]:
        return [*super().create_table(table, shape), *self._indexes_and_comments(table, shape)]

    def add_column(self, table: TableId, column: StoredColumn) -> list[str]:
        return [
            *super().add_column(table, column),
            *self._indexes_and_comments(table, StoredTable((column,))),
        ]

    def change_column(
        self, connection: Connection, table: TableId, found: StoredTable, column: StoredColumn
    ) -> list[str]:
        """Views on a column that gets another type are made anew, in the same transaction."""
        statements = super().change_column(connection, table, found, column)
        if self.types.bare_type(found.column(column.name).native) == self.types.bare_type(column.native):
            return statements
        standing = views.built_on(self.sql, connection, table, column.name)
        if fixed := [view.name for view in standing if not view.is_restorable]:
            raise DataError(
                f"the column {column.name!r} of {table} must be widened, but {', '.join(fixed)} uses it and "
                f"could not be made again as it is. Drop that, create it again afterwards, and in between "
                f"run: {statements[0]};"
            )
        drops = [f"DROP VIEW {view.name}" for view in reversed(standing)]
        return [*drops, *statements, *(sql for view in standing for sql in view.statements)]

    def labels_in(self, column: Column, values: pa.Array) -> tuple[list[str], list[str]]:
        """A change stream is not told of a new label, so the values are looked at too."""
        native, is_enum, listed = (column.native_type or ("", ""))[1].partition(ENUM)
        if not (is_enum and pa.types.is_string(values.type)):
            return [], []
        declared = [label.replace("''", "'") for label in _LABEL.findall(listed)]
        held = pc.unique(values).drop_null().to_pylist()
        if native.endswith("[]"):
            held = [bare or re.sub(r"\\(.)", r"\1", quoted) for quoted, bare in _ITEM.findall("".join(held))]
        return declared, list(dict.fromkeys(held))

    def add_labels(self, connection: Connection, native: str, labels: Sequence[str]) -> list[str]:
        name = native.removesuffix("[]")
        query = f"SELECT enumlabel::text FROM pg_enum WHERE enumtypid = to_regtype({self.sql.literal(name)})"
        known = {label for (label,) in connection.rows(query)}
        statements = []
        for number, label in enumerate(labels):
            if known and label not in known:
                follower = next((later for later in labels[number:] if later in known), None)
                place = "" if follower is None else f" BEFORE {self.sql.literal(follower)}"
                statements.append(
                    f"ALTER TYPE {name} ADD VALUE IF NOT EXISTS {self.sql.literal(label)}{place}"
                )
        return statements

    def promote(self, stage: TableId, table: TableId, shape: StoredTable) -> list[str]:
        if stage.schema != table.schema:
            return []  # it would lack the default privileges of the table's schema
        alter = f"ALTER TABLE {self.sql.quote_table(table)}"
        rules = [
            f"ALTER {self.sql.quote(column.name)} SET NOT NULL" for column in shape.columns if column.required
        ]
        rules += [f"ADD {self.key_sql(key)}" for key in shape.keys if key.kind != "INDEX_KEY"]
        return [
            f"ALTER TABLE {self.sql.quote_table(stage)} RENAME TO {self.sql.quote(table.name)}",
            f"{alter} DROP {SEQUENCE}, DROP {KIND}, SET LOGGED",
            self.rename_columns(table, {staged_name(n): c.name for n, c in enumerate(shape.columns)}),
            *([f"{alter} {', '.join(rules)}"] if rules else []),
            f"COMMENT ON TABLE {self.sql.quote_table(table)} IS NULL",
            *self._indexes_and_comments(table, shape),
        ]

    def rename_columns(self, table: TableId, names: Mapping[str, str]) -> str:
        """Statements that rename columns by way of other names, since one may take another's."""
        between = [f"{INTERNAL_PREFIX}{number}" for number in range(len(names))]
        steps = [*zip(names, between, strict=True), *zip(between, names.values(), strict=True)]
        return ";".join(self.rename_column(table, old, new) for old, new in steps)

    def _indexes_and_comments(self, table: TableId, shape: StoredTable) -> list[str]:
        name = self.sql.quote_table(table)
        comments = {
            f"COLUMN {name}.{self.sql.quote(column.name)}": column.comment for column in shape.columns
        }
        comments[f"TABLE {name}"] = shape.comment
        return [
            *(
                f"CREATE INDEX ON {name} ({self.sql.quote_all(k.columns)})"
                for k in shape.keys
                if k.kind == "INDEX_KEY"
            ),
            *(f"COMMENT ON {what} IS {self.sql.literal(text)}" for what, text in comments.items() if text),
        ]
