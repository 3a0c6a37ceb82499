"""What the source reads: its options turned into tables and queries."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from seatunnel_connectors.jdbc import sql_text, windows
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.base.client import EVERY_TABLE
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.stored import StoredTable
from seatunnel_connectors.jdbc.options import JdbcSourceOptions, ReadOptions
from seatunnel_connectors.jdbc.source.per_table import OwnOptions, column_named
from seatunnel_core.api import (
    Column,
    ConfigError,
    Key,
    SeaTunnelError,
    Table,
    TableId,
    TransientError,
    about_table,
)
from seatunnel_core.kit.messages import suggest

SAMPLE_ROWS = 50_000
_PLAIN_START = re.compile(r"(?:[\w-]+(?:\\\.|\[\.\]|\.(?![+?{])))*")


@dataclass(frozen=True)
class Read:
    """One table of the source. Until it is described it has no columns and no query."""

    table: Table
    options: ReadOptions
    query: str = ""
    cursor: Column | None = None
    has_children: bool = False
    cursor_lookback: float = 0
    detects_deletes: bool = False
    own_filter: str = ""
    """Its `where_condition` in `per_table`."""
    whole: TableId | None = None
    """The table, if the query is just `SELECT *` of it."""

    def within(self, pages: str) -> Read:
        """The read of a `whole` table, kept to one of `Reader.page_ranges`."""
        return replace(self, query=f"{self.query} WHERE {pages}")

    def select(self, dialect: Dialect, what: str, *conditions: str) -> str:
        """A query for `what`, over the rows of this read that meet all the conditions."""
        where = f" WHERE {' AND '.join(f'({condition})' for condition in conditions)}" if conditions else ""
        return f"SELECT {what} FROM {dialect.sql.subquery(self.query)}{where}"


def declared(dialect: Dialect, options: JdbcSourceOptions) -> list[Read]:
    """The reads that the options name, with no connection. A pattern gives one placeholder."""
    reads: list[Read] = []
    for entry in options.table_list or [options]:
        entry = entry.model_copy(
            update={"use_regex": (entry.use_regex or options.use_regex) and not entry.query}
        )
        if not options.enable_concurrent_read:
            entry = entry.model_copy(update={"partition_num": 1})
        if not entry.table_path and not entry.query:
            raise ConfigError("one of 'query', 'table_path' and 'table_list' is required. Add it.")
        if not entry.table_path:
            table_id = dialect.job.default_table_id
        elif entry.use_regex:
            table_id = placeholder(dialect, entry.table_path, [read.table.id for read in reads])
        else:
            table_id = dialect.catalog.parse_path(entry.table_path)
        reads.append(Read(Table(table_id), entry))
    return reads


def check_pattern(pattern: str, option: str) -> None:
    """Raise ConfigError unless an option's text is a regular expression."""
    try:
        re.compile(pattern)
    except re.error as error:
        raise ConfigError(f"this is not a regular expression: {error}.", option=option) from None


def placeholder(dialect: Dialect, pattern: str, taken: list[TableId], option: str = "table_path") -> TableId:
    """The id that stands for a pattern's tables: `*` in the schema or the database that it starts with."""
    check_pattern(pattern, option)
    start = next(_PLAIN_START.finditer(pattern))[0]
    names = re.findall(r"[\w-]+", start)[:2]
    if pattern[len(start) :].startswith("*"):
        names = names[:-1]  # in `shop.*` that may be the start of a table's name
    table_id = dialect.catalog.parse_path(".".join([*names, EVERY_TABLE]))
    while table_id in taken:
        table_id = replace(table_id, name=table_id.name + EVERY_TABLE)
    return table_id


def expand(dialect: Dialect, connection: Connection, read: Read) -> Iterator[Read]:
    """A read for each table that a pattern matches now, excluded or not."""
    if not read.options.use_regex:
        yield read
        return
    pattern = read.options.table_path or ""
    near = dialect.catalog.locate(connection, read.table.id)
    tables = [
        table
        for table in dialect.catalog.list_tables(connection, near)
        if not table.name.startswith(INTERNAL_PREFIX)
    ]
    matched = [table for table in tables if is_matched(dialect, pattern, table)]
    if not matched:
        hint = suggest("", map(str, tables[:20]), "tables")
        raise ConfigError(f"no table matches the pattern.{hint}", option="table_path")
    for table_id in sorted(matched, key=str):
        yield Read(Table(table_id), read.options)


def is_matched(dialect: Dialect, pattern: str, table: TableId) -> bool:
    """Whether a pattern fits any of a table's names."""
    return any(re.fullmatch(pattern, name) for name in dialect.catalog.spellings(table))


def describe_all(
    dialect: Dialect,
    connection: Connection,
    source: JdbcSourceOptions,
    reads: Sequence[tuple[Read, OwnOptions]],
) -> list[Read]:
    """Complete each read with its query, its columns and keys, and its cursor, as the database has them."""
    located = []
    for read, _ in reads:
        if not read.options.query:
            with about_table(read.table.id):
                located.append(dialect.catalog.locate(connection, read.table.id))
    tables = dialect.catalog.find_tables(connection, located)
    return [_describe(dialect, connection, source, read, own, tables) for read, own in reads]


def _describe(
    dialect: Dialect,
    connection: Connection,
    source: JdbcSourceOptions,
    read: Read,
    own: OwnOptions,
    tables: Mapping[TableId, StoredTable],
) -> Read:
    options = read.options
    table_id = read.table.id
    with about_table(table_id):
        query = options.query and sql_text.one_statement(dialect, options.query, "query")
        stored = None
        if not query:
            located = dialect.catalog.locate(connection, table_id)
            if not (stored := tables.get(located)):
                names = (table.name for table in dialect.catalog.list_tables(connection, located))
                hint = suggest(
                    table_id.name, [name for name in names if not name.startswith(INTERNAL_PREFIX)], "tables"
                )
                hint = hint or " Check the name and the user's privileges."
                raise ConfigError(f"the database has no table {table_id.name!r}.{hint}", option="table_path")
            selected = (
                dialect.sql.quote_all([c.name for c in stored.columns]) if stored.hides_columns else "*"
            )
            query = f"SELECT {selected} FROM {dialect.sql.quote_table(located)}"
        read = replace(read, query=windows.bind(dialect, query))
        if condition := own.get("where_condition", source.where_condition):
            condition = sql_text.one_statement(dialect, condition, own.option("where_condition"))
            read = replace(read, query=f"{read.select(dialect, '*')} {windows.bind(dialect, condition)}")
        table = _table(dialect, table_id, _columns(dialect, connection, read, stored, own), stored)
        if stored and stored.has_children:
            table = _without_repeated_keys(dialect, connection, read, table)
        if options.partition_column:
            key = dialect.sql.quote(column_named(table, options.partition_column, "partition_column").name)
            limits = ((">=", options.partition_lower_bound), ("<=", options.partition_upper_bound))
            if bounds := [f"{key} {operator} {bound:f}" for operator, bound in limits if bound is not None]:
                read = replace(read, query=read.select(dialect, "*", *bounds))
        cursor = _cursor(table, own.get("cursor_column", options.cursor_column or source.cursor_column), own)
        if cursor and (window := dialect.job.window):
            windows.check_column(cursor, window, "cursor_column")
            read = replace(read, query=read.select(dialect, "*", windows.condition(dialect, cursor, window)))
            cursor = None
        chosen = own.choose_columns(table, cursor)
        if chosen.names != table.names:
            read = replace(read, query=read.select(dialect, dialect.sql.quote_all(chosen.names)))
        table = chosen
        detects_deletes = bool(cursor and own.get("detect_deletes", source.detect_deletes))
        if detects_deletes and not table.key():
            raise ConfigError(
                f"table {table_id} has no key to find its removed rows by. In per_table, give it "
                "primary_keys, or set cursor_column = null or detect_deletes = false.",
                option=own.option("detect_deletes"),
            )
        as_text = _text_columns(dialect, connection, source, read, table)
        columns = tuple(replace(c, type=pa.string()) if c.name in as_text else c for c in table.columns)
        return replace(
            read,
            table=replace(table, columns=columns),
            cursor=cursor,
            whole=located if stored and read.query == query and not stored.has_children else None,
            has_children=bool(stored and stored.has_children),
            cursor_lookback=own.get("cursor_lookback", source.cursor_lookback) or 0,
            detects_deletes=detects_deletes,
            own_filter=str(own.get("where_condition", "")),
        )


def _cursor(table: Table, name: str | None, own: OwnOptions) -> Column | None:
    try:
        return column_named(table, name, own.option("cursor_column")) if name else None
    except ConfigError as error:
        entry = f'{{ table = "{table.id.name}", cursor_column = null }}'
        error.message += f" In per_table it can have another cursor, or with {entry} be read whole."
        raise


def _columns(
    dialect: Dialect, connection: Connection, read: Read, stored: StoredTable | None, own: OwnOptions
) -> list[Column]:
    try:
        return dialect.catalog.describe_query(connection, read.query, stored)
    except SeaTunnelError as error:
        if read.options.query and not isinstance(error, TransientError | ConfigError):
            error.option = "query"
            error.message += "" if "Grant it" in error.message else " Correct the query."
        elif own.get("where_condition", None) and not isinstance(error, TransientError | ConfigError):
            error.option = own.option("where_condition")
        raise


def _table(dialect: Dialect, table_id: TableId, columns: list[Column], stored: StoredTable | None) -> Table:
    if not stored:
        return Table(table_id, tuple(columns))
    known = {column.name: column for column in stored.columns}
    described = (
        replace(
            c,
            nullable=not known[c.name].required or dialect.types.may_read_null(c),
            comment=known[c.name].comment,
        )
        for c in columns
    )
    keys = (key for key in stored.keys if set(key.columns) <= {column.name for column in columns})
    return Table(table_id, tuple(described), tuple(keys), stored.comment)


def _without_repeated_keys(dialect: Dialect, connection: Connection, read: Read, table: Table) -> Table:
    """A parent's keys do not bind its children, and a sink that trusted one would merge different rows."""

    def repeats(key: Key) -> bool:
        present = (f"{dialect.sql.quote(name)} IS NOT NULL" for name in key.columns)
        groups = f"{read.select(dialect, '1', *present)} GROUP BY {dialect.sql.quote_all(key.columns)}"
        return bool(connection.rows(dialect.sql.limited(f"{groups} HAVING count(*) > 1", 1)))

    keys = tuple(key for key in table.keys if key.kind == "INDEX_KEY" or not repeats(key))
    return replace(table, keys=keys)


def _text_columns(
    dialect: Dialect, connection: Connection, source: JdbcSourceOptions, read: Read, table: Table
) -> set[str]:
    """The columns that hold values beyond Arrow's types, such as `infinity` or a zero date."""
    tests = {c.name: test for c in table.columns if (test := dialect.sql.special_values(c))}
    if source.text_columns is not None:
        return {name for name in tests if name in source.text_columns or "*" in source.text_columns}
    if not tests:
        return set()
    sample = dialect.sql.limited(read.select(dialect, dialect.sql.quote_all(list(tests))), SAMPLE_ROWS)
    any_of = " OR ".join(f"({test})" for test in tests.values())
    flags = ", ".join(f"max(CASE WHEN {test} THEN 1 ELSE 0 END)" for test in tests.values())
    found = connection.rows(f"SELECT {flags} FROM {dialect.sql.subquery(sample)} WHERE {any_of}")[0]
    return {name for name, flag in zip(tests, found, strict=True) if flag}
