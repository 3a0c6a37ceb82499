"""A container of Azure Blob Storage, with or without the hierarchical namespace of Data Lake Storage."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from obstore.store import AzureStore
from pydantic import SecretStr

from seatunnel_connectors.file.filesystems.cloud.filesystem import CloudFileSystem
from seatunnel_connectors.file.filesystems.remote import required
from seatunnel_connectors.file.filesystems.urls import checked_endpoint
from seatunnel_core.api import ConfigError, JobContext, Options, option

_URL = r"^https?://[\w.:\[\]/-]+$"
_OAUTH = ("tenant_id", "client_id", "client_secret")


class AbfsProperties(Options):
    """Settings of Hadoop's client. They tune it, apart from those that are refused."""

    ignored: ClassVar[tuple[str, ...]] = ("fs.*",)
    unsupported: ClassVar[Mapping[str, object]] = dict.fromkeys(
        (
            "fs.azure.account.auth.type",
            "fs.azure.abfs.endpoint",
            "fs.azure.encryption.encoded.client-provided-key",
            "fs.azure.encryption.context.provider.type",
        )
    )


class AdlsOptions(Options):
    """Which container to use, and how to get in."""

    aliases: ClassVar[Mapping[str, str]] = {"fs.azure.account.key": "account_key"}

    account_name: str | None = option(None, pattern=r"^[a-z0-9]{3,24}$", doc="Required. The storage account.")
    container: str | None = option(None, pattern=r"^[a-z0-9][a-z0-9-]{2,62}$", doc="Required. Its container.")
    endpoint_suffix: str = option(
        "dfs.core.windows.net", pattern=r"^[\w.-]+$", doc="The cloud. Requests go to its `blob.` host."
    )
    endpoint: str | None = option(None, pattern=_URL, doc="The URL of the account's Blob service, instead.")
    auth_type: Literal["SHARED_KEY", "OAUTH_CLIENT_CREDENTIALS"] = option("SHARED_KEY", doc="How to log in.")
    account_key: SecretStr | None = option(None, doc="Required with SHARED_KEY.")
    tenant_id: str | None = option(None, pattern=r"^[\w.-]+$", doc="Required with OAuth: the Entra tenant.")
    client_id: str | None = option(None, doc="Required with OAuth: the application.")
    client_secret: SecretStr | None = option(None, doc="Required with OAuth: its secret.")
    authority_host: str = option("https://login.microsoftonline.com", doc="Where OAuth's tokens come from.")
    hadoop_adls_properties: AbfsProperties | None = option(None, doc="Hadoop's tuning, which has no effect.")
    timeout_seconds: float = option(60, gt=0, doc="How long one request may take.")


class AdlsFileSystem(CloudFileSystem):
    """The blobs in one container."""

    options_class = AdlsOptions
    technology = "azure"
    caveat = "It was tested on the emulator Azurite, and never on Azure or with a hierarchical namespace."
    bucket_option = "container"
    login_options = "account_key, or client_id and client_secret"
    server_options = "account_name and endpoint_suffix"

    def __init__(self, options: AdlsOptions, job: JobContext) -> None:
        super().__init__(options, job)
        self._options = options
        account = required(options.account_name, "account_name")
        container = required(options.container, "container")
        self._login = ("account_key",) if options.auth_type == "SHARED_KEY" else _OAUTH
        for name in ("account_key", *_OAUTH):
            if name in self._login:
                required(getattr(options, name), name)
            elif getattr(options, name):
                raise ConfigError(f"{name} does not go with auth_type {options.auth_type}.", option=name)
        if not options.authority_host.startswith(("https://", "http://127.0.0.1:")):
            message = "authority_host is sent the secret, so it must start with https://."
            raise ConfigError(message, option="authority_host")
        self._authority = checked_endpoint(options.authority_host, "authority_host")
        host = f"{account}.{options.endpoint_suffix}".replace(".dfs.", ".blob.", 1)
        self._endpoint = checked_endpoint(options.endpoint or f"https://{host}", "endpoint")
        self.address = f"abfss://{container}@{self._endpoint.partition('://')[2]}"
        self.key = (account, container)

    def _open(self, **settings: Any) -> AzureStore:
        options = self._options
        for name in self._login:
            value = getattr(options, name)
            settings[name] = value.get_secret_value() if isinstance(value, SecretStr) else value
        return AzureStore(
            options.container,
            account_name=self.key[0],
            endpoint=self._endpoint,
            authority_host=self._authority,
            **settings,
        )
