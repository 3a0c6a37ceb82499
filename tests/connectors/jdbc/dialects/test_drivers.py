"""Databases for which there is no server: their SQL, and their real drivers where those are installed."""

import re
import socket
import threading
from contextlib import suppress

import pyarrow as pa
import pytest
import sqlalchemy as sa
import sqlglot

from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn, StoredTable
from seatunnel_connectors.jdbc.sink.rows.stage import TargetSql
from seatunnel_connectors.jdbc.sink.rows.target_rows import TargetRows
from seatunnel_connectors.jdbc.sink.staged import StagedRows, TableChanges
from seatunnel_connectors.jdbc.sink.steps import SOME_ROWS
from seatunnel_connectors.jdbc.sink.targets.target import ColumnMapping, Target
from seatunnel_core.api import Column, Key, Table, TableId
from seatunnel_core.kit.save_modes import SaveModes
from tests.support.project import fixed_rows

URLS = {
    "oracle": ("oracledb", "oracle:thin:@127.0.0.1:{}:XE"),
    "oracle by service": ("oracledb", "oracle:thin:@//127.0.0.1:{}/shop"),
    "oracle by descriptor": (
        "oracledb",
        "oracle:thin:@(DESCRIPTION=(ADDRESS=(PROTOCOL=TCPS)(HOST=127.0.0.1)(PORT={}))(CONNECT_DATA=(SID=x)))",
    ),
    "tsql": ("mssql_python", "sqlserver://127.0.0.1:{};encrypt=true;trustServerCertificate=true"),
    "db2": ("ibm_db_sa", "db2://127.0.0.1:{}/shop:currentSchema=S;"),
    "hana": ("sqlalchemy_hana", "sap://127.0.0.1:{}/?encrypt=false&currentSchema=S"),
    "snowflake": ("snowflake.sqlalchemy", "snowflake://127.0.0.1:{}/?db=d&warehouse=w&ssl=off"),
    "teradata": ("teradatasqlalchemy", "teradata://127.0.0.1/DBS_PORT={},DATABASE=d,SSLMODE=DISABLE"),
    "vertica": ("vertica_python", "vertica://127.0.0.1:{}/d?TLSmode=require"),
    "redshift": ("sqlalchemy_redshift", "redshift://127.0.0.1:{}/d?ssl=true"),
    "dameng": ("dmSQLAlchemy", "dm://127.0.0.1:{}?schema=S"),
    "iris": ("sqlalchemy_iris", "IRIS://127.0.0.1:{}/USER"),
    "hive": ("pyhive", "hive2://127.0.0.1:{}/default"),
    "trino": ("trino", "trino://127.0.0.1:{}/c/s?SSL=true&timezone=UTC"),
    "presto": ("pyhive", "presto://127.0.0.1:{}/c/s?SSL=true"),
    "phoenix": ("phoenixdb", "phoenix:thin:url=http://127.0.0.1:{};serialization=PROTOBUF"),
}
TYPES = (pa.int64(), pa.string(), pa.binary(), pa.bool_(), pa.float64(), pa.timestamp("us", "UTC"))


def statements_of(project, url, mode):
    """Those that create a target, and apply a stage of changes to all of it."""
    block = f'Jdbc {{ url = "jdbc:{url}", table = t, table_mode = {mode}, primary_keys = [a] }}'
    sink = project.plan(fixed_rows("a = int", "1"), block).steps[-1].plugin
    dialect, names = sink.dialect, "abcdef"
    dialect.client.engine = sa.create_mock_engine(dialect.client.address, None)
    table = Table(TableId("t"), tuple(map(Column, names, TYPES)))
    columns = {
        c.name: StoredColumn(c.name, dialect.types.native_type(None, c, table.id, 0)) for c in table.columns
    }
    shape = StoredTable(tuple(columns.values()), (Key("", ("a",)),))
    mapping = ColumnMapping(table, sink.options, ("a",), columns)
    modes = SaveModes.of(sink.options, first_load=False)
    target = Target(table.id, sink.options, modes, shape, shape=shape, mappings=[mapping], is_whole=True)
    stage = StagedRows(TableId("s"), "s", list(names), mapping.native_types, [0], [], 9, True, True)
    steps = TargetRows(
        TargetSql(dialect, target, table.id, 1), {table.id: TableChanges(stages=[stage])}
    ).in_turn()
    probe = dialect.sql.limited("SELECT 1 FROM t", 1)
    return [*dialect.ddl.create_table(table.id, shape), probe, *(s.sql.replace(SOME_ROWS, "") for s in steps)]


@pytest.mark.parametrize("mode", ["mirror", "soft_delete", "history"])
@pytest.mark.parametrize("database", ["oracle", "tsql"])
def test_the_sql_has_nothing_that_the_database_lacks(project, database, mode):
    for statement in statements_of(project, URLS[database][1].format(1), mode):
        parsed = sqlglot.parse_one(statement, dialect=database)
        assert not isinstance(parsed, sqlglot.exp.Command)
        assert not re.search(r"\b(LIMIT|TRUE|FALSE|CONFLICT)\b|\bAS (kept|staged|tmp|found)\b", statement)
        assert not [
            one for one in parsed.find_all(sqlglot.exp.If) if isinstance(one.args["true"], sqlglot.exp.Or)
        ]
        if database == "oracle":
            assert not re.search("MATCHED AND|THEN DELETE|;", statement)
        else:
            assert statement.endswith(";") == statement.startswith("MERGE")
            assert ("OFFSET 0" in statement) == ("ORDER BY (SELECT NULL)" in statement)


@pytest.mark.exhaustive
@pytest.mark.parametrize("database", URLS)
def test_the_real_driver_dials_the_address(project, monkeypatch, database):
    monkeypatch.setenv("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
    module, url = URLS[database]
    pytest.importorskip(module, reason=f"{module} is in no extra: install it to run this")
    heard = []
    with socket.create_server(("127.0.0.1", 0)) as port:

        def hang_up():
            with suppress(OSError):
                while True:
                    with port.accept()[0] as caller:
                        heard.append(caller.recv(1 << 16))

        threading.Thread(target=hang_up, daemon=True).start()
        access = "user = me, password = marker, connection_check_timeout_sec = 5"
        source = f'Jdbc {{ url = "jdbc:{url.format(port.getsockname()[1])}", {access}, table_path = t }}'
        message = project.error(source, "Console {}", env="job.retry.times = 0")
    assert heard and heard[0], message
    assert "cannot connect" in message and "marker" not in message
