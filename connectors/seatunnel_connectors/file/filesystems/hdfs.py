"""HDFS as a filesystem, on hdfs-native, which needs no JVM."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import PurePath
from typing import Any, BinaryIO, TypeVar

from hdfs_native import Client, FileStatus, WriteOptions

from seatunnel_connectors.file.filesystems.base import Stamp
from seatunnel_connectors.file.filesystems.environment import SharedEnvironment
from seatunnel_connectors.file.filesystems.remote import Status, required
from seatunnel_connectors.file.filesystems.sites import read_site
from seatunnel_connectors.file.filesystems.tree import TreeFileSystem
from seatunnel_core.api import ConfigError, JobContext, Options, TransientError, option

_ResultT = TypeVar("_ResultT")

_CHUNK_BYTES = 1 << 20
_ENTRIES_AT_ONCE = 1000
# The client takes these from nowhere else, and reads them again whenever it connects.
_ENVIRONMENT = SharedEnvironment()


class HdfsOptions(Options):
    """How to reach an HDFS cluster and log in."""

    default_fs: str | None = option(
        None, key="fs.defaultFS", doc="Required. `hdfs://host:port`, or `hdfs://` and a name service."
    )
    hdfs_site_path: str | None = option(None, doc="An `hdfs-site.xml`, as a name service needs.")
    core_site_path: str | None = option(None, doc="A `core-site.xml`.")
    hdfs_properties: dict[str, str] = option(
        {}, doc="Settings by their quoted names, over those of the files."
    )
    remote_user: str | None = option(None, min_length=1, doc="The user to act as, without Kerberos.")
    kerberos_principal: str | None = option(None, doc="Log in to Kerberos as this principal.")
    kerberos_keytab_path: str | None = option(None, doc="Its keytab. The default is the ticket cache.")
    krb5_path: str | None = option(None, doc="Kerberos's settings. The default is `/etc/krb5.conf`.")
    timeout_seconds: float = option(60, gt=0, doc="How long one request may take.")


class HdfsFileSystem(TreeFileSystem[Client]):
    """The files in an HDFS cluster."""

    options_class = HdfsOptions
    technology = "hdfs"

    def __init__(self, options: HdfsOptions, job: JobContext) -> None:
        super().__init__(options, job)
        self._options = options
        url = required(options.default_fs, "fs.defaultFS")
        if not (named := re.fullmatch(r"(?:hdfs|viewfs)://([\w.-]+)(?::\d+)?/?", url)):
            message = "fs.defaultFS must look like hdfs://namenode:8020. For local files, use LocalFile."
            raise ConfigError(message, option="fs.defaultFS")
        if options.kerberos_keytab_path and not options.kerberos_principal:
            raise ConfigError("a keytab needs kerberos_principal. Add it.", option="kerberos_keytab_path")
        self.address, self.key = url.rstrip("/"), (named[1],)
        self._variables = {"HADOOP_USER_NAME": options.remote_user} if options.remote_user else {}
        if options.krb5_path:
            self._variables["KRB5_CONFIG"] = str(job.resolve(options.krb5_path))

    def _connect(self) -> Client:
        options = self._options
        settings = self._site("core_site_path") | self._site("hdfs_site_path") | options.hdfs_properties
        if options.kerberos_principal:
            settings["hadoop.security.authentication"] = "kerberos"
        if not any(key.startswith("dfs.ha.namenodes") for key in settings):
            # With no other NameNode to turn to, more would only hold the job's own retries back for minutes.
            settings.setdefault("dfs.client.failover.max.attempts", "1")
        keytab = options.kerberos_keytab_path and str(self.job.resolve(options.kerberos_keytab_path))
        return Client(
            self.address, settings, kerberos_principal=options.kerberos_principal, kerberos_keytab=keytab
        )

    def _site(self, key: str) -> dict[str, str]:
        name = getattr(self._options, key)
        return read_site(self.job.resolve(name), key) if name else {}

    @contextmanager
    def _session(self, path: PurePath) -> Iterator[Client]:
        with _ENVIRONMENT.holding(self._variables), super()._session(path) as client:
            yield client

    def _ask(self, request: Callable[..., _ResultT], *arguments: Any) -> _ResultT:
        """Make a request with a deadline.

        The client would wait for a silent server for ever, so it waits on a thread that can be left.
        """
        outcome: Future[_ResultT] = Future()

        def run() -> None:
            try:
                outcome.set_result(request(*arguments))
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, name="hdfs request", daemon=True).start()
        return outcome.result(self._options.timeout_seconds)

    def _check_name(self, path: PurePath) -> None:
        if ":" in str(path):
            raise ConfigError(
                f"{self.label(path)} has a colon in its path, which HDFS forbids. Choose another name, "
                "such as ${partition_day}/${partition_hour} instead of ${partition_key}.",
                option="path",
            )

    def _explain(self, error: Exception, path: PurePath) -> Exception:
        # The server's stack trace follows, or all that is known of each DataNode.
        reason = re.split(r"\n|\\n|: \[DatanodeInfo", str(error))[0]
        if "All DataNodes failed" in reason:
            return TransientError(
                f"no DataNode gave a sound copy of a block of {self.label(path)}. "
                "Check that they can be reached from here, and run `hdfs fsck` on it."
            )
        if re.search(r"GSSAPI|SASL|[Kk]erberos|authentication is not enabled", reason):
            return ConfigError(
                f"{self.address} refused the login ({reason}). "
                "Check kerberos_principal, kerberos_keytab_path and krb5_path.",
                option="kerberos_principal",
            )
        is_refusal = isinstance(error, PermissionError | FileExistsError | FileNotFoundError)
        if is_refusal or re.search(r"Permission denied|Quota|not a directory|non empty|not empty", reason):
            return self._refused(reason, path)
        if isinstance(error, OSError | RuntimeError):
            return self._unreachable(reason or error, "fs.defaultFS, whether it asks for Kerberos")
        return error

    def _status(self, path: PurePath) -> Status | None:
        with self._session(path) as client, suppress(FileNotFoundError):
            return _status_of(self._ask(client.get_file_info, str(path)))
        return None

    def _entries(self, folder: PurePath) -> dict[str, Status]:
        with self._session(folder) as client, suppress(FileNotFoundError):
            listing = self._ask(client.list_status, str(folder))
            found: dict[str, Status] = {}
            while entries := self._ask(lambda: list(islice(listing, _ENTRIES_AT_ONCE))):
                found |= {entry.path.rpartition("/")[2]: _status_of(entry) for entry in entries}
            return found
        return {}

    def _read(self, path: PurePath, start: int, length: int) -> bytes:
        with self._session(path) as client, suppress(FileNotFoundError):
            if start + length <= (file := self._ask(client.read, str(path))).size:
                return self._ask(file.read_range, start, length)
        return b""

    def _write(self, content: BinaryIO, path: PurePath) -> None:
        with self._session(path) as client:
            # Not the client's wrapper of the file, which closes it with no deadline when it is collected.
            file = self._ask(client.inner.create, str(path), WriteOptions(create_parent=False))
            while data := content.read(_CHUNK_BYTES):
                self._ask(file.write, data)
            self._ask(file.close)

    def publish(self, staged: PurePath, stamp: Stamp, target: PurePath, *, replace: bool) -> None:
        with self._session(target) as client:
            self._ask(client.rename, str(staged), str(target), replace)

    def remove(self, path: PurePath) -> None:
        with self._session(path) as client:
            self._ask(client.delete, str(path))

    def _make_folder(self, folder: PurePath) -> None:
        with self._session(folder) as client:
            self._ask(client.mkdirs, str(folder))

    def _remove_folder(self, folder: PurePath) -> None:
        self.remove(folder)


def _status_of(status: FileStatus) -> Status:
    return Status(status.isdir, [status.length, status.modification_time])
