"""The base class of both sinks, and their primitives for the table-sink kit."""

from __future__ import annotations

import shutil
import tempfile
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, TypeVar

import pyarrow as pa

from seatunnel_connectors.lake.columns import Shape
from seatunnel_connectors.lake.rows.conditions import Statement, find_column
from seatunnel_connectors.lake.rows.scanning import fits_a_double, live_rows
from seatunnel_connectors.lake.rows.selections import Current, During
from seatunnel_connectors.lake.sink.edits import Edit
from seatunnel_connectors.lake.sink.evolution import Evolution
from seatunnel_connectors.lake.sink.files import is_partitioned
from seatunnel_connectors.lake.sink.loading import load_into
from seatunnel_connectors.lake.sink.orders import Orders
from seatunnel_connectors.lake.sink.publishing import keep_up, publish
from seatunnel_connectors.lake.sink.staging import LakeStage
from seatunnel_connectors.lake.source.plugin import LakeSource
from seatunnel_connectors.lake.table import Commit, Lake, LakeTable, Layout
from seatunnel_core import api
from seatunnel_core.api import ConfigError, DataSaveMode, Table, TableId, Transaction, option
from seatunnel_core.kit import ColumnChange, TableMode
from seatunnel_core.kit.table_sink import (
    Destination,
    Load,
    Marker,
    Stage,
    TableSink,
    TableSinkOptions,
    Target,
)
from seatunnel_core.kit.tables.modes import end_column


class LakeSinkOptions(TableSinkOptions):
    """The options of both sinks."""

    data_save_mode: DataSaveMode = option(DataSaveMode.APPEND_DATA, doc="What to do about its rows.")
    custom_sql: str | None = option(None, doc="For CUSTOM_PROCESSING: `DELETE FROM table WHERE ...`.")
    partition_by: list[str] = option([], doc="How a table that the job creates is partitioned.")
    schema_evolution: bool = option(
        False, doc="Have the columns follow the input's. A table mode implies it."
    )
    upkeep: bool = option(True, doc="Merge small files, and expire old versions.")


_OptionsT = TypeVar("_OptionsT", bound=LakeSinkOptions)


class LakeSink(TableSink[_OptionsT]):
    """Stages rows in local files, and makes one commit to each table for an epoch."""

    stages_take_every_change = True

    @abstractmethod
    def open_lake(self) -> Lake:
        """Connect to where the tables are."""

    @abstractmethod
    def source_of(self, table: Table) -> LakeSource[Any]:
        """A source of all that a table's target holds."""

    def is_case_sensitive(self) -> bool:
        """Whether columns whose names differ only in case are different columns."""
        return False

    def check_config(self) -> None:
        if self.options.data_save_mode is DataSaveMode.CUSTOM_PROCESSING:
            sql = (self.options.custom_sql or "").replace("${", "_").replace("}", "_")
            Statement.parse(sql, "delete", "custom_sql")

    def suits_any_parallelism(self) -> bool:
        return True

    def get_capabilities(self) -> api.Capabilities:
        usual = super().get_capabilities()
        alters = self.options.schema_evolution or self.has_table_modes()
        return replace(
            usual,
            save_modes=usual.save_modes | {DataSaveMode.CUSTOM_PROCESSING},
            unchanged_cells=True,
            column_changes=frozenset(ColumnChange if alters else ()),
            table_modes=frozenset(TableMode),
        )

    def can_combine_again(self, transaction: Transaction) -> bool:
        return True

    def check_window(self, window: api.Window) -> None:
        if not window.column and self.options.data_save_mode is not DataSaveMode.CUSTOM_PROCESSING:
            raise ConfigError(
                "it must know which rows a partition replaces. Set env.dagster.partitions.column."
            )

    def check_table(self, table: Table) -> None:
        super().check_table(table)
        if (window := self.job.window) and window.column:
            table.column(window.column)

    def create_source(self, table: Table) -> LakeSource[Any] | None:
        source, window = self.source_of(table), self.job.window
        if window and window.column:
            source.selection = During(window.column, window.start, window.end)
        elif window:
            return None
        elif ended := end_column(self.get_table_mode(table)):
            source.selection = Current(ended)
        return source

    def connect(self) -> Destination[_OptionsT]:
        return _Tables(self)


class _Tables(Destination[_OptionsT]):
    """The sink's primitives. It lasts for one step of a run, and until it commits loads each table once."""

    def __init__(self, sink: LakeSink[_OptionsT]) -> None:
        super().__init__(sink.options, sink.job)
        self._sink = sink
        self._loaded: dict[TableId, LakeTable | None] = {}

    @cached_property
    def _lake(self) -> Lake:
        return self._sink.open_lake()

    @cached_property
    def _inputs(self) -> dict[TableId, list[Table]]:
        inputs = defaultdict(list)
        for table in self._sink.tables_to_load():
            if table.columns:
                inputs[self._sink.locate(table)].append(table)
        return inputs

    def close(self) -> None:
        if "_lake" in vars(self):
            self._lake.close()

    def _table(self, target: TableId) -> LakeTable | None:
        if target not in self._loaded:
            self._loaded[target] = self._lake.load(target)
        return self._loaded[target]

    def describe(self, target: TableId) -> dict[str, str] | None:
        table = self._table(target)
        return {column.name: api.type_name(column.type) for column in table.schema} if table else None

    def has_rows(self, target: TableId) -> bool:
        if not (table := self._table(target)):
            return False
        cheapest_first = sorted(table.files(), key=lambda file: bool(file.deletes))
        return any(live_rows(table, file) for file in cheapest_first)

    def read_markers(self, target: TableId, transaction: Transaction) -> Sequence[Marker]:
        table = self._table(target)
        return table.markers(transaction) if table else []

    def fingerprint(self, target: TableId) -> str:
        table = self._table(target)
        return table.version if table else "missing"

    def check(self, target: Target[_OptionsT]) -> None:
        self._check(target, self._orders(target, self._evolution(target)))

    def changes_without_rows(self, target: Target[_OptionsT]) -> bool:
        if not (table := self._table(target.id)):
            return False
        if target.modes.first_load and target.modes.data is DataSaveMode.CUSTOM_PROCESSING:
            return True
        is_kept = bool(target.options.table_mode and target.table.columns)
        return is_kept and self._evolution(target).shape != Shape.of(table.schema)

    def open_stage(self, target: Target[_OptionsT], name: str, context: api.WriterContext) -> Stage:
        evolution = self._evolution(target)
        orders, table = self._orders(target, evolution), self._table(target.id)
        layout = self._layout(target, orders)
        meets_rows = bool(orders.key and table and not (orders.empties or orders.recreates) and table.files())
        is_direct = not (meets_rows or orders.end_column or is_partitioned(layout))
        return LakeStage(self.job.storage / name, evolution, layout, self.job.window, is_direct=is_direct)

    def drop_stages(self, names: Sequence[str]) -> None:
        for name in names:
            with suppress(FileNotFoundError):
                shutil.rmtree(self.job.storage / name)

    def prepare(self, target: Target[_OptionsT], load: Load) -> Load:
        orders = self._orders(target, self._evolution(target))
        for stage in load.stages:
            orders.add_steps(stage.details)
        orders.check_staged(self.job.storage, target.id)
        layout = self._check(target, orders)
        self._try_out(target, orders, layout)
        stages = [replace(stage, details=None) for stage in load.stages]
        return replace(load, stages=stages, details=orders.to_json())

    def _try_out(self, target: Target[_OptionsT], orders: Orders, layout: Layout) -> None:
        """Do now, and throw away, the parts of the work that a value in the table could make fail."""
        with self._scratch_folder(target.transaction.name) as folder:
            edit = Edit(self._table(target.id), Commit(layout), folder)
            if any(segment.gaps for segment in orders.segments) or not (layout.keeps_files or orders.empties):
                load_into(edit, orders, self.job.storage)
            else:
                for selection in orders.removals():
                    edit.remove_all(selection)

    def publish(self, load: Load, marker: Marker) -> None:
        with self._scratch_folder(f"{marker.scope}_{marker.token}_{marker.epoch}") as folder:
            publish(self._lake, load.target, Orders.from_json(load.details), marker, self.job.storage, folder)
            if self.options.upkeep:
                keep_up(self._lake, load.target, folder)

    @contextmanager
    def _scratch_folder(self, transaction: str) -> Iterator[Path]:
        """It is named as a stage is, so that the sweep finds it after a kill."""
        self.job.storage.mkdir(parents=True, exist_ok=True)
        prefix = f"{self._sink.stage_prefix}{transaction}_work"
        with tempfile.TemporaryDirectory(
            prefix=prefix, dir=self.job.storage, ignore_cleanup_errors=True
        ) as name:
            yield Path(name)

    def _evolution(self, target: Target[_OptionsT]) -> Evolution:
        """The table's columns, once they have followed the inputs as the epoch finds them."""
        options, table = target.options, self._table(target.id)
        is_new = table is None or (target.creates and target.modes.recreates)
        evolution = Evolution(
            table=table.name if table else str(target.id),
            shape=Shape.of(table.schema if table and not is_new else ()),
            types=self._lake.types,
            mode=options.table_mode,
            may_alter=bool(options.schema_evolution or (options.table_mode and target.modes.may_create)),
            case_sensitive=self._sink.is_case_sensitive(),
            key=list(target.key or self._sink.key_of(target.table)),
            fits_a_double=lambda column: table is not None and fits_a_double(table, column),
        )
        has_rows = options.table_mode is TableMode.history and self.has_rows(target.id)
        evolution.follow(self._inputs.get(target.id, []), target.transaction, has_rows=has_rows)
        return evolution

    def _orders(self, target: Target[_OptionsT], evolution: Evolution) -> Orders:
        """The orders without what is staged."""
        options, modes, table, window = target.options, target.modes, self._table(target.id), self.job.window
        orders = Orders(
            before=table.schema if table else pa.schema([]),
            shape=evolution.shape,
            written=evolution.written(),
            key=evolution.key,
            partition_by=options.partition_by,
            mode=options.table_mode,
            now=int(target.transaction.began * 1e6),
            recreates=modes.recreates and target.creates and not window,
        )
        if modes.first_load and modes.data is DataSaveMode.CUSTOM_PROCESSING:
            orders.deletion = _own_deletion(options.custom_sql or "", target.id)
        elif modes.overwrites and window and window.column:
            column = find_column(orders.shape, window.column, "partitions").name
            orders.window = [column, window.start.isoformat(), window.end.isoformat()]
        elif modes.overwrites and orders.mode and orders.key:
            orders.whole_from = 0
        elif modes.overwrites:
            orders.empties = True
        return orders

    def _layout(self, target: Target[_OptionsT], orders: Orders) -> Layout:
        if table := self._table(target.id):
            return table.plan(orders.shape, orders.definition if orders.recreates else None)
        return self._lake.plan_new(target.id, orders.shape, orders.definition)

    def _check(self, target: Target[_OptionsT], orders: Orders) -> Layout:
        """Raise if the table cannot take the orders."""
        removals = list(orders.removals())
        layout = self._layout(target, orders)
        if table := self._table(target.id):
            removes = removals or orders.key or orders.has_changes or orders.empties or not layout.keeps_files
            table.check_writable(removes=bool(removes))
            _check_same_key(table, orders)
        return layout


def _own_deletion(sql: str, target: TableId) -> str:
    """A DELETE, once it is seen to be meant for this table. A Delta table goes by its folder's name."""
    named, own = Statement.parse(sql, "delete", "custom_sql").table, PurePath(target.name).name
    if PurePath(named).name.lower() != own.lower():
        raise ConfigError(f"custom_sql deletes from {named}, but the sink writes {own}.", option="custom_sql")
    return sql


def _check_same_key(table: LakeTable, orders: Orders) -> None:
    """Readers rely on the key that a table declares, so a job must not keep it by another."""
    declared = {name for name, origin in orders.shape.origins.items() if origin in table.key}
    if declared and (orders.key or orders.mode) and declared != set(orders.identity):
        raise ConfigError(
            f"{table.name} declares the key ({', '.join(table.key)}), but the job now goes by "
            f"({', '.join(orders.identity)}). Drop the table and run with --full-refresh, or write another."
        )
