"""The options that the Iceberg source and sink share: which catalog, and which table in it."""

from __future__ import annotations

import re
from typing import ClassVar
from urllib.parse import urlsplit

from seatunnel_connectors.lake.errors import TranslatedErrors
from seatunnel_connectors.lake.paths import check_name, local_path, resolve_location
from seatunnel_connectors.lake.settings import Settings
from seatunnel_connectors.lake.storage import S3Access, find_caveat
from seatunnel_core.api import ConfigError, Dataset, JobContext, Options, TableId, option

CONFIG = "iceberg.catalog.config"
translated_errors = TranslatedErrors(CONFIG)
_TYPES = ("hadoop", "sql", "rest", "hive", "glue")
_SQLITE = "sqlite:///"
_FROM_HADOOP = {
    "fs.s3a.endpoint": "s3.endpoint",
    "fs.s3a.endpoint.region": "s3.region",
    "fs.s3a.access.key": "s3.access-key-id",
    "fs.s3a.secret.key": "s3.secret-access-key",
    "fs.s3a.session.token": "s3.session-token",
}


class CatalogOptions(Options):
    """How to reach a catalog."""

    unsupported: ClassVar[dict[str, object]] = dict.fromkeys(
        ["iceberg.hadoop-conf-path", "kerberos_principal", "kerberos_keytab_path"]
    )
    ignored: ClassVar[tuple[str, ...]] = ("krb5_path",)

    catalog_name: str = option(
        "default", doc="The catalog's name. A `sql` catalog keeps its tables under it."
    )
    config: Settings = option(
        key=CONFIG, doc="The catalog's `type`, and its properties as pyiceberg names them."
    )
    hadoop_config: Settings = option({}, key="hadoop.config", doc="Its `fs.s3a` endpoint and keys are used.")
    namespace: str = option("default", doc="The table's namespace. Dots divide its levels.")
    case_sensitive: bool = option(False, doc="Whether a sink matches columns by the case of their letters.")

    def properties(self, job: JobContext) -> dict[str, str]:
        """The catalog's properties for pyiceberg. Raises ConfigError if they lead nowhere."""
        properties = {
            new: self.hadoop_config[old] for old, new in _FROM_HADOOP.items() if old in self.hadoop_config
        }
        properties |= {
            name: value for name, value in self.config.items() if name not in ("io-impl", "catalog-impl")
        }
        java_class = re.search(r"(\w+)Catalog$", self.config.get("catalog-impl", ""))
        kind = properties["type"] = str(self.config.get("type", java_class and java_class[1])).lower()
        if kind not in _TYPES:
            raise ConfigError(f"{CONFIG} needs a `type`, which is one of {', '.join(_TYPES)}.", option=CONFIG)
        for name in {"hadoop": ["warehouse"], "glue": []}.get(kind, ["uri"]):
            if not properties.get(name):
                raise ConfigError(f"a {kind} catalog needs a `{name}` in {CONFIG}.", option=CONFIG)
        if kind == "hive" and not re.fullmatch(r"thrift://[^,/]+:\d+/?(,.*)?", properties["uri"]):
            raise ConfigError("a hive catalog's `uri` has the form thrift://host:port.", option=CONFIG)
        if kind != "rest" and "warehouse" in properties:  # a REST catalog's may be only a name
            place = resolve_location(job, properties["warehouse"], "warehouse")
            properties["warehouse"] = f"file://{place}" if local_path(place) else place
            if re.search("[?#]", place):
                raise ConfigError("the path of the warehouse must have no ? and no #.", option=CONFIG)
        if kind == "sql" and properties["uri"].startswith("jdbc:"):
            message = (
                "a sql catalog's `uri` has SQLAlchemy's form, as in postgresql+psycopg://user@host/database."
            )
            raise ConfigError(message, option=CONFIG)
        if kind == "sql" and properties["uri"].startswith(_SQLITE):
            properties["uri"] = _SQLITE + str(job.resolve(properties["uri"].removeprefix(_SQLITE)))
        if "s3.endpoint" in properties and "client.region" not in properties:
            properties.setdefault("s3.region", "us-east-1")  # or Amazon would be asked for the bucket's
        if S3Access(properties.get("s3.endpoint")).vendor:
            properties.setdefault("s3.force-virtual-addressing", "true")
        if key_file := properties.get("gcs.service-account-key-file"):
            properties["gcs.service-account-key-file"] = str(job.resolve(key_file))
        return properties

    def caveat(self) -> str | None:
        """What stood in for the warehouse's store in the tests, if anything did."""
        return find_caveat(self.config.get("warehouse", ""), self.s3_server())

    def s3_server(self) -> S3Access:
        """The S3 endpoint, without its keys."""
        return S3Access(self.config.get("s3.endpoint") or self.hadoop_config.get("fs.s3a.endpoint"))

    def dataset(self, job: JobContext, table: TableId) -> Dataset:
        """A table of this catalog, with no credentials."""
        properties, names = self.properties(job), identifier(table)
        place = properties["warehouse"] if properties["type"] == "hadoop" else _address(properties)
        if properties["type"] == "sql":
            place += f"/{self.catalog_name}"
        return Dataset("/".join([place, *names]), names, ("iceberg",), table_name=".".join(names))


def locate(namespace: str, table: str) -> TableId:
    """The id of a table in its catalog."""
    for level in namespace.split("."):
        check_name(level, "namespace")
    check_name(table, "table")
    return TableId(table, namespace)


def identifier(table: TableId) -> tuple[str, ...]:
    """A table's id as pyiceberg takes it."""
    return (*(table.database or "").split("."), table.name)


def sqlite_file(properties: dict[str, str]) -> str | None:
    """The file of a catalog that is kept in SQLite."""
    uri = properties.get("uri", "")
    return uri.removeprefix(_SQLITE) if uri.startswith(_SQLITE) else None


def _address(properties: dict[str, str]) -> str:
    if properties["type"] == "glue":
        region = properties.get("glue.region", properties.get("client.region", "default"))
        return f"iceberg://glue.{region}/{properties.get('glue.id', 'default')}"
    parts = urlsplit(properties["uri"].partition(",")[0])
    warehouse = properties.get("warehouse", "") if properties["type"] == "rest" else ""
    path = "/".join(filter(None, [parts.path.strip("/"), re.sub(r"^\w+://", "", warehouse).strip("/")]))
    return f"iceberg://{parts.netloc.rpartition('@')[2]}/{path}".rstrip("/")
