"""The options of the Jdbc source and sink."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import ClassVar, Literal

from pydantic import SecretStr

from seatunnel_core.api import DataSaveMode, Options, SchemaSaveMode, option
from seatunnel_core.kit.tables.modes import TableModeOptions
from seatunnel_core.kit.tables.per_table import TableEntry

_JVM_ONLY = (
    *("driver", "dialect", "int_type_narrowing"),
    *("decimal_type_narrowing", "connect_timeout_ms", "socket_timeout_ms"),
    *("kerberos_principal", "kerberos_keytab_path", "krb5_path"),  # they need use_kerberos, which is refused
)
_CREDENTIALS: Mapping[str, object] = {
    **dict.fromkeys(("metadata_datasource_id", "access_key_id", "secret_access_key", "region")),
    "use_kerberos": False,
}


class ConnectionOptions(Options):
    """How to reach a database. The source, the sink and change capture share these."""

    aliases: ClassVar = {"username": "user", "base-url": "url"}
    unsupported: ClassVar[Mapping[str, object]] = {**_CREDENTIALS, "handle_blob_as_string": False}

    url: str = option(doc="A JDBC URL, such as `jdbc:postgresql://localhost/shop`. It picks the dialect.")
    user: str | None = option(None, doc="The user, unless the URL names one.")
    password: SecretStr | None = option(None, doc="The user's password.")
    properties: dict[str, str] = option({}, doc="More of the URL's parameters.")
    timeout: float = option(
        30,
        key="connection_check_timeout_sec",
        gt=0,
        doc="Seconds to wait for a connection, a lock, or a server that has gone silent.",
    )


class JdbcOptions(ConnectionOptions):
    """What the source and the sink share, and change capture lacks."""

    aliases: ClassVar = {**ConnectionOptions.aliases, "compatibleMode": "compatible_mode"}
    unsupported: ClassVar[Mapping[str, object]] = _CREDENTIALS

    compatible_mode: str | None = option(
        None, doc="The mode of [a database that has several](other-databases.md#compatible-modes)."
    )


def compatible_mode(options: ConnectionOptions) -> str:
    """The option of that name in lower case. It is empty if it is not set."""
    return (options.compatible_mode or "").lower() if isinstance(options, JdbcOptions) else ""


class ReadOptions(Options):
    """What to read: the options of one entry of `table_list`, or of a source with one table."""

    ignored: ClassVar[tuple[str, ...]] = ("use_select_count", "skip_analyze")

    table_path: str | None = option(None, doc="The table to read, or the id for a `query`'s result.")
    query: str | None = option(None, doc="A SELECT to read instead.")
    use_regex: bool = option(False, doc="Take `table_path` as a pattern, and read every table that matches.")
    cursor_column: str | None = option(None, doc="Read only the rows that are new by this column.")
    partition_column: str | None = option(
        None, doc="Split by this column. The default is the first of the key."
    )
    partition_num: int | None = option(None, ge=1, doc="How many splits. The default is the parallelism.")
    partition_lower_bound: Decimal | None = option(None, doc="Read only rows from this value on.")
    partition_upper_bound: Decimal | None = option(None, doc="Read only rows up to this value, inclusive.")


class SourceTableEntry(TableEntry):
    """One block of the source's `per_table`."""

    cursor_column: str | None = option(None, doc="Its cursor. With null, it is read whole on every run.")
    cursor_lookback: float | None = option(None, ge=0, doc="Its look-back.")
    detect_deletes: bool | None = option(None, doc="Whether its keys are compared.")
    where_condition: str | None = option(None, doc="Its filter, in the place of the outer one.")
    primary_keys: list[str] | None = option(None, doc="Its key, in the place of the one that it declares.")
    columns: list[str] | None = option(None, min_length=1, doc="Read only these columns.")
    exclude_columns: list[str] | None = option(None, doc="Read all columns but these.")


class JdbcSourceOptions(ReadOptions, JdbcOptions):
    """The options of the Jdbc source."""

    ignored: ClassVar = (*_JVM_ONLY, *ReadOptions.ignored, "database", "fetch_size", "split.*")

    table_list: list[ReadOptions] = option([], doc="Several tables, each with `table_path` or `query`.")
    exclude_tables: list[str] = option([], doc="Patterns for tables that `use_regex` must not match.")
    per_table: list[SourceTableEntry] = option([], doc="Blocks with a `table`, and options of its own.")
    where_condition: str | None = option(None, doc="A filter for every table, starting with `where`.")
    split_size: int = option(8096, key="split.size", ge=1, doc="The fewest rows that are worth a split.")
    enable_concurrent_read: bool = option(True, doc="If false, every table is read as one split.")
    cursor_lookback: float = option(
        0,
        ge=0,
        doc="Look this far behind the cursor for late commits: seconds, or units of a number.",
    )
    cursor_nulls: Literal["READ", "SKIP", "FAIL"] = option(
        "READ", doc="What to do with rows whose cursor is NULL. READ delivers each once."
    )
    detect_deletes: bool = option(
        False, doc="Compare the keys of each table with a cursor too, so that removed rows arrive."
    )
    poll_interval: float = option(5, key="poll_interval_sec", gt=0, doc="Seconds between a stream's polls.")
    row_security: bool = option(False, doc="Say that reading only the rows that policies allow is meant.")
    text_columns: list[str] | None = option(
        None, doc="Read these as text, for values like `infinity`. The default is to find them in a sample."
    )
    handle_blob_as_string: bool = option(
        False, doc="Read BLOBs as UTF-8 text. Only [the general dialect](other-databases.md) does."
    )


class JdbcSinkOptions(TableModeOptions, JdbcOptions):
    """The options of the Jdbc sink."""

    aliases: ClassVar = {
        **JdbcOptions.aliases,
        "table_prefix": "tablePrefix",
        "table_suffix": "tableSuffix",
    }
    ignored: ClassVar = (
        *_JVM_ONLY,
        *("batch_size", "batch_interval_ms", "max_retries", "auto_commit", "use_copy_statement"),
        *("is_exactly_once", "xa_data_source_class_name", "max_commit_attempts", "transaction_timeout_sec"),
        *("is_primary_key_updated", "support_upsert_by_query_primary_key_exist", "multi_table_sink_replica"),
        *("oracle_insert_mode", "ducklake_bulk_write", "handle_blob_as_string"),
    )
    unsupported: ClassVar = {
        **JdbcOptions.unsupported,
        "support_upsert_by_insert_only": False,
        "ducklake_bulk_write_ignore_inherited_keys": False,
        "table_options": {},
        "multi_table_config": {},
        "multi_table_config.primary_keys": {},
    }

    database: str | None = option(None, doc="The database. SQLite and DuckDB ignore it.")
    database_schema: str | None = option(None, key="schema", doc="The schema, in a database that has them.")
    staging_schema: str | None = option(
        None, doc="The schema, or MySQL database, for the sink's own tables. The default is each target's."
    )
    table: str | None = option(None, doc="The table to write. The default is the input's name.")
    generate_sink_sql: bool = option(False, doc="Write to a table by column name. `table` implies it.")
    query: str | None = option(None, doc="A statement to run for each row instead, with `?` or `:column`.")
    primary_keys: list[str] | None = option(
        None, doc="Upsert and delete by these. The default is the input's key."
    )
    enable_upsert: bool = option(True, doc="If false, an inserted row whose key exists fails the job.")
    fast_load: bool = option(
        True, doc="If false, a large load goes like a small one: it swaps in no table, and skips no stage."
    )
    create_index: bool = option(True, doc="Give a new table the input's indexes.")
    field_ide: Literal["ORIGINAL", "UPPERCASE", "LOWERCASE"] = option(
        "ORIGINAL", doc="The case of column names."
    )
    table_prefix: str = option("", key="tablePrefix", doc="Put before the table's name.")
    table_suffix: str = option("", key="tableSuffix", doc="Put after the table's name.")
    schema_save_mode: SchemaSaveMode = option(
        SchemaSaveMode.CREATE_SCHEMA_WHEN_NOT_EXIST, doc="What to do about the table."
    )
    data_save_mode: DataSaveMode = option(DataSaveMode.APPEND_DATA, doc="What to do about the rows in it.")
    custom_sql: str | None = option(
        None, doc="With CUSTOM_PROCESSING: runs before the load, in its transaction."
    )
