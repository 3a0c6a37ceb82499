"""Azure Blob Storage and Google Cloud Storage as Arrow filesystems, through obstore."""

from __future__ import annotations

import io
import re
import tempfile
from collections.abc import Mapping
from datetime import timedelta
from functools import lru_cache
from typing import Any

import pyarrow as pa
from pyarrow import fs

from seatunnel_connectors.file.filesystems.urls import checked_endpoint
from seatunnel_core.api import ConfigError

try:
    from obstore.exceptions import AlreadyExistsError, BaseError
    from obstore.store import AzureStore, GCSStore
except ModuleNotFoundError:
    _MISSING = 'this store needs the module obstore. Install it: pip install "seatunnel-dagster[azure,gcs]"'
    raise ConfigError(_MISSING) from None

_PART_BYTES = 16 << 20
_OF_THE_CLIENT = ("allow_http", "allow_invalid_certificates", "connect_timeout", "timeout", "proxy_url")


@lru_cache(16)
def _open(root: str, settings: frozenset[tuple[str, str]]) -> Any:
    """It lasts, since a new one would log in again."""
    config: Any = {name.lower(): value for name, value in settings}
    client: Any = {"allow_http": True} | {name: config.pop(name) for name in _OF_THE_CLIENT if name in config}
    for name, value in config.items():
        if name.endswith(("endpoint", "base_url")) and not name.endswith("use_fabric_endpoint"):
            checked_endpoint(value, f"the endpoint for {root}")
    kind = GCSStore if root.startswith("gs:") else AzureStore
    try:
        return kind.from_url(
            re.sub("^wasb", "abfs", root),
            config=config,
            client_options=client,
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=60)},
        )
    except BaseError:  # its text may quote a key
        message = f"the settings or the credentials for {root} cannot be read. Check their names and values."
        raise ConfigError(message) from None


class CloudFiles:
    """One bucket or container, with the methods of Arrow's FileSystemHandler that tables need.

    A path is a location without its scheme.
    """

    def __init__(self, location: str, settings: Mapping[str, str]) -> None:
        """`settings` are under the names that obstore and deltalake share."""
        scheme, _, rest = location.partition("://")
        self._store = _open(f"{scheme}://{rest.partition('/')[0]}", frozenset(settings.items()))

    def filesystem(self) -> fs.FileSystem:
        """These files, for Arrow."""
        return fs.PyFileSystem(self)

    def create_exclusively(self, path: str, content: bytes) -> bool:
        """Write a file whole, unless its name is taken. Returns whether it did."""
        try:
            self._store.put(_key(path), content, mode="create", use_multipart=False)
        except AlreadyExistsError:
            # A request whose reply was lost is sent again, and then meets its own file.
            return bytes(self._store.get(_key(path)).bytes()) == content
        return True

    def get_type_name(self) -> str:
        return "obstore"

    def normalize_path(self, path: str) -> str:
        return path

    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        return list(map(self._info, paths))

    def _info(self, path: str) -> fs.FileInfo:
        try:
            return fs.FileInfo(path, fs.FileType.File, size=self._store.head(_key(path))["size"])
        except FileNotFoundError:
            return fs.FileInfo(path, fs.FileType.NotFound)

    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        bucket = selector.base_dir.partition("/")[0]
        found = self._store.list_with_delimiter(_key(selector.base_dir))["objects"]
        return [fs.FileInfo(f"{bucket}/{one['path']}", fs.FileType.File, size=one["size"]) for one in found]

    def delete_file(self, path: str) -> None:
        self._store.delete(_key(path))

    def open_input_file(self, path: str) -> pa.NativeFile:
        return pa.PythonFile(_Download(self._store, _key(path)), "r")

    open_input_stream = open_input_file

    def open_output_stream(self, path: str, metadata: object) -> pa.NativeFile:
        return pa.PythonFile(_Upload(self._store, _key(path)), "w")


fs.FileSystemHandler.register(CloudFiles)


def _key(path: str) -> str:
    return path.partition("/")[2]


class _Download:
    """An object, of which each read asks for its own range."""

    closed = False

    def __init__(self, store: Any, key: str) -> None:
        self._store, self._key = store, key
        self._size: int = store.head(key)["size"]
        self._offset = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> None:
        self._offset = offset + (0, self._offset, self._size)[whence]

    def tell(self) -> int:
        return self._offset

    def read(self, count: int) -> bytes:
        start, end = self._offset, min(self._size, self._offset + count)
        data = bytes(self._store.get_range(self._key, start=start, end=end)) if start < end else b""
        self._offset += len(data)
        return data

    def close(self) -> None:
        self.closed = True


class _Upload:
    """An object that is gathered in a temporary file, and appears whole when it is closed."""

    closed = False

    def __init__(self, store: Any, key: str) -> None:
        self._store, self._key = store, key
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self.write, self.flush = self._file.write, self._file.flush

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            with self._file as content:
                content.seek(0)
                self._store.put(self._key, content, chunk_size=_PART_BYTES, max_concurrency=2)
