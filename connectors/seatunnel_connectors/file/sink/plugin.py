"""The file sink."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any, ClassVar, TypeVar

from seatunnel_connectors.file.filesystems.base import FileSystem
from seatunnel_connectors.file.options import FileSinkOptions
from seatunnel_connectors.file.paths import refuse_unset_variables
from seatunnel_connectors.file.sink import markers
from seatunnel_connectors.file.sink.commit import FileCommitter, baseline_of, files_in
from seatunnel_connectors.file.sink.compaction.rules import check_can_compact
from seatunnel_connectors.file.sink.copies import CopyWriter, check_pieces
from seatunnel_connectors.file.sink.names import file_stem, usable_codec
from seatunnel_connectors.file.sink.writer import FileWriter, Layout
from seatunnel_connectors.file.source.plugin import FileSource, LocalFileSource
from seatunnel_connectors.formats.files.registry import FileFormat
from seatunnel_core.api import (
    Capabilities,
    ConfigError,
    DataSaveMode,
    Dataset,
    Guarantee,
    Json,
    SchemaSaveMode,
    Sink,
    SinkAggregatedCommitter,
    SinkWriter,
    Table,
    TableId,
    Transaction,
    Window,
    WriterContext,
    option,
    type_name,
)
from seatunnel_core.kit import ColumnChange
from seatunnel_core.kit.continuity import TargetStatus
from seatunnel_core.kit.messages import warn_about_job
from seatunnel_core.kit.options import above_partitions
from seatunnel_core.kit.save_modes import SaveModes

log = logging.getLogger("seatunnel.file")

OptionsT = TypeVar("OptionsT", bound=FileSinkOptions)


class FileSink(Sink[OptionsT]):
    """The file sink on any filesystem.

    A subclass names the source of the same filesystem, and adds its options.
    """

    source_class: ClassVar[type[FileSource[Any]]]

    @cached_property
    def _system(self) -> FileSystem:
        return self.create_system()

    def create_system(self) -> FileSystem:
        """The filesystem that the sink writes to. It opens no connection yet."""
        return self.source_class.system_class(self.options, self.job)

    @property
    def _overwrites_at_first_load(self) -> bool:
        return SaveModes.of(self.options, first_load=True).overwrites

    def get_caveat(self) -> str | None:
        return self._system.caveat

    def get_capabilities(self) -> Capabilities:
        modes = {*SchemaSaveMode, *DataSaveMode} - {DataSaveMode.CUSTOM_PROCESSING}
        # Rows with other columns go to new files. The pieces of binary files have fixed columns.
        changes = frozenset() if self.options.file_format_type == "binary" else frozenset(ColumnChange)
        return Capabilities(
            Guarantee.EXACTLY_ONCE,
            save_modes=frozenset(modes),
            column_changes=changes,
            starts_tables_alone=True,
        )

    def suits_any_parallelism(self) -> bool:
        # Whoever reads these formats reads a whole folder. Other files are often expected one by one.
        options = self.options
        is_named_apart = "${transactionId}" in options.file_name_expression and not options.single_file_mode
        return is_named_apart and options.file_format_type in ("parquet", "orc")

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        return [self._system.dataset(self.options_for(table).path, self.options.file_format_type)]

    def check_config(self) -> None:
        options = self.options
        self._system.resolve(options.path)
        if options.compact:
            check_can_compact(options)
        if (codec := usable_codec(options)) != options.compress_codec:
            asked, kind = options.compress_codec, options.file_format_type
            message = f"{kind} files cannot be written with {asked}, so compress_codec is {codec}."
            warn_about_job(ConfigError(message, option="compress_codec"))
        if options.file_format_type == "binary" and options.partition_by:
            raise ConfigError("binary files keep their own paths. Remove this option.", option="partition_by")
        if options.partition_by and (expression := options.partition_dir_expression):
            numbers = [int(number) for number in re.findall(r"\$\{[kv](\d+)\}", expression)]
            missing = [name for n, name in enumerate(options.partition_by) if f"${{v{n}}}" not in expression]
            if max(numbers, default=0) >= len(options.partition_by):
                raise ConfigError(
                    "it counts past the end of partition_by.", option="partition_dir_expression"
                )
            if missing and not options.is_partition_field_write_in_file:
                raise ConfigError(
                    f"the values of {missing[0]!r} would be in neither the folders nor the files. "
                    "Add its ${vN}, or set is_partition_field_write_in_file = true.",
                    option="partition_dir_expression",
                )

    def check_table(self, table: Table) -> None:
        if self.options.file_format_type == "binary":
            check_pieces(table)
        else:
            self._layout(table)

    def check_window(self, window: Window) -> None:
        if not window.is_named_by(self.options.path):
            message = "each partition needs a folder of its own. End the path with /${partition_key}."
            raise ConfigError(message, option="path")

    def written_part(self, table: Table) -> Table:
        chosen = self.options.sink_columns
        return table.select(chosen, "sink_columns") if chosen else table

    def create_source(self, table: Table) -> FileSource[Any]:
        written, wanted = self.options_for(table), self.source_class.options_class
        shared = wanted.model_fields.keys() & written.model_fields_set
        options = {wanted.model_fields[name].alias or name: getattr(written, name) for name in shared}
        options |= {"encoding": written.encoding, "file_format_type": written.file_format_type}
        options.pop("compress_codec", None)  # it is detected
        if not self.job.window:
            options["path"] = above_partitions(written.path).as_posix()
        if written.file_format_type not in ("parquet", "orc", "binary") and table.columns:
            columns = table.select(self._layout(table).names).columns
            options["schema"] = {"fields": {column.name: type_name(column.type) for column in columns}}
        if written.file_format_type in ("csv", "text", "excel"):
            has_header = written.enable_header_write or written.file_format_type == "excel"
            options |= {"csv_use_header_line": False, "skip_header_row_number": int(has_header)}
            options["field_delimiter"] = written.field_delimiter or {"csv": ","}.get(written.file_format_type)
        return self.source_class(wanted.model_validate(options), self.job)

    def prepare(self) -> None:
        for table in self.tables:
            options, folder = self.options_for(table), self._folder(table)
            refuse_unset_variables(self.job.fill(options.path))
            if re.search(r"^\.|^$|[/\0]|\$\{", file_stem(options, "T") + (options.filename_extension or "")):
                message = "a file's name cannot start with a dot, or hold a slash or an unknown ${...}."
                raise ConfigError(message, option="file_name_expression")
            self._system.check_folder(folder, overwrite=self._overwrites_at_first_load)

    def check_target(self, transaction: Transaction) -> None:
        modes = SaveModes.of(self.options, first_load=True)
        for folder in (self._folder(table) for table in self.tables if transaction.starts(table.id)):
            name = f"folder {self._system.label(folder)}"
            if self._system.exists(folder):
                modes.check_existing(name, partial(self._has_files, folder))
            else:
                modes.check_missing(name, appears_by_itself=True)

    def _has_files(self, folder: PurePath) -> bool:
        return any(self._system.files(folder, follow_links=False))

    def inspect_targets(self, transaction: Transaction) -> Mapping[TableId, TargetStatus]:
        if not transaction.lineage:
            return {}
        folders = {table.id: self._folder(table) for table in self.tables}
        statuses = {
            folder: markers.inspect_folder(self._system, folder, transaction)
            for folder in set(folders.values())
        }
        return {table: statuses[folder] for table, folder in folders.items()}

    def take_baselines(self, transaction: Transaction, tables: Collection[TableId]) -> Mapping[TableId, str]:
        wanted = (table for table in self.tables if table.id in tables)
        return {table.id: baseline_of(files_in(self._system, self._folder(table))) for table in wanted}

    def find_obstacle_to_resuming(self) -> str | None:
        if self.options.single_file_mode:
            return "has single_file_mode, and each savepoint ends a file"
        return None

    def can_combine_again(self, transaction: Transaction) -> bool:
        return not self.options.create_empty_file_when_no_data  # which is staged at the gate

    def create_writer(self, context: WriterContext) -> SinkWriter:
        if self.options.file_format_type == "binary":
            return CopyWriter(context, self._system, self._folder)
        return FileWriter(context, self._system.staging(context.name), self._layout)

    def create_aggregated_committer(self, transaction: Transaction) -> SinkAggregatedCommitter:
        folders = {table.id: self._folder(table) for table in self.tables}
        starting = {folder for table, folder in folders.items() if transaction.starts(table)}
        merger = None
        if self.options.compact:
            # Only now, so that a job of another format does not load Parquet's modules.
            from seatunnel_connectors.file.sink.compaction.merger import Merger

            merger = Merger(self._system, transaction, self.options)
        return FileCommitter(
            self._system,
            transaction,
            folders,
            overwritten=starting if self._overwrites_at_first_load else set(),
            empty_files=partial(self._stage_empty, transaction),
            merger=merger,
        )

    def _stage_empty(self, transaction: Transaction, written: set[str]) -> Json:
        options = self.options
        starting = [table for table in self.tables if transaction.starts(table.id)]
        if not (options.create_empty_file_when_no_data and starting) or options.file_format_type == "binary":
            return []
        # Under the number of an attempt that no subtask has.
        context = WriterContext(transaction, subtask=0, attempt=-1)
        writer = FileWriter(context, self._system.staging(context.name), self._layout)
        for table in starting:
            if table.columns and str(table.id) not in written and table.id not in self.left_out:
                writer.start_empty_file(table)
        return writer.prepare_commit()

    def discard_staged(self, transaction: Transaction) -> None:
        for folder in set(map(self._folder, self.tables)):
            self._system.discard_staging(folder, transaction)
            if self._overwrites_at_first_load:
                markers.release(self._system, folder, transaction)

    def _layout(self, table: Table) -> Layout:
        return Layout(self.options_for(table), table, self._folder(table))

    def _folder(self, table: Table) -> PurePath:
        names = (table.id.database, table.id.schema, table.id.name)
        if "${" in self.options.path and any(name and re.search(r"^\.|[/\\\0]", name) for name in names):
            raise ConfigError(f"the table name {str(table.id)!r} cannot be part of a path.", option="path")
        return self._system.resolve(self.options_for(table).path)


class LocalFileSink(FileSink[FileSinkOptions]):
    """Writes files of any of the formats, staged out of sight and renamed at the commit."""

    source_class = LocalFileSource


class BadRowsOptions(FileSinkOptions):
    """The options of the sink behind `env.bad_rows`, of which a job gives only the path."""

    file_format_type: FileFormat = option("json", doc="The files' format.")


class BadRowsSink(FileSink[BadRowsOptions]):
    """Keeps the rows that a job sets aside, as JSON lines in a local folder."""

    source_class = LocalFileSource
