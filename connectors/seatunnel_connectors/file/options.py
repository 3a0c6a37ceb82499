"""The options that the file source and sink have on every filesystem."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, ClassVar, Literal

from seatunnel_connectors.formats.files.registry import FileFormat
from seatunnel_connectors.formats.options import Codec, ReadOptions, WriteOptions
from seatunnel_core.api import DataSaveMode, Options, SchemaOptions, SchemaSaveMode, option


class _JoinsBases(Options):
    """Options that are joined with a filesystem's, and keep the aliases and the lists of both."""

    def __init_subclass__(cls, **named: Any) -> None:
        super().__init_subclass__(**named)
        bases = [vars(base) for base in reversed(cls.__mro__)]
        cls.aliases = {old: new for base in bases for old, new in base.get("aliases", {}).items()}
        cls.ignored = tuple(dict.fromkeys(key for base in bases for key in base.get("ignored", ())))
        cls.unsupported = {key: kept for base in bases for key, kept in base.get("unsupported", {}).items()}


class FileTableOptions(_JoinsBases, ReadOptions):
    """The options of one table of a file source."""

    aliases: ClassVar[Mapping[str, str]] = {"delimiter": "field_delimiter", "type": "file_format_type"}
    ignored: ClassVar[tuple[str, ...]] = (
        "excel_engine",
        "poi_excel_max_file_size",
        "enable_file_split",
        "file_split_size",
        "metalake_type",
        # These count only beside an option or a format that is refused.
        "scan_interval",
        "target_path",
        "target_hadoop_conf",
        "update_strategy",
        "compare_mode",
        "update_compare_parallelism",
        "update_compare_bulk_threshold",
        "backup_path",
        "retention_max_age",
        "retention_check_interval",
        "markdown_rag_metadata_enabled",
        "pdf_rag_metadata_enabled",
    )
    unsupported: ClassVar[Mapping[str, object]] = {
        "sync_mode": "full",
        "discovery_mode": "once",
        "start_mode": "earliest",
        "post_sync_action": "none",
    }

    path: str | None = option(None, min_length=1, doc="Required. A file, or a folder to read at every depth.")
    file_format_type: FileFormat | None = option(None, doc="Required. The files' format.")
    table_schema: SchemaOptions | None = option(
        None, key="schema", doc="The columns. Without it, the files tell."
    )
    file_filter_pattern: re.Pattern[str] | None = option(
        None, doc="A regex that whole file names must match, or with a `/` in it, whole paths."
    )
    file_filter_modified_start: datetime | None = option(
        None,
        doc="Read only files last changed at this time or later. It is local time, unless it has an offset.",
    )
    file_filter_modified_end: datetime | None = option(
        None, doc="The same, for files changed before this time."
    )
    recursive_file_scan: bool = option(True, doc="Read the files in subfolders too.")
    sort_files_by_modification_time: bool = option(False, doc="Take the newest files first.")
    read_partitions: list[str] = option([], doc="Read only paths that contain one of these strings.")
    parse_partition_from_path: bool = option(True, doc="Add a string column for each `name=value` folder.")
    filename_extension: str | None = option(None, doc="Read only the files whose names end so.")
    compress_codec: Literal[Codec, "snappy", "brotli", "zlib"] | None = option(
        None, doc="Of text, CSV, JSON and XML. The default is to detect it."
    )
    archive_compress_codec: Literal["none", "zip", "tar", "tar_gz", "gz"] | None = option(
        None, doc="The files are archives. The default is to go by their names."
    )


def several_tables() -> Any:
    """Declare `tables_configs`, which each filesystem's source does with its own class of table."""
    return option([], doc="Several tables, each with the options above.")


class FileSourceOptions(FileTableOptions):
    """The options of a file source: one table's, and those that hold for all its tables."""

    incremental: bool = option(
        False, doc="Read only the files that no earlier run has. Always so in a stream."
    )
    settle_seconds: float = option(
        1, ge=0, le=3600, doc="How long a new file must stay unchanged to be read."
    )
    tables_configs: list[FileTableOptions] = several_tables()


class FileSinkOptions(_JoinsBases, WriteOptions):
    """The options of a file sink."""

    aliases: ClassVar[Mapping[str, str]] = {"file_format": "file_format_type"}
    ignored: ClassVar[tuple[str, ...]] = (
        "have_partition",
        "custom_filename",
        "tmp_path",
        "is_enable_transaction",
        "multi_table_sink_replica",
        "max_rows_in_memory",
        "schema_evolution_enabled",
        "merge_update_event",
    )
    unsupported: ClassVar[Mapping[str, object]] = {
        "archive_compress_codec": "none",
        "file_exists_mode": None,
        "preserve_source_filename": False,
    }

    path: str = option(min_length=1, doc="The folder to write to. It may hold `${table_name}`.")
    file_format_type: FileFormat = option("csv", doc="The files' format.")
    sink_columns: list[str] = option([], doc="Write only these columns, in this order.")
    partition_by: list[str] = option([], doc="Columns whose values name subfolders.")
    partition_dir_expression: str | None = option(
        None, doc="The subfolders' form. The default is `${k0}=${v0}/...`."
    )
    is_partition_field_write_in_file: bool = option(False, doc="Keep the partition columns in the files too.")
    file_name_expression: str = option(
        "${transactionId}",
        doc="The start of each file's name. It may hold `${transactionId}`, `${now}`, `${uuid}`.",
    )
    filename_time_format: str = option(
        "yyyy.MM.dd", doc="How `${now}` is written, in UTC: y, M, d, H, m and s."
    )
    filename_extension: str | None = option(None, doc="The default follows the format and the codec.")
    batch_size: int = option(1_000_000, ge=1, doc="The most rows in one file.")
    sheet_max_rows: int | None = option(None, ge=1, doc="Excel: the most rows in a sheet, and so in a file.")
    single_file_mode: bool = option(False, doc="One file for each subtask, with no number or `batch_size`.")
    compact: bool = option(False, doc="Parquet: merge the small files that this sink's commits leave.")
    create_empty_file_when_no_data: bool = option(False, doc="Write a file even if there are no rows.")
    schema_save_mode: SchemaSaveMode = option(
        SchemaSaveMode.CREATE_SCHEMA_WHEN_NOT_EXIST, doc="What to do about the folder."
    )
    data_save_mode: DataSaveMode = option(
        DataSaveMode.APPEND_DATA, doc="What to do about the files in it. There is no CUSTOM_PROCESSING."
    )
