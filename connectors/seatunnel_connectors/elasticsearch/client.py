"""The options that the Elasticsearch source and sink share, and their requests."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, Self
from urllib.parse import quote

from pydantic import SecretStr, field_validator

from seatunnel_core.api import DataError, Dataset, JobContext, TransientError, option
from seatunnel_core.kit.http.client import Address, Client, ClientOptions, RefusedError, shown


class ClusterOptions(ClientOptions):
    aliases: ClassVar = {
        "es.net.http.auth.user": "username",
        "es.net.http.auth.pass": "password",
        "es.net.ssl": "tls",
        "auth.api_key_encoded": "api_key",
    }
    ignored: ClassVar[tuple[str, ...]] = (
        "auth_type",
        "index_type",
        "tls_keystore_password",
        "tls_truststore_password",
    )
    unsupported: ClassVar = {**ClientOptions.unsupported, "auth.api_key_id": None}

    tls: bool = option(False, doc="Use TLS for hosts that name no scheme.")
    hosts: list[Address] = option(min_length=1, doc="Some nodes. If one does not answer, the next is asked.")
    api_key: SecretStr | None = option(None, doc="An encoded API key, in place of a password.")

    @field_validator("hosts", mode="before")
    @classmethod
    def _with_schemes(cls, hosts: list[str], known: Any) -> list[str]:
        scheme = "https" if known.data.get("tls") else "http"
        return [(host if "://" in host else f"{scheme}://{host}").rstrip("/") for host in hosts]

    @field_validator("api_key")
    @classmethod
    def _is_one_word(cls, key: SecretStr) -> SecretStr:
        if not all("!" <= character <= "~" for character in key.get_secret_value()):
            raise ValueError("it must be the key's encoded form, with no space around it")
        return key

    def dataset(self, index: str) -> Dataset:
        server = min(shown(host).partition("://")[2].lower() for host in self.hosts)
        uri = f"elasticsearch://{server}/{quote(index, safe='')}"
        return Dataset(uri, ("elasticsearch", index.replace("*", "_")), ("elasticsearch",))


def path(index: str, *rest: str) -> str:
    return "/".join(["", quote(index, safe="*,"), *rest])


class Cluster:
    """For one thread."""

    def __init__(self, options: ClusterOptions, job: JobContext) -> None:
        if options.api_key:
            login = {"Authorization": f"ApiKey {options.api_key.get_secret_value()}"}
            options = options.model_copy(update={"headers": options.headers | login})
        self._nodes = [(host, Client(options, job, host, restarts=True)) for host in options.hosts]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for _, client in self._nodes:
            client.close()

    def call(self, method: str, path: str, body: object = None, **params: str) -> Any:
        return parsed(self.send(method, path, None if body is None else json.dumps(body).encode(), params))

    def send(
        self, method: str, path: str, body: bytes | None, params: Mapping[str, str], *, once: bool = False
    ) -> bytes:
        for _ in () if once else self._nodes[1:]:
            with suppress(TransientError):
                return self._ask(method, path, body, params, once)
            self._nodes.append(self._nodes.pop(0))
        return self._ask(method, path, body, params, once)

    def _ask(
        self, method: str, path: str, body: bytes | None, params: Mapping[str, str], once: bool
    ) -> bytes:
        host, client = self._nodes[0]
        try:
            return client.request(method, host + path, params, json=body, once=once).body
        except RefusedError as error:
            with suppress(ValueError, LookupError, TypeError):
                cause = json.loads(error.body)["error"]
                cause = (cause.get("root_cause") or [cause])[0] if isinstance(cause, dict) else {}
                advice = (
                    "Check the credentials." if error.status in (401, 403) else "Check the job and the index."
                )
                error.message = f"{shown(host)} refuses: {cause['reason']} ({cause['type']}). {advice}"
            raise


def parsed(reply: bytes) -> Any:
    try:
        return json.loads(reply)
    except ValueError:
        raise DataError("the answer is not JSON, so it is not Elasticsearch's. Check `hosts`.") from None


@contextmanager
def tolerating(*faults: int | bytes) -> Iterator[None]:
    """Ends quietly on a refusal with one of these statuses, or of these types of error."""
    try:
        yield
    except RefusedError as error:
        if not any(
            fault == error.status if isinstance(fault, int) else fault in error.body for fault in faults
        ):
            raise
