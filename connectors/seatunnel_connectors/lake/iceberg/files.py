"""How the files of Iceberg tables are reached."""

from __future__ import annotations

from collections.abc import Mapping

from pyarrow import fs
from pyiceberg.io.pyarrow import PyArrowFileIO

from seatunnel_connectors.lake.paths import is_in_cloud
from seatunnel_connectors.lake.storage import Access, S3Access

_AZURE = {
    "adls.account-name": "account_name",
    "adls.account-key": "account_key",
    "adls.auth.shared-key.account.name": "account_name",
    "adls.auth.shared-key.account.key": "account_key",
    "adls.sas-token": "sas_key",
    "adls.tenant-id": "tenant_id",
    "adls.client-id": "client_id",
    "adls.client-secret": "client_secret",
    "adls.endpoint": "endpoint",
}
_GOOGLE = {
    "gcs.oauth2.token": "bearer_token",
    "gcs.service-account-key-file": "service_account",
    "gcs.service.host": "base_url",
}
_S3 = ("endpoint", "region", "access-key-id", "secret-access-key", "session-token")


def access_to(location: str, properties: Mapping[str, str]) -> Access:
    """What a catalog's properties say of the store that holds a location."""
    if not is_in_cloud(location):
        return S3Access(*(properties.get(f"s3.{one}") or properties.get(f"client.{one}") for one in _S3))
    names = _GOOGLE if location.startswith("gs:") else _AZURE
    return {new: properties[old] for old, new in names.items() if old in properties}


class TableFiles(PyArrowFileIO):  # type: ignore[misc]
    """pyiceberg's files on Arrow, with Azure and Google through the library that makes the commits."""

    def _initialize_fs(self, scheme: str, netloc: str | None = None) -> fs.FileSystem:
        access = access_to(root := f"{scheme}://{netloc}", self.properties)
        if isinstance(access, S3Access):
            return super()._initialize_fs(scheme, netloc)
        from seatunnel_connectors.lake.clouds import CloudFiles

        return CloudFiles(root, access).filesystem()
