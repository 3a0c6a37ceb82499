"""Times with more digits than Python keeps. DuckDB's nanoseconds stand in for Oracle and SQL Server.

Our statements are translated for it, and the rows come back through its driver, which cuts them as theirs do.
"""

import datetime as dt
from contextlib import nullcontext
from types import SimpleNamespace

import duckdb
import pyarrow as pa
import pytest
import sqlalchemy as sa
import sqlglot

from seatunnel_connectors.jdbc.dialects.generic.connection import AlchemyConnection
from seatunnel_connectors.jdbc.source.ranges import select_bound
from seatunnel_core.api import BadValueError, Column, ConfigError

URLS = {"oracle": "oracle:thin:@h:1:XE", "tsql": "sqlserver://h"}
SPELLINGS = {
    "oracle": "LTRIM(TO_CHAR(CAST({} AS TIMESTAMP(9)), 'SYYYY-MM-DD HH24:MI:SS.FF9'))",
    "tsql": "CONVERT(VARCHAR(40), {}, 121)",
}
FINE = "2027-01-02 03:04:05.1234567"
AT = Column("at", pa.timestamp("us"))


class StandIn(AlchemyConnection):
    def __init__(self, database, code):
        self.database, self.code = database, code
        self.server = duckdb.connect(config={"autoinstall_known_extensions": False})

    def explained(self):
        return nullcontext()

    def type_codes(self, sql):
        return [self.code]

    def rows(self, sql):
        return self.run(sql).fetchall()

    def run(self, sql, **options):
        name = '"at"' if self.database == "oracle" else "[at]"
        for spelling in (SPELLINGS[self.database], "TO_CHAR({})"):
            sql = sql.replace(spelling.format(name), f"CAST({name} AS TEXT)")
        sql = sqlglot.transpile(sql, self.database, "duckdb")[0]
        return self.server.cursor().execute(sql)


@pytest.fixture(params=URLS)
def database(request, project):
    source = f'Jdbc {{ url = "jdbc:{URLS[request.param]}", table_path = t }}'
    dialect = project.plan(source, "Console {}").steps[0].plugin.dialect
    dialect.client.engine = sa.create_mock_engine(dialect.client.address, None)
    code = SimpleNamespace(name="DB_TYPE_TIMESTAMP") if request.param == "oracle" else dt.datetime
    connection = StandIn(request.param, code)
    connection.server.execute(f"CREATE TABLE t AS SELECT TIMESTAMP_NS '{FINE}' AS \"at\"")
    return dialect, connection


def read(dialect, connection, column):
    ((array,),) = dialect.reader.fetch(connection, "SELECT * FROM t", [column])
    return dialect.types.decode(array, column).to_pylist()


def test_a_seventh_digit_is_kept_as_text_or_refused(database):
    dialect, connection = database
    assert read(dialect, connection, Column("at", pa.string())) == [FINE]
    assert select_bound(dialect, connection, AT, "SELECT * FROM t") == FINE
    with pytest.raises(BadValueError):
        read(dialect, connection, AT)
    connection.server.execute(f"UPDATE t SET \"at\" = '{FINE[:-1]}'")
    assert read(dialect, connection, AT) == [dt.datetime.fromisoformat(FINE[:-1])]


def test_a_time_that_the_driver_does_not_announce_is_refused(database):
    dialect, connection = database
    connection.code = None
    with pytest.raises(ConfigError, match=r"CAST\(at AS VARCHAR"):
        read(dialect, connection, Column("at", pa.string()))


@pytest.mark.parametrize("database", ["oracle"], indirect=True)
def test_a_zoned_column_of_a_query_is_an_instant(database):
    dialect, connection = database
    zoned = SimpleNamespace(name="DB_TYPE_TIMESTAMP_TZ")
    connection.run = lambda sql: type(
        "Result", (list,), {"keys": lambda _: ["at"], "cursor": SimpleNamespace(description=[("at", zoned)])}
    )([(dt.datetime(2027, 1, 2),)])
    (column,) = dialect.catalog.describe_query(connection, "SELECT * FROM t", None)
    assert column.type == pa.timestamp("us", "UTC") and "SYS_EXTRACT_UTC" in dialect.sql.bound("at", column)
    assert dialect.types.decode(pa.array([FINE[:-1]]), column).to_pylist() == [
        dt.datetime(2027, 1, 2, 3, 4, 5, 123456, dt.UTC)
    ]
