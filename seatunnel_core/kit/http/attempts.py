"""One request's attempts: which faults may pass, how long to wait after one, and when to give up."""

from __future__ import annotations

import itertools
import logging
import ssl
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import MaxRetryError
from urllib3.util.retry import RequestHistory

from seatunnel_core.api import SeaTunnelError, option
from seatunnel_core.kit.http.retries import RetryPolicy
from seatunnel_core.kit.options import TlsOptions

_LONGEST_RETRY_AFTER = 600
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
_CONNECTION_LOST = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ConnectionError, TimeoutError)
_ADVICE = {401: "Check the credentials.", 403: "Check the credentials.", 404: "Check the url."}

log = logging.getLogger("seatunnel")


class RequestOptions(TlsOptions):
    """The options for how requests are sent, whatever they ask for."""

    retry: int = option(3, ge=0, doc="Attempts in all, after a lost connection or a status that may pass.")
    retry_backoff_multiplier_ms: int = option(100, ge=0, doc="The first pause. Each next is twice as long.")
    retry_backoff_max_ms: int = option(
        10_000, ge=0, doc="The longest pause, unless the server asks for more."
    )
    connect_timeout_ms: int = option(12_000, ge=1, doc="How long to wait for a connection.")
    socket_timeout_ms: int = option(60_000, ge=1, doc="How long the server may stay silent.")

    @property
    def timeouts(self) -> tuple[float, float]:
        """The two timeouts in seconds, as `requests` takes them."""
        return self.connect_timeout_ms / 1000, self.socket_timeout_ms / 1000

    def retry_policy(self) -> RetryPolicy:
        """The rules that the `retry` options describe, for a request that has not failed yet."""
        return RetryPolicy(
            total=max(self.retry - 1, 0),
            allowed_methods=None,  # POST too
            status_forcelist=_TRANSIENT_STATUSES,
            backoff_factor=self.retry_backoff_multiplier_ms / 1000,
            backoff_max=self.retry_backoff_max_ms / 1000,
        )

    def pause_after(self, attempt: int) -> float:
        """The seconds to wait after a failed attempt, of which the first is 1, for a caller's own retries."""
        failure = RequestHistory(None, None, None, None, None)
        return self.retry_policy().new(history=(failure,) * attempt).get_backoff_time()


class RefusedError(SeaTunnelError):
    """The server answered with a status that is not worth a retry. `body` is the start of its reply."""

    def __init__(self, message: str, status: int, body: bytes) -> None:
        super().__init__(message)
        self.status = status
        self.body = body


@dataclass(frozen=True)
class Failure:
    """An attempt that went wrong in a way that may pass."""

    description: str
    pause_asked: float = 0
    """The seconds that the server asks the client to wait."""
    option_to_raise: str = "retry"
    """The option to suggest if this was the last attempt."""


def shown(url: str) -> str:
    """An address as messages may show it: without its login and its query, which may hold credentials."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


class Attempts:
    """Judges the attempts at one request. Each `judge` method raises for a fault that will not pass."""

    def __init__(self, options: RequestOptions, gives_up_with: type[SeaTunnelError]) -> None:
        self._retries = options.retry_policy()
        self._gives_up_with = gives_up_with

    def judge_status(self, url: str, response: requests.Response) -> Failure:
        """The failure of a reply that has no 2xx status."""
        status = response.status_code
        description = f"{shown(url)} answered {status} {response.reason}"
        pause_asked = self._retries.pause_asked(response.headers)
        is_throttled = status == 403 and pause_asked is not None
        if status in _TRANSIENT_STATUSES or is_throttled:
            return Failure(description, pause_asked or 0)
        advice = _ADVICE.get(status, "Check the request.")
        raise RefusedError(f"{description}. {advice}", status, _start_of_body(response))

    def judge_error(self, url: str, error: requests.RequestException) -> Failure:
        """The failure of an attempt that had no whole reply."""
        cause = _innermost(error)
        if isinstance(error, requests.exceptions.SSLError) and not isinstance(cause, _CONNECTION_LOST):
            message = f"no TLS connection to {shown(url)}: {_reason(cause)}. Check tls_ca_path."
            raise SeaTunnelError(message) from None
        description = f"cannot reach {shown(url)} ({_reason(cause)})"
        if isinstance(cause, TimeoutError) and not isinstance(error, requests.ConnectTimeout):
            return Failure(description, option_to_raise="socket_timeout_ms")
        return Failure(description)

    def wait_or_give_up(self, failure: Failure, *, once: bool = False) -> None:
        """Pause before the next attempt. Raises if none is left, or if the request is sent only `once`."""
        fault = failure.description
        if failure.pause_asked > _LONGEST_RETRY_AFTER:
            raise self._gives_up_with(
                f"{fault}, and asks for a pause of at least {failure.pause_asked:.0f} s. Run the job later."
            )
        if once:
            raise self._gives_up_with(f"{fault}. Check the server.")
        try:
            self._retries = self._retries.increment()  # it is not told the address, which it would log
        except MaxRetryError:
            attempts = len(self._retries.history) + 1
            raise self._gives_up_with(
                f"{fault}, {attempts} time(s). Check the server, or raise `{failure.option_to_raise}`."
            ) from None
        warn_and_wait(fault, max(self._retries.get_backoff_time(), failure.pause_asked))


def warn_and_wait(fault: str, seconds: float) -> None:
    """Say why there will be another attempt, and pause until then."""
    log.warning("%s. Trying again in %.1f s", fault, seconds)
    time.sleep(seconds)


def _start_of_body(response: requests.Response) -> bytes:
    try:
        return b"".join(itertools.islice(response.iter_content(1 << 16), 16))
    except requests.RequestException:  # it is a refusal all the same
        return b""


def _innermost(error: BaseException) -> BaseException:
    """The error at the root of a chain. The outer ones quote the whole address."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error


def _reason(error: BaseException) -> str:
    return getattr(error, "verify_message", None) or getattr(error, "strerror", None) or type(error).__name__
