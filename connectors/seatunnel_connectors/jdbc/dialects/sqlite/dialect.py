"""SQLite, through Python's own driver."""

from __future__ import annotations

from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.sqlite.catalog import SqliteCatalog
from seatunnel_connectors.jdbc.dialects.sqlite.client import SqliteClient
from seatunnel_connectors.jdbc.dialects.sqlite.ddl import SqliteDdl
from seatunnel_connectors.jdbc.dialects.sqlite.loading import SqliteLoader
from seatunnel_connectors.jdbc.dialects.sqlite.reading import SqliteReader
from seatunnel_connectors.jdbc.dialects.sqlite.sql import SqliteSql
from seatunnel_connectors.jdbc.dialects.sqlite.staging import SqliteStaging
from seatunnel_connectors.jdbc.dialects.sqlite.types import SqliteTypes


class SqliteDialect(Dialect):
    """The dialect of `jdbc:sqlite:`."""

    client_class = SqliteClient
    sql_class = SqliteSql
    types_class = SqliteTypes
    catalog_class = SqliteCatalog
    reader_class = SqliteReader
    ddl_class = SqliteDdl
    loader_class = SqliteLoader
    staging_class = SqliteStaging
