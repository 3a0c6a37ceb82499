"""A bucket of Google Cloud Storage, by its XML API."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import urlsplit

from obstore.store import GCSStore

from seatunnel_connectors.file.filesystems.cloud.filesystem import CloudFileSystem
from seatunnel_connectors.file.filesystems.remote import required
from seatunnel_connectors.file.filesystems.urls import checked_endpoint
from seatunnel_core.api import JobContext, Options, option

_GOOGLE = "https://storage.googleapis.com"


class GcsProperties(Options):
    """Settings of Hadoop's client. Those that are neither listed nor refused only tune it."""

    ignored: ClassVar[tuple[str, ...]] = ("fs.*",)
    unsupported: ClassVar[Mapping[str, object]] = {
        "fs.gs.auth.impersonation.service.account": None,
        "fs.gs.auth.service.account.private.key": None,
        "fs.gs.auth.service.account.keyfile": None,
        "fs.gs.auth.access.token.provider.impl": None,
        "fs.gs.auth.client.id": None,
        "fs.gs.encryption.key": None,
        "fs.gs.proxy.address": None,
        "fs.gs.requester.pays.mode": "DISABLED",
    }

    root_url: str = option(
        _GOOGLE, key="fs.gs.storage.root.url", pattern=r"^https?://[\w.:\[\]-]+/?$", doc="The server."
    )
    key_file: str | None = option(
        None, key="fs.gs.auth.service.account.json.keyfile", doc="As `service_account_key_file`, which wins."
    )
    is_anonymous: bool = option(False, key="fs.gs.auth.null.enable", doc="Without a key file, sign nothing.")


class GcsOptions(Options):
    """Which bucket to use, and how to get in."""

    bucket: str | None = option(None, pattern=r"^(gs://)?[\w.-]+/?$", doc="Required. `gs://name`.")
    service_account_key_file: str | None = option(
        None, doc="A service account's JSON key. The default is Google's Application Default Credentials."
    )
    hadoop_gcs_properties: GcsProperties | None = option(None, doc="Hadoop's settings.")
    timeout_seconds: float = option(60, gt=0, doc="How long one request may take.")


class GcsFileSystem(CloudFileSystem):
    """The objects in one bucket."""

    options_class = GcsOptions
    technology = "gcs"
    caveat = "It was tested on MinIO behind a front that takes Google's headers, and never on Google Cloud."
    bucket_option = "bucket"
    login_options = "service_account_key_file"
    server_options = "the credentials and fs.gs.storage.root.url"

    def __init__(self, options: GcsOptions, job: JobContext) -> None:
        super().__init__(options, job)
        self._properties = options.hadoop_gcs_properties or GcsProperties()
        self._key_file = options.service_account_key_file or self._properties.key_file
        self._bucket = required(options.bucket, "bucket").removeprefix("gs://").rstrip("/")
        self._url = checked_endpoint(self._properties.root_url, "fs.gs.storage.root.url")
        self.address, self.key = f"gs://{self._bucket}", (self._bucket,)
        if self._url != _GOOGLE:  # only at Google does a bucket's name say which it is
            server = urlsplit(self._url)
            self.address = f"gs://{server.netloc}/{self._bucket}"
            self.key = (server.hostname or "", self._bucket)

    def _open(self, **settings: Any) -> GCSStore:
        if self._key_file:
            settings["service_account"] = str(self.job.resolve(self._key_file))
        elif self._properties.is_anonymous:
            # Not every request of the library's heeds skip_signature, and the others would seek a token.
            settings["skip_signature"] = True
            settings["credential_provider"] = lambda: {"token": "", "expires_at": None}
        return GCSStore(self._bucket, base_url=self._url, **settings)
