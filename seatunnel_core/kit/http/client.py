"""An HTTP client for one server, with retries, and with errors that show no credentials."""

from __future__ import annotations

import itertools
import logging
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self
from urllib.parse import urljoin, urlsplit

import requests
from pydantic import AfterValidator, SecretStr, field_validator
from requests.adapters import HTTPAdapter
from urllib3.exceptions import MaxRetryError
from urllib3.util.retry import RequestHistory

from seatunnel_core.api import JobContext, JobMode, SeaTunnelError, TransientError, option
from seatunnel_core.kit.http.headers import next_link
from seatunnel_core.kit.http.retries import RetryPolicy
from seatunnel_core.kit.options import TlsOptions

MAX_BODY_BYTES = 256 << 20
_LONGEST_RETRY_AFTER = 600
_MOST_REDIRECTS = 10
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
_CONNECTION_LOST = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ConnectionError, TimeoutError)
_ADVICE = {401: "Check the credentials.", 403: "Check the credentials.", 404: "Check the url."}

log = logging.getLogger("seatunnel")


class ClientOptions(TlsOptions):
    """The options of an HTTP client. Subclass it in a connector's own options."""

    headers: dict[str, str] = option({}, doc="Headers for each request.")
    username: str | None = option(None, doc="For basic authentication.")
    password: SecretStr | None = option(None, doc="For basic authentication.")
    retry: int = option(3, ge=0, doc="Attempts in all, after a lost connection or a status that may pass.")
    retry_backoff_multiplier_ms: int = option(100, ge=0, doc="The first pause. Each next is twice as long.")
    retry_backoff_max_ms: int = option(
        10_000, ge=0, doc="The longest pause, unless the server asks for more."
    )
    connect_timeout_ms: int = option(12_000, ge=1, doc="How long to wait for a connection.")
    socket_timeout_ms: int = option(60_000, ge=1, doc="How long the server may stay silent.")

    @field_validator("headers")
    @classmethod
    def _are_single_lines(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not (name + value).isascii() or not (name + value).isprintable() or value != value.strip():
                raise ValueError(f"the header {name!r} must be one line of ASCII, with no space around it")
        return headers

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


def _checked_address(url: str) -> str:
    if "${" not in url and (_origin(url)[0] not in ("http", "https") or not urlsplit(url).hostname):
        raise ValueError("it must start with http:// or https:// and a host")
    return url


Address = Annotated[str, AfterValidator(_checked_address)]


class RefusedError(SeaTunnelError):
    """The server answered with a status that is not worth a retry. `body` is the start of its reply."""

    def __init__(self, message: str, status: int, body: bytes) -> None:
        super().__init__(message)
        self.status = status
        self.body = body


@dataclass(frozen=True)
class Reply:
    """A reply with a 2xx status, read to its end."""

    url: str
    """The address that answered, after any redirects."""
    status: int
    body: bytes
    charset: str
    next_link: str | None
    """The next page, if the Link header names one."""
    location: str
    """The Location header, or an empty text."""


@dataclass(frozen=True)
class _Failure:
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


def _origin(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or {"http": 80, "https": 443}.get(parts.scheme)


class _TlsAdapter(HTTPAdapter):
    """Makes `requests` use a given TLS context, in the place of its own settings."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context
        super().__init__()

    def build_connection_pool_key_attributes(self, *arguments: Any, **keywords: Any) -> Any:
        host, _ = super().build_connection_pool_key_attributes(*arguments, **keywords)
        names = {} if self._context.check_hostname else {"assert_hostname": False}
        return host, {"ssl_context": self._context, "cert_reqs": self._context.verify_mode, **names}

    def cert_verify(self, *arguments: Any, **keywords: Any) -> None:
        """Do nothing, so that the context alone says whom to trust."""


class Client:
    """Sends requests to the server of `url`, and tries again after a fault that may pass.

    Use it from one thread. It follows no link or redirect to another server, so its credentials stay with
    this one.
    """

    def __init__(self, options: ClientOptions, job: JobContext, url: str, *, restarts: bool = False) -> None:
        """Set up the session, which connects at the first request.

        Once the attempts are spent, a stream's subtask starts again. With `restarts`, a batch job's does too.
        """
        self._options = options
        self._url = url
        self._retries = options.retry_policy()
        self._gives_up_with = TransientError if restarts or job.mode is JobMode.STREAMING else SeaTunnelError
        self._session = requests.Session()
        self._session.mount("https://", _TlsAdapter(options.tls_context(job)))
        self._session.headers.update(options.headers)
        if options.username:
            password = options.password.get_secret_value() if options.password else ""
            self._session.auth = (options.username.encode(), password.encode())  # type: ignore[assignment]
        elif "Authorization" in self._session.headers:
            self._session.auth = lambda request: request  # or an entry in .netrc would replace the header
        else:
            login = requests.utils.get_auth_from_url(url)
            if any(login):
                self._session.auth = login

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections."""
        self._session.close()

    def request(
        self,
        method: str,
        url: str,
        params: Mapping[str, str] | None = None,
        *,
        form: Mapping[str, str] | None = None,
        json: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        once: bool = False,
    ) -> Reply:
        """Send a request until it gets a 2xx status, and return that reply.

        Raises RefusedError for a status that another attempt would not change. Send `once` a request that
        moves a cursor, since a repeat would skip a page.
        """
        headers = dict(headers or {})
        if json is not None and "Content-Type" not in self._session.headers:
            headers = {"Content-Type": "application/json", **headers}
        retries = self._retries
        while True:
            outcome = self._attempt(method, url, params=params, data=form or json, headers=headers)
            if isinstance(outcome, Reply):
                return outcome
            retries = self._wait_or_give_up(retries, outcome, once=once)

    def _attempt(self, method: str, url: str, **request: Any) -> Reply | _Failure:
        """Send the request and read the reply. Raises for a fault that will not pass."""
        try:
            with self._send(method, url, **request) as response:
                status = response.status_code
                if 200 <= status < 300:
                    return _read(response)
                description = f"{shown(url)} answered {status} {response.reason}"
                pause_asked = self._retries.pause_asked(response.headers)
                is_throttled = status == 403 and pause_asked is not None
                if self._retries.is_retry(method, status) or is_throttled:
                    return _Failure(description, pause_asked or 0)
                advice = _ADVICE.get(status, "Check the request.")
                raise RefusedError(f"{description}. {advice}", status, _start_of_body(response))
        except requests.RequestException as error:
            cause = _innermost(error)
            if isinstance(error, requests.exceptions.SSLError) and not isinstance(cause, _CONNECTION_LOST):
                message = f"no TLS connection to {shown(url)}: {_reason(cause)}. Check tls_ca_path."
                raise SeaTunnelError(message) from None
            description = f"cannot reach {shown(url)} ({_reason(cause)})"
            if isinstance(cause, TimeoutError) and not isinstance(error, requests.ConnectTimeout):
                return _Failure(description, option_to_raise="socket_timeout_ms")
            return _Failure(description)

    def _wait_or_give_up(self, retries: RetryPolicy, failure: _Failure, *, once: bool) -> RetryPolicy:
        """Pause before the next attempt, and return the retries that are then left. Raises if none is."""
        fault = failure.description
        if failure.pause_asked > _LONGEST_RETRY_AFTER:
            raise self._gives_up_with(
                f"{fault}, and asks for a pause of at least {failure.pause_asked:.0f} s. Run the job later."
            )
        if once:
            raise self._gives_up_with(f"{fault}. Check the server.")
        try:
            retries = retries.increment()  # it is not told the address, which it would log
        except MaxRetryError:
            attempts = len(retries.history) + 1
            raise self._gives_up_with(
                f"{fault}, {attempts} time(s). Check the server, or raise `{failure.option_to_raise}`."
            ) from None
        pause = max(retries.get_backoff_time(), failure.pause_asked)
        log.warning("%s. Trying again in %.1f s", fault, pause)
        time.sleep(pause)
        return retries

    def _send(self, method: str, url: str, **request: Any) -> requests.Response:
        """Send the request, and follow its redirects within the server. The body is not read yet."""
        timeouts = (self._options.connect_timeout_ms / 1000, self._options.socket_timeout_ms / 1000)
        for _ in range(_MOST_REDIRECTS):
            if _origin(url) != _origin(self._url):
                raise SeaTunnelError(
                    f"the server points to {shown(url)}, which is another. Put that in `url`."
                )
            response = self._session.request(
                method, url, timeout=timeouts, stream=True, allow_redirects=False, **request
            )
            # The other redirects would turn a POST into a GET, and so drop its rows.
            if not response.is_redirect or (method != "GET" and response.status_code not in (307, 308)):
                return response
            response.close()
            url = urljoin(response.url, response.headers["Location"])
            request["params"] = None  # the new address has its own query
        raise SeaTunnelError(f"{shown(url)} redirects over {_MOST_REDIRECTS} times. Check the url.")


def _read(response: requests.Response) -> Reply:
    body = bytearray()
    for chunk in response.iter_content(1 << 20):
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise SeaTunnelError(
                f"{shown(response.url)} sent over {MAX_BODY_BYTES >> 20} MB at once. Ask for pages."
            )
    headers = response.headers
    charset = "utf-8"
    if "charset" in headers.get("Content-Type", "") and response.encoding:
        charset = response.encoding
    location = headers.get("Location", "")
    return Reply(response.url, response.status_code, bytes(body), charset, next_link(headers), location)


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
