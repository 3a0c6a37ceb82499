"""The Hive sink."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any, ClassVar, Literal

from pydantic import model_validator

from seatunnel_connectors.file.filesystems.base import FileSystem
from seatunnel_connectors.file.sink import markers
from seatunnel_connectors.file.sink.commit import baseline_of, files_in
from seatunnel_connectors.hive import ddl
from seatunnel_connectors.hive.commit import HiveCommitter, Overwrite
from seatunnel_connectors.hive.metastore import Metastore
from seatunnel_connectors.hive.options import HiveOptions, table_id
from seatunnel_connectors.hive.source import HiveSource, HiveSourceOptions
from seatunnel_connectors.hive.stores import Stores
from seatunnel_connectors.hive.tables import check_readable
from seatunnel_connectors.hive.targets import Target
from seatunnel_connectors.hive.writer import HiveWriter
from seatunnel_core.api import (
    Capabilities,
    DataSaveMode,
    Dataset,
    Guarantee,
    RowKind,
    SchemaSaveMode,
    Sink,
    SinkWriter,
    Table,
    TableId,
    Transaction,
    WriterContext,
    option,
)
from seatunnel_core.kit.continuity import Contents, TargetStatus
from seatunnel_core.kit.save_modes import SaveModes


class HiveSinkOptions(HiveOptions):
    """The options of the Hive sink."""

    ignored: ClassVar[tuple[str, ...]] = (
        *HiveOptions.ignored,
        "abort_drop_partition_metadata",
        "multi_table_sink_replica",
        "use_table_compression",
    )
    unsupported: ClassVar[Mapping[str, object]] = {
        **HiveOptions.unsupported,
        **dict.fromkeys(("table_format", "partition_fields", "sink_columns", "partition_by")),
    }

    table_name: str = option(doc="`database.table`. It may hold `${database_name}` and `${table_name}`.")
    compress_codec: Literal["none", "snappy", "gzip", "zlib", "zstd", "lz4", "bzip2", "lzo"] | None = option(
        None, doc="The default is the table's `parquet.compression` or `orc.compress`, or else none."
    )
    parquet_avro_write_timestamp_as_int96: bool = option(
        True, doc="Parquet: write timestamps as INT96, which is all that Hive 2 and 3 read."
    )
    schema_save_mode: SchemaSaveMode = option(
        SchemaSaveMode.CREATE_SCHEMA_WHEN_NOT_EXIST, doc="What to do about the table."
    )
    data_save_mode: DataSaveMode = option(
        DataSaveMode.APPEND_DATA, doc="What to do about its rows. There is no CUSTOM_PROCESSING."
    )
    overwrite: bool = option(False, doc="The same as `data_save_mode = DROP_DATA`.")
    save_mode_create_template: str = option(
        "", doc="The CREATE TABLE for a new table. The default is Parquet, with no partitions."
    )

    @model_validator(mode="after")
    def _overwrite_is_a_save_mode(self) -> HiveSinkOptions:
        if self.overwrite and self.data_save_mode is DataSaveMode.APPEND_DATA:
            vars(self)["data_save_mode"] = DataSaveMode.DROP_DATA  # the job's guards go by this one
        return self


class HiveSink(Sink[HiveSinkOptions]):
    """Writes files into Hive tables exactly once, and then registers their partitions."""

    @cached_property
    def _metastore(self) -> Metastore:
        return Metastore(self.options)

    @cached_property
    def _stores(self) -> Stores:
        return Stores(self.options, self.job)

    def check_config(self) -> None:
        self.options.servers()
        ddl.parse_template(self.options.save_mode_create_template)
        if "${" not in self.options.table_name:
            table_id(self.options.table_name)

    def get_capabilities(self) -> Capabilities:
        modes = {*SchemaSaveMode, *DataSaveMode} - {DataSaveMode.CUSTOM_PROCESSING}
        return Capabilities(
            Guarantee.EXACTLY_ONCE, frozenset({RowKind.INSERT}), frozenset(modes), starts_tables_alone=True
        )

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        name = TableId.parse(self.options_for(table).table_name.lower())
        return [self.options.dataset(TableId(name.name, name.database or "default"))]

    def create_source(self, table: Table) -> HiveSource:
        shared = {name: getattr(self.options, name) for name in HiveOptions.model_fields}
        return HiveSource(
            HiveSourceOptions.model_construct(table_name=str(self._id(table)), **shared), self.job
        )

    def _id(self, table: Table) -> TableId:
        return table_id(self.options_for(table).table_name)

    def _inputs(self) -> dict[TableId, list[Table]]:
        """The input tables, by their target."""
        inputs: dict[TableId, list[Table]] = {}
        for table in self.tables:
            if table.id not in self.left_out:
                inputs.setdefault(self._id(table), []).append(table)
        return inputs

    def _modes(self, transaction: Transaction, inputs: Sequence[Table]) -> SaveModes:
        return SaveModes.of(self.options, first_load=all(transaction.starts(table.id) for table in inputs))

    def _new_record(self, table: Table, old: Any) -> Any:
        """A table that is made again stays where it was, unless the template says otherwise."""
        name, template = self._id(table), self.options_for(table).save_mode_create_template
        default = f"{self._metastore.database_location(name.database or '')}/{name.name}"
        record = ddl.new_table(template, name, table.columns, old.sd.location if old else default)
        record.sd.location = self._stores.qualified(record.sd.location)
        return record

    def _target(self, name: TableId, inputs: Sequence[Table], transaction: Transaction) -> Target | None:
        """The target as the load will find it or make it. None if it is missing, and has no columns yet."""
        options, modes, record = self.options, self._modes(transaction, inputs), self._metastore.table(name)
        if record is None:
            modes.check_missing(f"Hive table {name}")
        else:
            check_readable(record)
        inputs = [table for table in inputs if table.columns]
        if is_new := bool(inputs) and (record is None or modes.recreates):
            record = self._new_record(inputs[0], record)
        if record is None:
            return None
        int96, codec = options.parquet_avro_write_timestamp_as_int96, options.compress_codec
        target = Target(record, self._metastore, self._stores, is_new=is_new, codec=codec, int96=int96)
        for table in inputs:
            target.check_input(table)
        return target

    def _folders(self) -> Iterator[tuple[list[Table], Any, FileSystem, PurePath]]:
        """The inputs of each target, its record if it exists, and where its files are or will be."""
        for name, inputs in self._inputs().items():
            record = self._metastore.table(name)
            if record:
                check_readable(record)
            place = record or self._new_record(replace(inputs[0], columns=()), None)
            yield inputs, record, *self._stores.at(place.sd.location)

    def check_target(self, transaction: Transaction) -> None:
        for name, inputs in self._inputs().items():
            if target := self._target(name, inputs, transaction):
                modes = self._modes(transaction, inputs)
                target.system.check_folder(target.folder, overwrite=modes.overwrites)
                modes.check_existing(f"Hive table {name}", partial(self._has_rows, target, inputs[0]))

    def _has_rows(self, target: Target, table: Table) -> bool:
        return not target.is_new and any(self.create_source(table).list_splits())

    def inspect_targets(self, transaction: Transaction) -> Mapping[TableId, TargetStatus]:
        statuses: dict[TableId, TargetStatus] = {}
        for inputs, record, system, folder in self._folders() if transaction.lineage else ():
            name = f"Hive table {self._id(inputs[0])}"
            status = TargetStatus(name, Contents.MISSING, [])
            if record:
                status = replace(markers.inspect_folder(system, folder, transaction), name=name)
            statuses |= {table.id: status for table in inputs}
        return statuses

    def take_baselines(self, transaction: Transaction, tables: Collection[TableId]) -> Mapping[TableId, str]:
        return {
            table.id: baseline_of(files_in(system, folder))
            for inputs, _, system, folder in self._folders()
            for table in inputs
            if table.id in tables
        }

    def can_combine_again(self, transaction: Transaction) -> bool:
        return True

    def create_writer(self, context: WriterContext) -> SinkWriter:
        def target_of(table: Table) -> Target:
            name = self._id(table)
            inputs = [table if one.id == table.id else one for one in self._inputs()[name]]
            target = self._target(name, inputs, context.transaction)
            assert target, "the table has columns"
            return target

        return HiveWriter(context, target_of)

    def create_aggregated_committer(self, transaction: Transaction) -> HiveCommitter:
        return HiveCommitter(self.options, self._stores, transaction, partial(self._plan, transaction))

    def _plan(self, transaction: Transaction) -> Iterator[tuple[Target, list[TableId], Overwrite]]:
        for name, inputs in self._inputs().items():
            modes, overwrite = self._modes(transaction, inputs), Overwrite.NOTHING
            if modes.overwrites:
                is_whole = modes.recreates or self.job.full_refresh
                overwrite = Overwrite.EVERYTHING if is_whole else Overwrite.WRITTEN_PARTITIONS
            if target := self._target(name, inputs, transaction):
                yield target, [table.id for table in inputs], overwrite

    def discard_staged(self, transaction: Transaction) -> None:
        for inputs, record, system, folder in self._folders():
            places = {(system, folder)}
            if record and self.options.schema_save_mode is SchemaSaveMode.RECREATE_SCHEMA:
                new = self._new_record(replace(inputs[0], columns=()), record)
                places.add(self._stores.at(new.sd.location))
            for system, folder in places:
                system.discard_staging(folder, transaction)
                if SaveModes.of(self.options, first_load=True).overwrites:
                    markers.release(system, folder, transaction)
