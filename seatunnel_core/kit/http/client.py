"""Requests to one server, tried again where that helps."""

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

from seatunnel_core.api import JobContext, JobMode, SeaTunnelError, TransientError, option
from seatunnel_core.kit.http.headers import next_link, seconds_asked
from seatunnel_core.kit.options import TlsOptions

MAX_BODY_BYTES = 256 << 20
_LONGEST_RETRY_AFTER = 600
_MOST_REDIRECTS = 10
_MAY_PASS = {408, 429, 500, 502, 503, 504}
_LOST = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ConnectionError, TimeoutError)
_ADVICE = dict.fromkeys((401, 403), "Check the credentials.") | {404: "Check the url."}

log = logging.getLogger("seatunnel")


class ClientOptions(TlsOptions):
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

    def pause_after(self, attempt: int) -> float:
        """In seconds. The first attempt is 1."""
        return min(self.retry_backoff_multiplier_ms << (attempt - 1), self.retry_backoff_max_ms) / 1000


def _checked_address(url: str) -> str:
    if "${" not in url and (_origin(url)[0] not in ("http", "https") or not urlsplit(url).hostname):
        raise ValueError("it must start with http:// or https:// and a host")
    return url


Address = Annotated[str, AfterValidator(_checked_address)]


class RefusedError(SeaTunnelError):
    """The server answered, and will not do it."""

    def __init__(self, message: str, status: int, body: bytes) -> None:
        super().__init__(message)
        self.status = status
        self.body = body


@dataclass(frozen=True)
class Reply:
    url: str
    status: int
    body: bytes
    charset: str
    next_link: str | None
    location: str


def shown(url: str) -> str:
    """Without the parts that may hold a credential."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


def _origin(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or {"http": 80, "https": 443}.get(parts.scheme)


class _WithContext(HTTPAdapter):
    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context
        super().__init__()

    def build_connection_pool_key_attributes(self, *arguments: Any, **keywords: Any) -> Any:
        host, _ = super().build_connection_pool_key_attributes(*arguments, **keywords)
        names = {} if self._context.check_hostname else {"assert_hostname": False}
        return host, {"ssl_context": self._context, "cert_reqs": self._context.verify_mode, **names}

    def cert_verify(self, *arguments: Any, **keywords: Any) -> None:
        """The context alone says whom to trust."""


class Client:
    """For one thread. It never takes its credentials to another server."""

    def __init__(self, options: ClientOptions, job: JobContext, url: str, *, restarts: bool = False) -> None:
        """With `restarts`, a batch job's subtask also starts again once the attempts are spent."""
        self._options = options
        self._url = url
        self._gives_up_with = TransientError if restarts or job.mode is JobMode.STREAMING else SeaTunnelError
        self._session = requests.Session()
        self._session.mount("https://", _WithContext(options.tls_context(job)))
        self._session.headers.update(options.headers)
        if options.username:
            password = options.password.get_secret_value() if options.password else ""
            self._session.auth = (options.username.encode(), password.encode())  # type: ignore[assignment]
        elif "Authorization" in self._session.headers:
            self._session.auth = lambda request: request  # or an entry in .netrc would replace the header
        elif any(login := requests.utils.get_auth_from_url(url)):
            self._session.auth = login

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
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
        """Raises unless the status is 2xx. Send `once` what moves a cursor: a repeat would skip a page."""
        options = self._options
        is_untyped = json is not None and "Content-Type" not in self._session.headers
        headers = {**({"Content-Type": "application/json"} if is_untyped else {}), **(headers or {})}
        for attempt in itertools.count(1):
            pause, remedy = options.pause_after(attempt), "retry"
            try:
                with self._send(method, url, params=params, data=form or json, headers=headers) as response:
                    if response.status_code // 100 == 2:
                        return _read(response)
                    fault = f"{shown(url)} answered {response.status_code} {response.reason}"
                    asked = seconds_asked(response.headers)
                    is_throttled = response.status_code == 403 and asked is not None
                    if response.status_code not in _MAY_PASS and not is_throttled:
                        advice = _ADVICE.get(response.status_code, "Check the request.")
                        start = _start_of(response)
                        raise RefusedError(f"{fault}. {advice}", response.status_code, start)
                    pause = max(pause, asked or 0)
            except requests.RequestException as error:
                cause = _innermost(error)
                if isinstance(error, requests.exceptions.SSLError) and not isinstance(cause, _LOST):
                    message = f"no TLS connection to {shown(url)}: {_reason(cause)}. Check tls_ca_path."
                    raise SeaTunnelError(message) from None
                fault = f"cannot reach {shown(url)} ({_reason(cause)})"
                if isinstance(cause, TimeoutError) and not isinstance(error, requests.ConnectTimeout):
                    remedy = "socket_timeout_ms"
            if pause > _LONGEST_RETRY_AFTER:
                raise self._gives_up_with(
                    f"{fault}, and asks for a pause of {pause:.0f} s. Run the job later."
                )
            if once:
                raise self._gives_up_with(f"{fault}. Check the server.")
            if attempt >= options.retry:
                break
            log.warning("%s. Trying again in %.1f s", fault, pause)
            time.sleep(pause)
        raise self._gives_up_with(f"{fault}, {attempt} time(s). Check the server, or raise `{remedy}`.")

    def _send(self, method: str, url: str, **request: Any) -> requests.Response:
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
            url, request["params"] = urljoin(response.url, response.headers["Location"]), None
        raise SeaTunnelError(f"{shown(url)} redirects over {_MOST_REDIRECTS} times. Check the url.")


def _read(response: requests.Response) -> Reply:
    body = bytearray()
    for chunk in response.iter_content(1 << 20):
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise SeaTunnelError(
                f"{shown(response.url)} sent over {MAX_BODY_BYTES >> 20} MB at once. Ask for pages."
            )
    is_declared = "charset" in response.headers.get("Content-Type", "")
    charset = (response.encoding if is_declared else None) or "utf-8"
    headers = response.headers
    location = headers.get("Location", "")
    return Reply(response.url, response.status_code, bytes(body), charset, next_link(headers), location)


def _start_of(response: requests.Response) -> bytes:
    try:
        return b"".join(itertools.islice(response.iter_content(1 << 16), 16))
    except requests.RequestException:  # it is a refusal all the same
        return b""


def _innermost(error: BaseException) -> BaseException:
    """The outer errors quote the whole address."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error


def _reason(error: BaseException) -> str:
    return getattr(error, "verify_message", None) or getattr(error, "strerror", None) or type(error).__name__
