"""Requests to HBase's REST gateway."""

from __future__ import annotations

import base64
import json
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from seatunnel_connectors.hbase import cell_sets
from seatunnel_connectors.hbase.options import HbaseOptions
from seatunnel_core.api import (
    ConfigError,
    DataError,
    JobContext,
    SeaTunnelError,
    TransientError,
)
from seatunnel_core.kit.http.client import Client as HttpClient
from seatunnel_core.kit.http.client import RefusedError, shown

# An older gateway takes a key in base64 for the key itself, and so would delete another row.
_TAKES_BASE64 = (2, 6)
_BEING_CREATED = 304  # by a subtask in another process
_AS_JSON = {"Accept": "application/json"}


class Client:
    """Sends the requests about one table. It is for one thread."""

    def __init__(self, options: HbaseOptions, job: JobContext) -> None:
        self._http = HttpClient(options, job, options.url, restarts=True)
        self._root = options.url.rstrip("/")
        self._url = f"{self._root}/{quote(options.table, safe=':')}"
        self._table = options.table
        self._patience = options.socket_timeout_ms / 1000
        self._may_delete = False

    def close(self) -> None:
        """Close the connection."""
        self._http.close()

    def exists(self) -> bool:
        """Whether the table is there."""
        try:
            self._http.request("GET", f"{self._url}/exists")
        except RefusedError as error:
            if error.status == 404:
                return False
            raise
        return True

    def is_empty(self) -> bool:
        """Whether the table is seen to have no rows. False if the user may not read it."""
        with suppress(RefusedError):
            page = self._get(f"{self._url}/*", {"limit": 1, "filter": "KeyOnlyFilter()"})
            return not len(cell_sets.unpack(page, [])[0])
        return False

    def check_families(self, needed: Iterable[str], option: str) -> None:
        """Raise a ConfigError that blames `option` unless the table has these column families."""
        if not self.exists():
            raise ConfigError(
                f"there is no table {self._table}. Create it, or correct the name.", option="table"
            )
        families = {family["name"] for family in self._json(f"{self._url}/schema")["ColumnSchema"]}
        if missing := sorted(set(needed) - families):
            known = ", ".join(sorted(families))
            raise ConfigError(
                f"{self._table} has no column family {missing[0]!r}. Use one of: {known}.", option=option
            )

    def create(self, families: Iterable[str]) -> None:
        """Create the table with these column families, or wait for whoever is creating it."""
        schema = {"ColumnSchema": [{"name": family} for family in sorted(set(families))]}
        # POST adds to a table that has appeared in the meantime, where PUT would replace its families.
        try:
            self._http.request("POST", f"{self._url}/schema", json=json.dumps(schema).encode())
        except RefusedError as error:
            if error.status != _BEING_CREATED:
                raise
            deadline = time.monotonic() + self._patience
            while not self.exists():
                if time.monotonic() > deadline:
                    raise TransientError(
                        f"{self._table} is still being created. Check HBase's master."
                    ) from None
                time.sleep(0.1)

    def region_starts(self) -> list[str]:
        """The first keys of the regions, as far as they are text, which is all that `scan` can stop at."""
        regions = self._json(f"{self._url}/regions")["Region"]
        starts = sorted({base64.b64decode(region.get("startKey", "")) for region in regions})
        return [text for start in starts if (text := _text_below(start)).encode() == start]

    def scan(self, start: bytes, end: str, columns: Sequence[str], limit: int, cache: bool) -> bytes:
        """Read one page of rows.

        A plain request can start only at text. A scanner can start anywhere, but it ends as if complete when
        a region fails. So a plain request always has the last word.
        """
        floor = _text_below(start)
        params = {"startrow": floor, "endrow": end, "column": columns, "limit": limit, "cacheblocks": cache}
        if floor.encode() != start:
            bounds = {"startRow": _base64(start), "endRow": _base64(end.encode())}
            listed = {"column": [_base64(column.encode()) for column in columns]}
            if page := self._from_scanner(bounds | listed | {"caching": limit, "cacheBlocks": cache}, limit):
                return page
            params["filter_b64"] = _in_path(b"RowFilter(>=,'binary:%b')" % start.replace(b"'", b"''"))
        return self._get(f"{self._url}/*", params)

    def _from_scanner(self, scanner: Mapping[str, Any], limit: int) -> bytes:
        made = self._http.request("POST", f"{self._url}/scanner", json=json.dumps(scanner).encode())
        url = f"{self._url}/scanner/{quote(made.location.rpartition('/')[2], safe='')}"
        try:
            return self._http.request("GET", url, {"n": str(limit)}, headers=_AS_JSON, once=True).body
        finally:
            with suppress(SeaTunnelError):  # one that has ended is gone already
                self._http.request("DELETE", url, once=True)

    def put(self, cell_set: bytes) -> None:
        """Write the rows of a CellSet."""
        kind = {"Content-Type": "application/x-protobuf"}
        self._http.request("PUT", f"{self._url}/rows", json=cell_set, headers=kind)

    def delete(self, key: bytes, columns: Iterable[str]) -> None:
        """Delete these cells of a row or, with no columns, the whole row."""
        if not self._may_delete:
            version = self._http.request(
                "GET", f"{self._root}/version/cluster", headers={"Accept": "text/plain"}
            )
            if tuple(map(int, re.findall(rb"\d+", version.body)[:2])) < _TAKES_BASE64:
                raise DataError(
                    "deleting rows needs HBase 2.6 or later. Filter the changes with FilterRowKind."
                )
            self._may_delete = True
        listed = ",".join(_in_path(column.encode()) for column in columns)
        self._http.request("DELETE", f"{self._url}/{_in_path(key)}/{listed}".rstrip("/"), {"e": "b64"})

    def _get(self, url: str, params: Mapping[str, Any] | None = None) -> bytes:
        return self._http.request("GET", url, params, headers=_AS_JSON).body

    def _json(self, url: str) -> Any:
        try:
            return json.loads(self._get(url))
        except ValueError:
            raise DataError(
                f"{shown(url)} does not answer as HBase's REST gateway does. Check `url`."
            ) from None


def _text_below(key: bytes) -> str:
    """The key itself if it is UTF-8, or else text that sorts a little before it."""
    try:
        return key.decode()
    except UnicodeDecodeError as error:
        return key[: error.start].decode() + ("\U0010ffff" if key[error.start] > 0xF4 else "\x7f")


def _base64(value: bytes) -> str:
    return base64.b64encode(value).decode()


def _in_path(value: bytes) -> str:
    return base64.urlsafe_b64encode(value).decode().rstrip("=")
