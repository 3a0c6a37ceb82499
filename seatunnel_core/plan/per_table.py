"""The options that every transform has: which tables it applies to, and how for each."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, Self

from seatunnel_core.api import (
    Batch,
    ConfigError,
    Event,
    JobContext,
    Lineage,
    Options,
    RowKind,
    Table,
    Transform,
    option,
)
from seatunnel_core.api.patterns import Regex, java_pattern
from seatunnel_core.config.block import Block
from seatunnel_core.plan.validation import validate


class PerTableOptions(Options):
    table_match_regex: Regex = option(
        ".*", doc="The ids of the tables to transform. Others pass as they are."
    )
    table_transform: list[dict[str, Any]] = option(
        [], doc="Blocks with a `table_path`, and the options that replace the outer ones for that table."
    )


class PerTable(Transform[PerTableOptions]):
    """Stands in the plan for several instances of one transform."""

    _own: dict[str, Transform[Any]]
    _outer: Transform[Any] | None

    @classmethod
    def of(cls, block: Block, job: JobContext, create: Callable[[Block], Transform[Any]], label: str) -> Self:
        wrapper = cls(validate(PerTableOptions, block, label, []), job)
        entries = block.get("table_transform") or []
        wrapper._own = {}
        for entry in entries if isinstance(entries, list) else [entries]:
            if not isinstance(entry, Block) or str(entry.get("table_path") or "") in ("", *wrapper._own):
                message = f"{label}: each block of table_transform needs a table_path of its own."
                raise ConfigError(message, location=block.locate(["table_transform"]))
            wrapper._own[str(entry["table_path"])] = create(entry.without("table_path"))
        outer = block.without(*PerTableOptions.model_fields)
        wrapper._outer = create(outer) if outer or not entries else None
        return wrapper

    @property
    def merges_tables(self) -> bool:  # type: ignore[override]
        return any(transform.merges_tables for transform in self._all())

    def check_config(self) -> None:
        for transform in self._all():
            transform.check_config()
            if stage := transform.create_stage():
                raise ConfigError(
                    f"{stage.reason} cannot be combined with table_match_regex or table_transform. "
                    "Name the table after FROM."
                )

    def prepare(self) -> None:
        for transform in self._all():
            transform.prepare()

    def get_output_tables(self, table: Table) -> Sequence[Table]:
        return transform.get_output_tables(table) if (transform := self._for(table)) else [table]

    def get_column_lineage(self, table: Table) -> Lineage:
        transform = self._for(table)
        return transform.get_column_lineage(table) if transform else table.same_columns

    def get_needed_columns(self, table: Table) -> Collection[str]:
        return transform.get_needed_columns(table) if (transform := self._for(table)) else table.names

    def get_row_kinds(self, kinds: frozenset[RowKind]) -> frozenset[RowKind]:
        changed = [transform.get_row_kinds(kinds) for transform in self._all()]
        covers_all = self._outer and self.options.table_match_regex == ".*"
        return frozenset().union(*changed, () if covers_all else kinds)

    def apply(self, batch: Batch) -> Sequence[Batch]:
        return transform.apply(batch) if (transform := self._for(batch.table)) else [batch]

    def apply_event(self, event: Event) -> Sequence[Event]:
        return transform.apply_event(event) if (transform := self._for(event.table)) else [event]

    def _all(self) -> list[Transform[Any]]:
        return [*self._own.values(), *filter(None, [self._outer])]

    def _for(self, table: Table) -> Transform[Any] | None:
        name = str(table.id)
        return self._own.get(name) or (
            self._outer if java_pattern(self.options.table_match_regex).matches(name) else None
        )
