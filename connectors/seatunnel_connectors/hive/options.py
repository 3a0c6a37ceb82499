"""The options that the Hive source and sink share: the metastore, and Hadoop's settings."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from seatunnel_connectors.file.filesystems.sites import read_site
from seatunnel_core.api import ConfigError, Dataset, JobContext, Options, TableId, option

CONF = "hive.hadoop.conf"
_SITES = ("core-site.xml", "hdfs-site.xml", "hive-site.xml")
_URI = re.compile(r"thrift://([\w.-]+):(\d+)/?")
_REFUSED = {
    "hive.metastore.sasl.enabled": "true",
    "hive.metastore.use.SSL": "true",
    "hive.metastore.thrift.framed.transport.enabled": "true",
}


class HiveOptions(Options):
    """How to reach a metastore, and the filesystems of its tables."""

    ignored: ClassVar[tuple[str, ...]] = ("krb5_path",)
    unsupported: ClassVar[Mapping[str, object]] = {"kerberos_principal": None, "kerberos_keytab_path": None}

    metastore_uri: str | None = option(
        None, doc="Required. `thrift://host:9083`. Of several, with commas, the first that answers is used."
    )
    hadoop_conf: dict[str, Any] = option({}, key=CONF, doc="Hadoop's settings, over those of the files.")
    conf_path: str | None = option(
        None, key=f"{CONF}-path", doc="A folder with `core-site.xml`, `hdfs-site.xml` and `hive-site.xml`."
    )
    hdfs_site_path: str | None = option(None, doc="An `hdfs-site.xml`.")
    hive_site_path: str | None = option(None, doc="A `hive-site.xml`.")
    remote_user: str | None = option(None, min_length=1, doc="The user to act as, there and in HDFS.")
    timeout_seconds: float = option(60, gt=0, doc="How long a server may be silent.")

    def servers(self) -> list[tuple[str, int]]:
        """The hosts and ports of the metastore."""
        found = [_URI.fullmatch(uri.strip()) for uri in (self.metastore_uri or "").split(",")]
        if not all(uri and int(uri[2]) < 1 << 16 for uri in found):
            message = "metastore_uri is required, in the form thrift://host:port. Glue is not supported."
            raise ConfigError(message, option="metastore_uri")
        return [(uri[1], int(uri[2])) for uri in found if uri]

    def dataset(self, table: TableId) -> Dataset:
        """A table of this metastore, which goes by the first of its hosts in the alphabet."""
        host, port = min(self.servers())
        names = (table.database or "", table.name)
        return Dataset(f"hive://{host}:{port}/{'/'.join(names)}", names, ("hive",), table_name=str(table))

    def settings(self, job: JobContext) -> dict[str, str]:
        """Hadoop's settings, from the files and the job."""
        settings: dict[str, str] = {}
        if self.conf_path:
            if not (folder := job.resolve(self.conf_path)).is_dir():
                raise ConfigError(f"there is no folder {folder}. Correct the path.", option=f"{CONF}-path")
            for path in (folder / name for name in _SITES):
                settings |= read_site(path, f"{CONF}-path") if path.exists() else {}
        for key in ("hdfs_site_path", "hive_site_path"):
            settings |= read_site(job.resolve(name), key) if (name := getattr(self, key)) else {}
        settings.update(_dotted(self.hadoop_conf))
        for key, value in _REFUSED.items():
            if settings.get(key, "").lower() == value:
                raise ConfigError(f"{key} is set, and only a metastore with plain Thrift can be reached.")
        return settings


def _dotted(block: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in block.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{name}.")
        else:
            yield prefix + name, str(value).lower() if isinstance(value, bool) else str(value)


def table_id(name: str) -> TableId:
    """The id of `database.table`, in lower case as the metastore keeps it."""
    if not (parts := re.fullmatch(r"(?a)(?:(\w{1,128})\.)?(\w{1,128})", name.lower())):
        raise ConfigError(
            f"{name!r} is no name for Hive. Write database.table, in letters, digits and _.",
            option="table_name",
        )
    return TableId(parts[2], parts[1] or "default")
