"""MySQL and MariaDB."""

from __future__ import annotations

from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.mysql.catalog import MySqlCatalog
from seatunnel_connectors.jdbc.dialects.mysql.client import MySqlClient
from seatunnel_connectors.jdbc.dialects.mysql.ddl import MySqlDdl
from seatunnel_connectors.jdbc.dialects.mysql.loading import MySqlLoader
from seatunnel_connectors.jdbc.dialects.mysql.reading import MySqlReader
from seatunnel_connectors.jdbc.dialects.mysql.sql import MySqlSql
from seatunnel_connectors.jdbc.dialects.mysql.staging import MySqlStaging
from seatunnel_connectors.jdbc.dialects.mysql.types import MySqlTypes


class MySqlDialect(Dialect):
    """The dialect of `jdbc:mysql:` and `jdbc:mariadb:`."""

    client_class = MySqlClient
    sql_class = MySqlSql
    types_class = MySqlTypes
    catalog_class = MySqlCatalog
    reader_class = MySqlReader
    ddl_class = MySqlDdl
    loader_class = MySqlLoader
    staging_class = MySqlStaging

    client: MySqlClient
