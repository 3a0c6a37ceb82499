"""The name of a table within a job."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

UNNAMED = "default.default.default"
"""The id that SeaTunnel gives a table that has no name of its own."""


@dataclass(frozen=True)
class TableId:
    """A table's name within a job. As text it is the parts that it has: `database.schema.name`."""

    name: str
    database: str | None = None
    schema: str | None = None

    @classmethod
    def parse(cls, text: str, *, schema_first: bool = False) -> Self:
        """Read `t`, `db.t` or `db.schema.t`. With `schema_first`, two parts are `schema.t`."""
        *outer, name = text.split(".", 2)
        return cls(name, None, outer[0]) if schema_first and len(outer) == 1 else cls(name, *outer)

    @property
    def is_pattern(self) -> bool:
        """Whether it stands for tables that only a connection can name."""
        return "*" in self.name

    def __str__(self) -> str:
        return ".".join(part for part in (self.database, self.schema, self.name) if part)
