"""Puts files where a table is: in a local folder, or in an object store."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from seatunnel_connectors.lake.paths import is_in_cloud, local_path
from seatunnel_core.api import ConfigError
from seatunnel_core.kit.local_files import make_folders, sync

_TAKEN = (409, 412)
_VENDORS = {
    ".aliyuncs.com": "x-oss-forbid-overwrite",
    ".myqcloud.com": "x-cos-forbid-overwrite",
    ".myhuaweicloud.com": None,
}
"""The domains of stores that want the bucket in the host's name, each with its header for a new name."""


@dataclass(frozen=True)
class S3Access:
    """How to reach S3. What is not given is found as AWS's tools find it."""

    endpoint: str | None = None
    region: str | None = None
    access_key: str | None = None
    secret_key: str | None = field(default=None, repr=False)
    session_token: str | None = field(default=None, repr=False)

    @property
    def vendor(self) -> str | None:
        """The endpoint's domain, if it is that of OSS, COS or OBS."""
        host = urlsplit(self.endpoint or "").hostname or ""
        return next((domain for domain in _VENDORS if host.endswith(domain)), None)

    def check_can_commit(self) -> None:
        """Raise ConfigError for a store that would let one commit replace another."""
        if self.vendor and not _VENDORS[self.vendor]:
            raise ConfigError(
                "OBS has no write that refuses an existing name, so commits could be lost. "
                "Use Iceberg with a catalog other than hadoop."
            )


Access: TypeAlias = S3Access | Mapping[str, str]
"""How to reach a store. For Azure and Google it is obstore's settings."""


def find_caveat(location: str, access: Access) -> str | None:
    """A sentence on what stood in for a store in the tests, unless it was tested itself."""
    if is_in_cloud(location):
        stand_in = "a stand-in for Google's" if location.startswith("gs:") else "an emulator of Azure's"
        return f"It was tested on {stand_in} store, and never on the real one."
    if isinstance(access, S3Access) and access.vendor:
        return "It was tested on MinIO, and never on this vendor's store."
    return None


def create_exclusively(location: str, content: bytes, access: Access) -> bool:
    """Write a file whole, unless its name is taken. Returns whether it did. A commit in a folder is this."""
    if path := local_path(location):
        return _create_file(path, content)
    if isinstance(access, S3Access):
        return _create_in_s3(location, content, access)
    from seatunnel_connectors.lake.clouds import CloudFiles

    return CloudFiles(location, access).create_exclusively(location.partition("://")[2], content)


def _create_in_s3(location: str, content: bytes, access: S3Access) -> bool:
    import boto3
    from botocore.config import Config
    from botocore.exceptions import ClientError

    session = boto3.Session(access.access_key, access.secret_key, access.session_token, access.region)
    bucket, _, key = location.partition("://")[2].partition("/")
    access.check_can_commit()
    config, condition = None, {"IfNoneMatch": "*"}
    if access.vendor:
        header, condition = {_VENDORS[access.vendor]: "true"}, {}
        session.events.register(
            "before-call.s3.PutObject", lambda params, **_: params["headers"].update(header)
        )
        config = Config(s3={"addressing_style": "virtual"}, request_checksum_calculation="when_required")
    try:
        client = session.client("s3", endpoint_url=access.endpoint, config=config)
        client.put_object(Bucket=bucket, Key=key, Body=content, **condition)
    except ClientError as error:
        if error.response["ResponseMetadata"]["HTTPStatusCode"] in _TAKEN:
            return False
        raise
    return True


def _create_file(path: Path, content: bytes) -> bool:
    make_folders(path.parent)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(content)
        sync(draft)
        os.link(draft, path)  # unlike a rename, it fails if the name is taken
    except FileExistsError:
        return False
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)
    return True


def place_locally(staged: Path, target: Path) -> None:
    """Give a file a second name, or else a copy, that outlasts a power cut."""
    make_folders(target.parent)
    try:
        os.link(staged, target)
    except OSError:  # another filesystem
        shutil.copyfile(staged, target)
    os.utime(target)  # a clean-up takes an old file that no version lists for garbage
    sync(target, target.parent)


def upload(staged: Path, stream: Any) -> None:
    """Copy a file to an open stream, and close that."""
    with stream, staged.open("rb") as file:
        shutil.copyfileobj(file, stream, 8 << 20)
