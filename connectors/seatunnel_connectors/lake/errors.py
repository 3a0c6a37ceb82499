"""Turns the errors of catalogs, stores and their libraries into ours."""

from __future__ import annotations

import re
from contextlib import ContextDecorator
from types import TracebackType

from seatunnel_connectors.lake.table import ConflictError
from seatunnel_core.api import ConfigError, SeaTunnelError, TransientError

# By name, since each kind of catalog has a client of its own, which is imported only if it is used.
_PASSING = {
    *("CommitStateUnknownException", "ServerError", "ServiceUnavailableError", "TooManyRequestsError"),
    *("ConnectionError", "Timeout", "TimeoutError", "HTTPClientError", "TTransportException"),
    "OperationalError",
}
_PASSING_TEXT = re.compile(
    r"NETWORK_CONNECTION|SLOW_DOWN|INTERNAL_FAILURE|SERVICE_UNAVAILABLE|REQUEST_TIMEOUT|reached max retries"
    r"|error sending request|timed out|status code: (429|50[0234])"
)
_DENIED = {
    "UnauthorizedError",
    "ForbiddenError",
    "OAuthError",
    "AuthorizationExpiredError",
    "NoCredentialsError",
}
_DENIED_TEXT = re.compile(
    r"ACCESS_DENIED|AccessDenied|SIGNATURE_DOES_NOT_MATCH|INVALID_ACCESS_KEY|40[13] (Forbidden|Unauthorized)"
    r"|authentication failed"
)
_PLAIN = {"OSError", "DeltaError", "TException", "RESTError", "ClientError", "BaseError"}
_NOISE = re.compile(r"\x1b\[[\d;]*m|↳|\(Background on .*|(?s:Debug source:.*)")
_HIVE_SETTING = "hive.metastore.disallow.incompatible.col.type.changes"


class TranslatedErrors(ContextDecorator):
    """Raises TransientError for a fault that may pass, and ConfigError for a refusal.

    It is no generator, since Thrift's errors cannot be thrown into one.
    """

    def __init__(self, option: str) -> None:
        """`option` is the one that says where to connect."""
        self._option = option

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if not isinstance(error, Exception) or isinstance(error, SeaTunnelError | ConflictError):
            return
        kinds, option = {one.__name__ for one in type(error).__mro__}, self._option
        detail = " ".join(_NOISE.sub("", str(error)).split()).rstrip(".")
        if kinds & _DENIED or _DENIED_TEXT.search(detail):
            raise ConfigError(
                f"access was refused: {detail}. Check the credentials in {option}.", option=option
            ) from None
        if kinds & _PASSING or _PASSING_TEXT.search(detail):
            raise TransientError(
                f"the tables cannot be reached: {detail}. Check {option}.", option=option
            ) from None
        if "types incompatible with the existing columns" in detail:
            raise ConfigError(
                "the metastore does not let columns move or change their type. "
                f"Set {_HIVE_SETTING} to false there."
            ) from None
        if isinstance(error, FileNotFoundError):
            raise SeaTunnelError(
                f"a file of the table is gone: {detail}. "
                "If a source's version has expired, run with --full-refresh."
            ) from None
        if kinds & _PLAIN:
            raise SeaTunnelError(f"{detail}.") from None
