"""The LocalFile sink."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from seatunnel_connectors.file.commit import FileCommitter
from seatunnel_connectors.file.copies import CopyWriter, check_pieces
from seatunnel_connectors.file.names import file_stem, usable_codec
from seatunnel_connectors.file.options import FileSinkOptions, FileSourceOptions
from seatunnel_connectors.file.paths import data_files, refuse_unset_variables
from seatunnel_connectors.file.source import LocalFileSource
from seatunnel_connectors.file.writer import FileWriter, Layout
from seatunnel_connectors.staging import discard_staging, nearest_existing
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
    Transaction,
    Window,
    WriterContext,
    type_name,
)
from seatunnel_core.api.window import above_partitions

log = logging.getLogger("seatunnel.file")


class LocalFileSink(Sink[FileSinkOptions]):
    """Writes files of any of the formats, staged out of sight and renamed into place at the commit."""

    def get_capabilities(self) -> Capabilities:
        modes = {*SchemaSaveMode, *DataSaveMode} - {DataSaveMode.CUSTOM_PROCESSING}
        return Capabilities(Guarantee.EXACTLY_ONCE, save_modes=frozenset(modes))

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        return [Dataset.at_path(self.job, self.options_for(table).path, self.options.file_format_type)]

    def check_config(self) -> None:
        options = self.options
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

    def create_source(self, table: Table) -> LocalFileSource:
        written = self.options_for(table)
        shared = FileSourceOptions.model_fields.keys() & FileSinkOptions.model_fields.keys()
        options = {name: getattr(written, name) for name in shared & written.model_fields_set}
        options |= {"encoding": written.encoding, "file_format_type": written.file_format_type}
        options.pop("compress_codec", None)  # it is detected
        if not self.job.window:
            options["path"] = str(above_partitions(written.path))
        if written.file_format_type not in ("parquet", "orc", "binary") and table.columns:
            columns = table.select(self._layout(table).names).columns
            options["schema"] = {"fields": {column.name: type_name(column.type) for column in columns}}
        if written.file_format_type in ("csv", "text", "excel"):
            has_header = written.enable_header_write or written.file_format_type == "excel"
            options |= {"csv_use_header_line": False, "skip_header_row_number": int(has_header)}
            options["field_delimiter"] = written.field_delimiter or {"csv": ","}.get(written.file_format_type)
        return LocalFileSource(FileSourceOptions.model_validate(options), self.job)

    def prepare(self) -> None:
        if (codec := usable_codec(self.options)) != self.options.compress_codec:
            asked, kind = self.options.compress_codec, self.options.file_format_type
            log.warning("%s files cannot be written with %s, so compress_codec is %s", kind, asked, codec)
        for table in self.tables:
            options, folder = self.options_for(table), self._folder(table)
            refuse_unset_variables(self.job.fill(options.path))
            if re.search(r"^\.|^$|[/\0]|\$\{", file_stem(options, "T") + (options.filename_extension or "")):
                message = "a file's name cannot start with a dot, or hold a slash or an unknown ${...}."
                raise ConfigError(message, option="file_name_expression")
            existing = nearest_existing(folder)
            if not existing.is_dir() or not os.access(existing, os.W_OK):
                raise ConfigError(f"{existing} is not a writable folder. Choose another path.", option="path")
            if options.overwrites and self.job.folder.resolve().is_relative_to(folder.resolve()):
                raise ConfigError(
                    f"overwriting {folder} would delete the job file. Choose a subfolder.", option="path"
                )

    def check_target(self, transaction: Transaction) -> None:
        for folder in map(self._folder, self.tables if transaction.first_load else ()):
            if not folder.exists():
                if self.options.schema_save_mode is SchemaSaveMode.ERROR_WHEN_SCHEMA_NOT_EXIST:
                    raise ConfigError(f"{folder} does not exist. Create it.", option="schema_save_mode")
            elif (
                self.options.data_save_mode is DataSaveMode.ERROR_WHEN_DATA_EXISTS
                and not self.options.overwrites
                and any(data_files(folder, follow_links=False))
            ):
                raise ConfigError(f"{folder} already holds files. Move them away.", option="data_save_mode")

    def create_writer(self, context: WriterContext) -> SinkWriter:
        if self.options.file_format_type == "binary":
            return CopyWriter(context, self._folder)
        return FileWriter(context, self._layout)

    def create_aggregated_committer(self, transaction: Transaction) -> SinkAggregatedCommitter:
        folders = list(dict.fromkeys(map(self._folder, self.tables)))
        overwrite = transaction.first_load and self.options.overwrites
        return FileCommitter(
            folders, overwrite=overwrite, empty_files=partial(self._stage_empty, transaction)
        )

    def _stage_empty(self, transaction: Transaction, written: set[str]) -> Json:
        options = self.options
        if (
            not (options.create_empty_file_when_no_data and transaction.first_load)
            or options.file_format_type == "binary"
        ):
            return []
        # Under the number of an attempt that no subtask has.
        writer = FileWriter(WriterContext(transaction, subtask=0, attempt=-1), self._layout)
        for table in self.tables:
            if table.columns and str(table.id) not in written and table.id not in self.left_out:
                writer.start_empty_file(table)
        return writer.prepare_commit()

    def discard_staged(self, transaction: Transaction) -> None:
        for folder in set(map(self._folder, self.tables)):
            discard_staging(folder, transaction)

    def _layout(self, table: Table) -> Layout:
        return Layout(self.options_for(table), table, self._folder(table))

    def _folder(self, table: Table) -> Path:
        names = (table.id.database, table.id.schema, table.id.name)
        if "${" in self.options.path and any(name and re.search(r"^\.|[/\\\0]", name) for name in names):
            raise ConfigError(f"the table name {str(table.id)!r} cannot be part of a path.", option="path")
        return self.job.resolve(self.options_for(table).path)
