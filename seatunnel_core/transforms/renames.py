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
    """One rule that replaces a part of a name."""

    replace_from: str = option(doc="What to find in the name as it came.")
    replace_to: str = option(doc="The text to put in its place.")
    is_regex: bool = option(True, doc="If false, `replace_from` must be the whole name.")

    @model_validator(mode="after")
    def _is_a_pattern(self) -> Self:
        self.spans("")  # raises for a pattern that is wrong
        return self

    def spans(self, name: str) -> list[tuple[int, int]]:
        """The start and the stop of each match in a name."""
        if self.is_regex:
            return java_pattern(self.replace_from).spans(name)
        return [(0, len(name))] if name == self.replace_from else []


class TableRenameOptions(Options):
    """The options of the TableRename transform, which FieldRename has too."""

    convert_case: Literal["UPPER", "LOWER"] | None = option(None, doc="The case of the new name.")
    prefix: str = option("", doc="Text to put before it.")
    suffix: str = option("", doc="Text to put after it.")
    replacements_with_regex: list[ReplacementOptions] = option(
        [], doc="The last one that matches is applied."
    )

    def recase(self, text: str) -> str:
        """The text in the case that `convert_case` asks for."""
        if self.convert_case is None:
            return text
        return text.upper() if self.convert_case == "UPPER" else text.lower()

    def rename(self, name: str) -> str:
        """Apply the rules to a name. The prefix, the suffix and any replacement keep their own case."""
        rule = next((rule for rule in reversed(self.replacements_with_regex) if rule.spans(name)), None)
        pieces = []
        done = 0
        if rule:
            for start, stop in rule.spans(name):
                pieces += [self.recase(name[done:start]), rule.replace_to]
                done = stop
        return "".join([self.prefix, *pieces, self.recase(name[done:]), self.suffix])


class SpecificOptions(Options):
    """The new name of one column."""

    field_name: str = option(doc="A column.")
    target_name: str = option(doc="Its new name.")


class FieldRenameOptions(TableRenameOptions):
    """The options of the FieldRename transform."""

    specific: list[SpecificOptions] = option([], doc="Names that the rules above do not decide.")


class FieldRenameTransform(ProjectingTransform[FieldRenameOptions]):
    """Renames columns by rule."""

    def get_fields(self, table: Table) -> Sequence[Field]:
        specific = {entry.field_name: entry.target_name for entry in self.options.specific}
        return [copy_of(name, specific.get(name) or self.options.rename(name)) for name in table.names]


class TableRenameTransform(RelabellingTransform[TableRenameOptions]):
    """Renames tables by rule."""

    def relabel(self, table: TableId) -> TableId:
        database = table.database and self.options.recase(table.database)
        schema = table.schema and self.options.recase(table.schema)
        return replace(table, name=self.options.rename(table.name), database=database, schema=schema)
