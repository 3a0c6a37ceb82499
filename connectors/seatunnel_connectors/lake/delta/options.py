"""The options that the DeltaLake source and sink share: where a table is."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from seatunnel_connectors.lake.errors import TranslatedErrors
from seatunnel_connectors.lake.paths import is_in_cloud, local_path, resolve_location
from seatunnel_connectors.lake.settings import Settings
from seatunnel_connectors.lake.storage import Access, S3Access, find_caveat
from seatunnel_core.api import ConfigError, Dataset, JobContext, Options, option

translated_errors = TranslatedErrors("storage_options")


class StorageOptions(Options):
    """How to reach a store."""

    storage_options: Settings = option(
        {}, doc="The store's endpoint and credentials, under deltalake's names."
    )

    def caveat(self, path: str) -> str | None:
        """What stood in for a table's store in the tests, if anything did."""
        return find_caveat(path, access_to(path, self.storage_options))


def access_to(location: str, storage: Mapping[str, str]) -> Access:
    """What deltalake's options say of a location's store. S3's come in any case, and may lack `AWS_`."""
    if is_in_cloud(location):
        return storage
    given = {name.lower().removeprefix("aws_"): value for name, value in storage.items()}
    if "s3_locking_provider" in given:
        message = "commits cannot go through a locking provider. They are conditional writes, so remove it."
        raise ConfigError(message, option="storage_options")
    return S3Access(
        given.get("endpoint_url") or given.get("endpoint"),
        given.get("region") or given.get("default_region"),
        *map(given.get, ("access_key_id", "secret_access_key", "session_token")),
    )


def for_deltalake(location: str, storage: Mapping[str, str]) -> dict[str, str]:
    """The options for a table's log. Where the bucket goes in the host's name, deltalake wants it there."""
    access = access_to(location, storage)
    if not (isinstance(access, S3Access) and access.endpoint and access.vendor):
        return dict(storage)
    endpoint = access.endpoint.replace("://", f"://{urlsplit(location).netloc}.", 1)
    kept = {name: value for name, value in storage.items() if value != access.endpoint}
    return kept | {"aws_endpoint_url": endpoint, "aws_virtual_hosted_style_request": "true"}


def dataset_at(job: JobContext, path: str) -> Dataset:
    """The table at a path, as the job file spells it."""
    location = resolve_location(job, path, "path")
    if not local_path(location):
        return Dataset(location, tuple(location.partition("://")[2].split("/")), ("deltalake",))
    spelled = str(local_path(path) or Path(path))
    return replace(Dataset.at_path(job, spelled, "deltalake"), is_folder=False)
