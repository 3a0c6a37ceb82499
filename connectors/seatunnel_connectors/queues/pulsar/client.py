"""The two ways to a Pulsar cluster, its driver and its admin API, with their faults put in words."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any
from urllib.parse import quote

import pulsar
import requests

from seatunnel_connectors.queues.partitions import PATIENCE_SECONDS
from seatunnel_connectors.queues.pulsar.options import ClusterOptions, parts_of
from seatunnel_core.api import ConfigError, JobContext, SeaTunnelError, TransientError
from seatunnel_core.kit.http.client import TlsAdapter, shown

_REQUEST_SECONDS = 10
_LOGIN = "Correct `auth.params`, or grant its role the right."
_ADVICE = {
    "AuthenticationError": _LOGIN,
    "AuthorizationError": _LOGIN,
    "TopicNotFound": "Create the topic, or correct its name.",
    "TopicTerminated": "It takes no more messages.",
    "IncompatibleSchema": "The topic demands a Pulsar schema, and messages are sent as plain bytes.",
    "InvalidTopicName": "Correct the name.",
    "InvalidUrl": "Correct `client.service-url`.",
}
"""By the driver's name for it, each fault that another try would not change."""


class _Session(requests.Session):
    """Keeps the token when a broker passes a request on to the one that owns the topic."""

    def should_strip_auth(self, old_url: str, new_url: str) -> bool:
        return old_url.startswith("https:") and not new_url.startswith("https:")


class Client:
    """Opens each connection when it is first used."""

    def __init__(self, options: ClusterOptions, job: JobContext) -> None:
        self._options = options
        self._job = job

    def _token(self) -> str | None:
        if not self._options.auth_params:
            return None
        given = self._options.auth_params.get_secret_value()
        if given.startswith("file:"):
            try:
                given = self._job.resolve(given.removeprefix("file:").removeprefix("//")).read_text("ascii")
            except (OSError, UnicodeError):
                raise ConfigError("the token's file cannot be read as text.", option="auth.params") from None
        token = given.strip().removeprefix("token:")
        if not (token.isascii() and token.isprintable()):
            raise ConfigError("a token is one line of ASCII. Correct it.", option="auth.params")
        return token

    @cached_property
    def driver(self) -> pulsar.Client:
        """Pulsar's own client. Use it inside `errors`."""
        options, token = self._options, self._token()
        authority, own = (
            p and str(self._job.resolve(p)) for p in (options.tls_ca_path, options.tls_certificate_path)
        )
        return pulsar.Client(
            options.service_url,
            pulsar.AuthenticationToken(token) if token else None,
            operation_timeout_seconds=_REQUEST_SECONDS,
            # Its default is stdout, and a Python logger is called on threads that outlive the interpreter.
            logger=pulsar.FileLogger(pulsar.LoggerLevel.Error, os.devnull),
            tls_trust_certs_file_path=authority,
            tls_allow_insecure_connection=not options.tls_verify_certificate,
            tls_validate_hostname=options.tls_verify_certificate and options.tls_verify_hostname,
            tls_certificate_file_path=own,
            tls_private_key_file_path=own,
        )

    @contextmanager
    def errors(self, doing: str) -> Iterator[None]:
        """Turn what the driver raises inside into one clear error."""
        try:
            yield
        except pulsar.PulsarException as error:
            raise self.explain(type(error).__name__, doing) from None

    def explain(self, fault: str, doing: str) -> SeaTunnelError:
        """The error for one of the driver's faults, given by its name."""
        failure = f"cannot {doing} at {self._options.service_url} ({fault})."
        if fault in _ADVICE:
            return ConfigError(f"{failure} {_ADVICE[fault]}")
        return TransientError(f"{failure} Check the broker, and `client.service-url`.")

    @cached_property
    def _session(self) -> requests.Session:
        session = _Session()
        session.mount("https://", TlsAdapter(self._options.tls_context(self._job)))
        if token := self._token():
            session.headers["Authorization"] = f"Bearer {token}"
        return session

    def ask(self, *path: object) -> Any:
        """The admin API's answer about persistent topics, or None if it knows no such thing."""
        reply = self._get(*path)
        try:
            return None if reply is None else reply.json()
        except requests.JSONDecodeError:
            reason = f"{shown(self._options.admin_url)} does not answer as Pulsar's admin API does."
            raise TransientError(f"{reason} Check the broker, and `admin.service-url`.") from None

    def headers_about(self, topic: str, *path: object) -> Mapping[str, str]:
        """The headers of the admin API's answer about a topic, whose names have no case."""
        if (reply := self._get(*parts_of(topic), *path)) is None:
            raise TransientError(f"{topic} no longer has {' '.join(map(str, path))}.")
        return reply.headers

    def _get(self, *path: object) -> requests.Response | None:
        subject = "/".join(quote(str(part), safe="") for part in path)
        failure = f"cannot ask {shown(self._options.admin_url)} about {subject}"
        try:
            url = f"{self._options.admin_url.rstrip('/')}/admin/v2/persistent/{subject}"
            plain = {"Accept-Encoding": "identity"}  # or the broker compresses whole messages for us
            reply = self._session.get(url, headers=plain, timeout=(_REQUEST_SECONDS, PATIENCE_SECONDS))
            if reply.ok:
                return reply
        except requests.RequestException as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise ConfigError(f"{failure}: its certificate is not trusted. Set `tls_ca_path`.") from None
            advice = "Check the broker, and `admin.service-url`."
            raise TransientError(f"{failure} ({type(error).__name__}). {advice}") from None
        if reply.status_code == 404:
            return None
        failure += f": it answers {reply.status_code} {reply.reason}."
        if reply.status_code in (401, 403):
            raise ConfigError(f"{failure} {_LOGIN}", option="auth.params")
        raise TransientError(failure)

    def ask_about(self, topic: str, *path: object) -> Any:
        """The admin API's answer about a topic. Raises ConfigError if there is no such topic."""
        if (answer := self.ask(*parts_of(topic), *path)) is None:
            reason = f"there is no topic {topic} at {shown(self._options.admin_url)}."
            raise ConfigError(f"{reason} Create it, or correct the name.", option="topic")
        return answer

    def close(self) -> None:
        """Close the connections, with the readers and the producers."""
        if session := self.__dict__.pop("_session", None):
            session.close()
        if driver := self.__dict__.pop("driver", None):
            with suppress(pulsar.PulsarException):
                driver.close()
