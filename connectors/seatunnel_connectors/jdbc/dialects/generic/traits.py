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
class FineTimes:
    """The SQL for a database that keeps more than the six digits of a second that Python does."""

    timestamp: str
    """Spells a timestamp with no zone as ISO text, with every digit."""
    time: str = "{}"
    beyond_six: str | None = None
    """The condition on which a value has a further digit."""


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
    """Selects an instant as its time in UTC, for `fine_times` or a driver that would drop its offset."""
    fine_times: FineTimes | None = None
    unfolded: str | None = None
    """Makes a text key compare by its bytes, whatever its collation and its padding."""
    key_characters: int | None = None
    """How many characters the text columns of one key may have together."""
    referrers: str | None = None
    """A query for the foreign keys to `{schema}.{table}`: the schema and the name of the table that has each,
    and its rule for a delete.
    """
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
_MSSQL_TEXT = "CONVERT(VARCHAR(40), {}, 121)"
_ISO = "YYYY-MM-DD HH24:MI:SS.FF"
_MYSQL = Traits(
    unfolded="CAST(CONVERT({} USING utf8mb4) AS BINARY)",  # a stage may have another character set
    referrers="SELECT constraint_schema, table_name, delete_rule "
    "FROM information_schema.referential_constraints "
    "WHERE unique_constraint_schema = {schema} AND referenced_table_name = {table}",
)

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
        unfolded="({} || x'2E')",
        key_characters=380,  # what fits a page of the default size, in UTF-8
        referrers="SELECT NULL, TRIM(c.rdb$relation_name), TRIM(r.rdb$delete_rule) "
        "FROM rdb$ref_constraints r "
        "JOIN rdb$relation_constraints c ON c.rdb$constraint_name = r.rdb$constraint_name "
        "JOIN rdb$relation_constraints p ON p.rdb$constraint_name = r.rdb$const_name_uq "
        "WHERE p.rdb$relation_name = {table}",
    ),
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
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
        referrers="SELECT n.nspname, c.relname, CASE WHEN f.confdeltype IN ('a', 'r') THEN 'RESTRICT' "
        "ELSE 'CASCADE' END FROM pg_constraint f JOIN pg_class c ON c.oid = f.conrelid "
        "JOIN pg_namespace n ON n.oid = c.relnamespace WHERE f.contype = 'f' AND NOT c.relispartition "
        "AND f.confrelid = to_regclass(quote_ident({schema}) || '.' || quote_ident({table}))",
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
        fine_times=FineTimes(
            f"LTRIM(TO_CHAR(CAST({{}} AS TIMESTAMP(9)), 'S{_ISO}9'))",
            beyond_six="TO_CHAR(CAST({} AS TIMESTAMP(9)), 'FF9') NOT LIKE '%000'",
        ),
        referrers="SELECT c.owner, c.table_name, c.delete_rule FROM all_constraints c JOIN all_constraints p "
        "ON p.owner = c.r_owner AND p.constraint_name = c.r_constraint_name "
        "WHERE c.status = 'ENABLED' AND p.owner = {schema} AND p.table_name = {table}",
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
        in_utc="CAST(SWITCHOFFSET({}, '+00:00') AS DATETIME2)",
        fine_times=FineTimes(_MSSQL_TEXT, _MSSQL_TEXT, f"{_MSSQL_TEXT} LIKE '%.______[1-9]%'"),
        unfolded="CAST({} AS VARBINARY(1700))",
        referrers="SELECT OBJECT_SCHEMA_NAME(parent_object_id), OBJECT_NAME(parent_object_id), "
        "delete_referential_action_desc FROM sys.foreign_keys WHERE is_disabled = 0 "
        "AND referenced_object_id = OBJECT_ID(QUOTENAME(N{schema}) + '.' + QUOTENAME(N{table}))",
        session=("SET DATEFORMAT ymd",),
        database="several",
    ),
    "db2": Traits(
        limit=_FETCH,
        merge="standard",
        fine_times=FineTimes(f"VARCHAR_FORMAT({{}}, '{_ISO}12')"),
        unfolded="({} || '.')",
        database="schema",
    ),
    "hana": Traits(
        merge="standard",
        fine_times=FineTimes(f"TO_VARCHAR(TO_TIMESTAMP({{}}), '{_ISO}7')"),
        snapshot="SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        has_savepoints=False,
        database="schema",
    ),
    "snowflake": Traits(
        sqlglot_name="snowflake",
        merge="standard",
        instant="CAST({} || ' +00:00' AS TIMESTAMP_TZ)",
        in_utc="CAST(CONVERT_TIMEZONE('UTC', {}) AS TIMESTAMP_NTZ)",
        fine_times=FineTimes(f"TO_CHAR({{}}, '{_ISO}9')", "TO_CHAR({}, 'HH24:MI:SS.FF9')"),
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
    "hive": Traits(
        sqlglot_name="hive",
        limit="{rows} {order} LIMIT {skip}, {count}",
        fine_times=FineTimes("CAST({} AS STRING)"),
        database="schema",
    ),
    "trino": Traits(
        sqlglot_name="trino",
        limit=_FETCH,
        in_utc="CAST({} AT TIME ZONE 'UTC' AS TIMESTAMP(12))",
        fine_times=FineTimes("CAST({} AS VARCHAR)", "CAST({} AS VARCHAR)"),
        database="several",
    ),
    "presto": Traits(
        sqlglot_name="presto", limit="{rows} {order} OFFSET {skip} LIMIT {count}", database="several"
    ),
}
"""By what a SQLAlchemy URL starts with, before any `+`."""
