"""The HTTP session of `rest_api`.

dlt's own gives up on a token that has expired early, and may take a broken page for the last one.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any
from weakref import WeakKeyDictionary

import requests
from dlt.sources.helpers.rest_client.auth import OAuth2ClientCredentials
from requests.hooks import default_hooks, dispatch_hook

from seatunnel_connectors.formats.json_doubles import is_double
from seatunnel_core.api import JobContext, SeaTunnelError
from seatunnel_core.kit.http.attempts import Attempts, Failure, RequestOptions, shown
from seatunnel_core.kit.http.client import TlsAdapter, origin_of, read_body
from seatunnel_core.kit.http.envelope import error_member, has_other_members


class ApiSession(requests.Session):
    """Sends each request until it has a whole page of JSON, or else raises one of our errors.

    Only then do dlt's hooks see the reply, so `response_actions` may still ignore a status.
    """

    def __init__(self, options: RequestOptions, job: JobContext, addresses: Iterable[str]) -> None:
        """Requests go only to the servers of `addresses`, so that the credentials stay with those."""
        super().__init__()
        self._options = options
        self._servers = set(map(origin_of, addresses))
        self._auths: WeakKeyDictionary[requests.PreparedRequest, Any] = WeakKeyDictionary()
        self.mount("https://", TlsAdapter(options.tls_context(job)))

    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        if isinstance(request.auth, OAuth2ClientCredentials):
            request.auth.session = self  # so that tokens are fetched with the same options
            self._servers.add(origin_of(request.auth.access_token_url))
        prepared = super().prepare_request(request)
        self._auths[prepared] = request.auth
        return prepared

    def send(self, request: requests.PreparedRequest, **settings: Any) -> requests.Response:
        if origin_of(url := str(request.url)) not in self._servers:
            raise SeaTunnelError(
                f"the server points to {shown(url)}, which is another. Put that in base_url."
            )
        settings |= {"timeout": self._options.timeouts, "stream": True}
        if request not in self._auths:  # a redirect, which is part of another attempt
            return super().send(request, **settings)
        hooks, request.hooks = request.hooks, default_hooks()
        attempts = Attempts(self._options, SeaTunnelError)
        while isinstance(outcome := self._attempt(request, attempts, hooks, settings), Failure):
            attempts.wait_or_give_up(outcome)
        return outcome

    def _attempt(
        self, request: Any, attempts: Attempts, hooks: Any, settings: dict[str, Any]
    ) -> requests.Response | Failure:
        auth = self._auths[request]
        try:
            response = self._fetch(request, settings)
            # A server may end a token before the time that it gave, and so may a long pause.
            if response.status_code == 401 and isinstance(auth, OAuth2ClientCredentials):
                auth.obtain_token()
                response = self._fetch(auth(request), settings)
        except requests.RequestException as error:
            return attempts.judge_error(request.url, error)
        with suppress(requests.HTTPError):  # which is told in our words below
            dispatch_hook("response", hooks, response, **settings)  # type: ignore[no-untyped-call]
        if not response.ok:
            return attempts.judge_status(request.url, response)
        return _parse(response) or response

    def _fetch(self, request: requests.PreparedRequest, settings: dict[str, Any]) -> requests.Response:
        with super().send(request, **settings) as response:
            response._content = read_body(response)
        return response


def _parse(response: requests.Response) -> Failure | None:
    """Parse the page for all of dlt's looks at it, with no digit lost. Returns what is wrong with it."""
    where = shown(response.url)
    try:
        page = [] if response.status_code == 204 else response.json(parse_float=_number)
    except RecursionError:
        raise SeaTunnelError(f"{where} sent JSON that nests too deeply to read.") from None
    except (ValueError, ArithmeticError):
        return Failure(f"{where} sent a page that is not whole JSON")
    if error_member(page) and not has_other_members(page):  # such as a throttled call of Slack's
        return Failure(f"{where} answered {response.status_code} with an error in the place of a page")
    response.json = lambda **_: page  # type: ignore[method-assign]
    return None


def _number(text: str) -> float | Decimal:
    # One of up to 15 digits is always a double. dlt cannot send a Decimal back as a cursor in a JSON body.
    if len(text) <= 15 and "e" not in text.lower():
        return float(text)
    return float(text) if is_double(Decimal(text)) else Decimal(text)
