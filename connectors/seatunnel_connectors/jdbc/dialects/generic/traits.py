"""What the general dialect knows of a database beyond what SQLAlchemy tells: small pieces of its SQL."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

_FETCH = "{rows} {order} OFFSET {skip} ROWS FETCH NEXT {count} ROWS ONLY"
_BYTES = "CAST({0} AS {type}) = CAST({1} AS {type}) AND {size}({0}) = {size}({1})"


@dataclass(frozen=True)
class Versions:
    """The SQL that `soft_delete` and `history` need. See the methods of `Loader` that have these names."""

    to_instant: str
    to_microseconds: str
    same_text: str
    """Compares two texts exactly, whatever their collation, their padding and their size."""
    same_bytes: str
    tick: int = 1


@dataclass(frozen=True)
class Traits:
    """One database's ways. The defaults are those of a database of which nothing is known."""

    sqlglot_name: str | None = None
    limit: str = "{rows} {order} LIMIT {count} OFFSET {skip}"
    any_order: str = ""
    """Stands for the ORDER BY, where a limit needs one."""
    merge: Literal["standard", "oracle", "terminated"] | None = None
    """Oracle's MERGE filters by WHERE and cannot only delete. SQL Server's must end in a semicolon."""
    versions: Versions | None = None
    text: str = "{}"
    """This and the next four make a literal of their kind from one in quotes."""
    date: str = "DATE {}"
    time: str = "TIME {}"
    timestamp: str = "TIMESTAMP {}"
    instant: str = "TIMESTAMP {}"
    """It is given the time in UTC, with no offset."""
    in_utc: str = "{}"
    """Selects an instant, for a driver that would drop its offset."""
    unfolded: str | None = None
    session: tuple[str, ...] = ()
    """The statements that set a connection up."""
    snapshot: str | None = None
    """The statement that gives a transaction one view of the data, unless it has that anyway."""
    has_savepoints: bool = True
    database: Literal["only", "schema", "several"] = "only"
    """What a job's `database` names: the one that there is, a schema, or one of several on the server."""


def _as_bytes(native: str, size: str) -> str:
    """A comparison of bytes may pad the shorter side, so the sizes are compared too."""
    return _BYTES.replace("{type}", native).replace("{size}", size)


_FIREBIRD_BYTES = _as_bytes("BLOB SUB_TYPE BINARY", "OCTET_LENGTH")
_MSSQL_BYTES = _as_bytes("VARBINARY(MAX)", "DATALENGTH")
_EPOCH = "TIMESTAMP '1970-01-01 00:00:00'"
_ORACLE_AGE = f"SYS_EXTRACT_UTC({{0}}) - {_EPOCH}"

TRAITS: Mapping[str, Traits] = {
    "firebird": Traits(
        limit=_FETCH,
        merge="standard",
        versions=Versions(
            f"DATEADD(MILLISECOND, CAST({{0}} AS BIGINT) / 1000, {_EPOCH})",
            f"(CAST(DATEDIFF(MILLISECOND, {_EPOCH}, {{0}}) AS BIGINT) * 1000)",
            _FIREBIRD_BYTES,
            _FIREBIRD_BYTES,
            tick=1000,
        ),
        unfolded="({} || '.')",
    ),
    "postgresql": Traits(
        limit=_FETCH,
        merge="standard",
        versions=Versions(
            "(TIMESTAMPTZ 'epoch' + CAST({0} AS BIGINT) * INTERVAL '1 microsecond')",
            "CAST(EXTRACT(EPOCH FROM {0}) * 1000000 AS BIGINT)",
            'CAST({0} AS TEXT) COLLATE "C" = CAST({1} AS TEXT) COLLATE "C"',
            "{0} = {1}",
        ),
        instant="(TIMESTAMP {} AT TIME ZONE 'UTC')",
        session=("SET datestyle = 'ISO'",),
        snapshot="SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    ),
    "oracle": Traits(
        sqlglot_name="oracle",
        limit=_FETCH,
        merge="oracle",
        versions=Versions(
            # NUMTODSINTERVAL takes too few seconds for this century, so days and seconds go apart.
            f"FROM_TZ({_EPOCH} + NUMTODSINTERVAL(TRUNC(({{0}}) / 86400000000), 'DAY') "
            "+ NUMTODSINTERVAL(MOD({0}, 86400000000) / 1000000, 'SECOND'), '+00:00')",
            f"((((EXTRACT(DAY FROM {_ORACLE_AGE}) * 24 + EXTRACT(HOUR FROM {_ORACLE_AGE})) * 60 "
            f"+ EXTRACT(MINUTE FROM {_ORACLE_AGE})) * 60 + EXTRACT(SECOND FROM {_ORACLE_AGE})) * 1000000)",
            "DBMS_LOB.COMPARE(TO_CLOB({0}), TO_CLOB({1})) = 0",
            "DBMS_LOB.COMPARE(TO_BLOB({0}), TO_BLOB({1})) = 0",
        ),
        in_utc="SYS_EXTRACT_UTC({})",
        session=(
            "ALTER SESSION SET TIME_ZONE = '+00:00' NLS_DATE_FORMAT = 'YYYY-MM-DD HH24:MI:SS' "
            "NLS_TIMESTAMP_FORMAT = 'YYYY-MM-DD HH24:MI:SS.FF' "
            "NLS_TIMESTAMP_TZ_FORMAT = 'YYYY-MM-DD HH24:MI:SS.FF TZH:TZM'",
        ),
        snapshot="SET TRANSACTION READ ONLY",
    ),
    "mssql": Traits(
        sqlglot_name="tsql",
        limit=_FETCH,
        any_order="ORDER BY (SELECT NULL)",
        merge="terminated",
        versions=Versions(
            # DATEADD takes only 32 bits.
            "DATEADD(MICROSECOND, CAST({0} AS BIGINT) % 60000000, DATEADD(MINUTE, "
            "CAST({0} AS BIGINT) / 60000000, CAST('1970-01-01' AS DATETIMEOFFSET)))",
            "DATEDIFF_BIG(MICROSECOND, CAST('1970-01-01' AS DATETIMEOFFSET), {0})",
            _MSSQL_BYTES,
            _MSSQL_BYTES,
        ),
        # Plain text takes the column's type. As a DATETIME2, no literal would equal most DATETIMEs.
        text="N{}",
        date="{}",
        time="{}",
        timestamp="{}",
        instant="{}",
        unfolded="CAST({} AS VARBINARY(1700))",
        session=("SET DATEFORMAT ymd",),
        database="several",
    ),
    "db2": Traits(limit=_FETCH, merge="standard", unfolded="({} || '.')", database="schema"),
    "hana": Traits(
        merge="standard",
        snapshot="SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        has_savepoints=False,
        database="schema",
    ),
    "snowflake": Traits(
        sqlglot_name="snowflake",
        merge="standard",
        instant="CAST({} || ' +00:00' AS TIMESTAMP_TZ)",
        has_savepoints=False,
        database="several",
    ),
    "teradatasql": Traits(
        sqlglot_name="teradata",
        limit="{rows} QUALIFY ROW_NUMBER() OVER ({order}) BETWEEN {skip} + 1 AND {skip} + {count}",
        any_order="ORDER BY 1",
        session=("{fn teradata_nativesql}{fn teradata_autocommit_off}",),
        has_savepoints=False,
        database="schema",
    ),
    "vertica": Traits(database="several"),
    "redshift": Traits(sqlglot_name="redshift", has_savepoints=False, database="several"),
    "dm": Traits(merge="oracle", database="schema"),
    "hive": Traits(sqlglot_name="hive", limit="{rows} {order} LIMIT {skip}, {count}", database="schema"),
    "trino": Traits(sqlglot_name="trino", limit=_FETCH, database="several"),
    "presto": Traits(
        sqlglot_name="presto", limit="{rows} {order} OFFSET {skip} LIMIT {count}", database="several"
    ),
}
"""By what a SQLAlchemy URL starts with, before any `+`."""
