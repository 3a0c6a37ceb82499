"""Connections that wait for a silent server for as long as it is working on their query."""

from __future__ import annotations

import http.client
import io
import socket
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs, urlsplit

import urllib3
from urllib3.util import wait_for_read


class _PatientReader(io.RawIOBase):
    """Reads a socket, and goes on waiting after a timeout while the server is at work."""

    def __init__(self, link: socket.socket, is_running: Callable[[], bool]) -> None:
        self._link = link
        self._is_running = is_running
        self._claim = link.makefile("rb", buffering=0)  # it keeps the socket open until the reply is read

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._link.fileno()

    def readinto(self, buffer: Any) -> int:
        while True:
            try:
                return self._link.recv_into(buffer)
            except TimeoutError:
                # The query may have ended, and answered, while the server was asked.
                if not (self._is_running() or wait_for_read(self._link, 0)):
                    raise

    def close(self) -> None:
        self._claim.close()
        super().close()


def make_patient(pools: urllib3.PoolManager, id_parameter: str, is_running: Callable[[str], bool]) -> None:
    """Make a pool's connections ask whether a query is still running before they time out.

    After each timeout, `is_running` gets the value of the request's URL parameter `id_parameter`. It must use
    other connections.
    """

    class Patient(http.client.HTTPConnection):
        _query_id = ""

        def putrequest(self, method: str, url: str, *arguments: Any, **named: Any) -> None:
            self._query_id = parse_qs(urlsplit(url).query).get(id_parameter, [""])[0]
            super().putrequest(method, url, *arguments, **named)

        def response_class(self, link: socket.socket, *arguments: Any, **named: Any) -> Any:  # type: ignore[override]
            response, query_id = http.client.HTTPResponse(link, *arguments, **named), self._query_id
            response.fp.close()
            response.fp = io.BufferedReader(_PatientReader(link, lambda: is_running(query_id)))
            return response

    def patient(pool: Any) -> Any:
        # The pools and connections of the two schemes are classes, with no other place for a hook.
        connection = type(pool.ConnectionCls.__name__, (pool.ConnectionCls, Patient), {})
        return type(pool.__name__, (pool,), {"ConnectionCls": connection})

    pools.pool_classes_by_scheme = {
        name: patient(pool) for name, pool in pools.pool_classes_by_scheme.items()
    }
