"""Where PyMySQL needs help."""

from __future__ import annotations

import ssl
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import cache
from importlib import import_module
from typing import Any

from seatunnel_connectors.jdbc.client import Connection


class MySqlConnection(Connection):
    """A connection of PyMySQL's. With `as_text`, `rows` decodes the bytes that a reading one returns."""

    as_text = False

    def rows(self, sql: str) -> list[Sequence[Any]]:
        rows = super().rows(sql)
        return (
            [[v.decode() if isinstance(v, bytes) else v for v in r] for r in rows] if self.as_text else rows
        )

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        # The driver's own rewrites the statement, and loses parameters that follow VALUES (...).
        with self.explained(), closing(self.raw.cursor()) as cursor:
            for row in rows:
                cursor.execute(sql, row)


@cache
def pymysql_connection() -> Any:
    """PyMySQL's connection class, made quicker to open.

    With no TLS options the original verifies nothing, yet loads all the system's certificates each time.
    """
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname = False
    unverified.verify_mode = ssl.CERT_NONE
    base = import_module("pymysql").Connection

    def context(connection: Any, options: Any) -> Any:
        return base._create_ssl_ctx(connection, options) if options else unverified

    return type("Connection", (base,), {"_create_ssl_ctx": context, "__module__": base.__module__})


def error_parts(error: Exception) -> tuple[int, str]:
    """A driver's error as its code and its message on one line."""
    code, message = error.args if len(error.args) == 2 else (0, str(error))
    return code, " ".join(message.split()).rstrip(".")
