"""What Firebird's driver needs that no URL can say."""

from __future__ import annotations

import codecs
import math
import sys
from functools import cache
from importlib import import_module
from typing import Any

import sqlalchemy as sa

_LENIENT_UTF8 = "seatunnel_lenient_utf8"


def arguments(url: sa.URL) -> dict[str, object]:
    """The driver's arguments for a URL.

    Its dialect registers each database by its path alone, so two servers with one path would be taken for
    the same. An address that names the server is not looked up.
    """
    if not url.host:
        return {}
    host = f"[{url.host}]" if ":" in url.host else url.host
    return {
        "database": f"{host}/{url.port or 3050}:{url.database}",
        "charset": url.query.get("charset", "UTF8"),
    }


def set_up(connection: sa.Connection, timeout: float, *, reads: bool) -> None:
    """Limit the wait for a lock, and let a writer see the tables that are created while it works."""
    driver = import_module("firebird.driver")
    isolation = driver.Isolation.SNAPSHOT if reads else driver.Isolation.READ_COMMITTED_RECORD_VERSION
    # The dialect ends a lost connection by a method that the driver lacks.
    dialect: Any = connection.dialect
    dialect.do_terminate = dialect.do_close
    _quieten_finalizers()
    raw: Any = connection.connection.dbapi_connection
    raw.main_transaction.default_tpb = driver.tpb(isolation, math.ceil(timeout))
    if reads and codecs.lookup(raw._encoding).name == "utf-8":
        # A column with no character set holds any bytes, and one such value would end the whole fetch.
        raw._encoding = _lenient_utf8()

    @sa.event.listens_for(connection, "after_cursor_execute")
    def count_no_rows(_: object, cursor: Any, *__: object) -> None:
        # SQLAlchemy always asks for the count of rows, on which version 1.10 of the driver fails after DDL.
        if cursor.statement.type == driver.StatementType.DDL:
            cursor.close()


def octets(length: int) -> sa.types.TypeEngine[Any]:
    """The type for bytes in a key."""
    kind: sa.types.TypeEngine[Any] = import_module("sqlalchemy_firebird.types").FBVARBINARY(length)
    return kind


@cache
def _lenient_utf8() -> str:
    """The name of a codec that keeps the bytes which are not UTF-8, so that their row can be refused."""
    codec = codecs.CodecInfo(
        codecs.lookup("utf-8").encode,
        lambda data, errors="": codecs.utf_8_decode(data, "surrogateescape", True),
    )
    codecs.register(lambda name: codec if name == _LENIENT_UTF8 else None)
    return _LENIENT_UTF8


@cache
def _quieten_finalizers() -> None:
    """What is left of a lost connection raises again when it is collected, and Python would print that."""
    report = sys.unraisablehook

    def report_others(fault: sys.UnraisableHookArgs) -> None:
        if not str(getattr(fault.object, "__module__", "")).startswith("firebird.driver"):
            report(fault)

    sys.unraisablehook = report_others
