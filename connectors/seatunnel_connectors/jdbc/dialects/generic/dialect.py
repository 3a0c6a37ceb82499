"""Any other database, through SQLAlchemy: row by row, in standard SQL."""

from __future__ import annotations

from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.generic.catalog import GenericCatalog
from seatunnel_connectors.jdbc.dialects.generic.client import GenericClient
from seatunnel_connectors.jdbc.dialects.generic.ddl import GenericDdl
from seatunnel_connectors.jdbc.dialects.generic.loading import GenericLoader
from seatunnel_connectors.jdbc.dialects.generic.reading import GenericReader
from seatunnel_connectors.jdbc.dialects.generic.sql import GenericSql
from seatunnel_connectors.jdbc.dialects.generic.staging import GenericStaging
from seatunnel_connectors.jdbc.dialects.generic.types import GenericTypes


class GenericDialect(Dialect):
    """The dialect of SQLAlchemy's URLs, and of the `jdbc:` URLs that are translated to those."""

    client_class = GenericClient
    sql_class = GenericSql
    types_class = GenericTypes
    catalog_class = GenericCatalog
    reader_class = GenericReader
    ddl_class = GenericDdl
    loader_class = GenericLoader
    staging_class = GenericStaging
