"""PostgreSQL, through psycopg."""

from __future__ import annotations

from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.postgres.catalog import PostgresCatalog
from seatunnel_connectors.jdbc.dialects.postgres.client import PostgresClient
from seatunnel_connectors.jdbc.dialects.postgres.ddl import PostgresDdl
from seatunnel_connectors.jdbc.dialects.postgres.loading import PostgresLoader
from seatunnel_connectors.jdbc.dialects.postgres.reading import PostgresReader
from seatunnel_connectors.jdbc.dialects.postgres.sql import PostgresSql
from seatunnel_connectors.jdbc.dialects.postgres.staging import PostgresStaging
from seatunnel_connectors.jdbc.dialects.postgres.types import PostgresTypes


class PostgresDialect(Dialect):
    """The dialect of `jdbc:postgresql:`."""

    client_class = PostgresClient
    sql_class = PostgresSql
    types_class = PostgresTypes
    catalog_class = PostgresCatalog
    reader_class = PostgresReader
    ddl_class = PostgresDdl
    loader_class = PostgresLoader
    staging_class = PostgresStaging

    client: PostgresClient
    catalog: PostgresCatalog
