"""Transforms that rename columns or tables by rule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Self

from pydantic import model_validator

from seatunnel_core.api import Options, Table, TableId, option
from seatunnel_core.kit.java.patterns import java_pattern
from seatunnel_core.transforms.projection import Field, ProjectingTransform, copy_of
from seatunnel_core.transforms.tables import RelabellingTransform


class ReplacementOptions(Options):
    replace_from: str = option(doc="What to find in the name as it came.")
    replace_to: str = option(doc="The text to put in its place.")
    is_regex: bool = option(True, doc="If false, `replace_from` must be the whole name.")

    @model_validator(mode="after")
    def _is_a_pattern(self) -> Self:
        self.spans("")
        return self

    def spans(self, name: str) -> list[tuple[int, int]]:
        if self.is_regex:
            return java_pattern(self.replace_from).spans(name)
        return [(0, len(name))] if name == self.replace_from else []


class TableRenameOptions(Options):
    convert_case: Literal["UPPER", "LOWER"] | None = option(None, doc="The case of the new name.")
    prefix: str = option("", doc="Text to put before it.")
    suffix: str = option("", doc="Text to put after it.")
    replacements_with_regex: list[ReplacementOptions] = option(
        [], doc="The last one that matches is applied."
    )

    def recase(self, text: str) -> str:
        return text.upper() if self.convert_case == "UPPER" else text.lower() if self.convert_case else text

    def rename(self, name: str) -> str:
        rule = next((rule for rule in reversed(self.replacements_with_regex) if rule.spans(name)), None)
        spans = rule.spans(name) if rule else []
        starts, stops = [0, *(stop for _, stop in spans)], [*(start for start, _ in spans), len(name)]
        kept = [self.recase(name[start:stop]) for start, stop in zip(starts, stops, strict=True)]
        return self.prefix + (rule.replace_to if rule else "").join(kept) + self.suffix


class SpecificOptions(Options):
    field_name: str = option(doc="A column.")
    target_name: str = option(doc="Its new name.")


class FieldRenameOptions(TableRenameOptions):
    specific: list[SpecificOptions] = option([], doc="Names that the rules above do not decide.")


class FieldRenameTransform(ProjectingTransform[FieldRenameOptions]):
    """Renames columns by rule."""

    def get_fields(self, table: Table) -> Sequence[Field]:
        specific = {entry.field_name: entry.target_name for entry in self.options.specific}
        return [copy_of(name, specific.get(name) or self.options.rename(name)) for name in table.names]


class TableRenameTransform(RelabellingTransform[TableRenameOptions]):
    """Renames tables by rule."""

    def relabel(self, table: TableId) -> TableId:
        database, schema = (part and self.options.recase(part) for part in (table.database, table.schema))
        return replace(table, name=self.options.rename(table.name), database=database, schema=schema)
