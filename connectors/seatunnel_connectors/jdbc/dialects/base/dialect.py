"""A dialect: all that differs between databases. The source and the sink are written against it alone."""

from __future__ import annotations

from typing import ClassVar

from seatunnel_connectors.jdbc.dialects.base.catalog import Catalog
from seatunnel_connectors.jdbc.dialects.base.client import Client
from seatunnel_connectors.jdbc.dialects.base.ddl import Ddl
from seatunnel_connectors.jdbc.dialects.base.loading import Loader
from seatunnel_connectors.jdbc.dialects.base.reading import Reader
from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_connectors.jdbc.dialects.base.staging import Staging
from seatunnel_connectors.jdbc.dialects.base.types import Types
from seatunnel_connectors.jdbc.options import ConnectionOptions
from seatunnel_core.api import JobContext, TableId


class Dialect:
    """One database's parts, wired together. A subclass only names the class of each.

    Each part is given those before it that it needs, and none knows the whole. A dialect is made whenever a
    job is planned, so making one must not connect or import a driver. See docs/writing-dialects.md.
    """

    client_class: ClassVar[type[Client]]
    sql_class: ClassVar[type[Sql]] = Sql
    types_class: ClassVar[type[Types]]
    catalog_class: ClassVar[type[Catalog]]
    reader_class: ClassVar[type[Reader]]
    ddl_class: ClassVar[type[Ddl]] = Ddl
    loader_class: ClassVar[type[Loader]] = Loader
    staging_class: ClassVar[type[Staging]]

    def __init__(self, options: ConnectionOptions, job: JobContext) -> None:
        self.options = options
        self.job = job
        self.private_columns: dict[TableId, frozenset[str]] = {}
        """As a source's `keep_private` has heard them. No table is cut into ranges by one."""
        self.client = self.client_class(options, job)
        self.sql = self.sql_class(self.client)
        self.types = self.types_class(self.sql)
        self.catalog = self.catalog_class(self.client, self.sql, self.types)
        self.reader = self.reader_class(self.client, self.sql, self.catalog)
        self.ddl = self.ddl_class(self.sql, self.types)
        self.loader = self.loader_class(self.client, self.sql)
        self.staging = self.staging_class(self.client, self.sql, self.types, self.catalog, self.ddl)
