"""An S3 bucket as a filesystem, on boto3.

A file is staged as a hidden object, and the server copies it to its name. An upload that is completed at the
commit would save that copy, but needs the file's name at the start, and only the commit knows which are free.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any, BinaryIO, ClassVar
from urllib.parse import urlsplit

from boto3.exceptions import S3UploadFailedError
from boto3.s3.transfer import TransferConfig
from botocore import exceptions

from seatunnel_connectors.file.filesystems.base import File, Stamp
from seatunnel_connectors.file.filesystems.objects import ObjectFileSystem
from seatunnel_connectors.file.filesystems.remote import RequestDeniedError, Status, required
from seatunnel_connectors.file.filesystems.s3 import client as s3_client
from seatunnel_connectors.file.filesystems.s3.options import S3Options
from seatunnel_core.api import ConfigError, JobContext, Options, Transaction, TransientError
from seatunnel_core.kit.local_files import PREFIX
from seatunnel_core.kit.staging import leftovers

PART_BYTES = 16 << 20
MAX_COPY_BYTES = 5 << 30
_MAX_KEY_BYTES = 1024
_ORIGIN = "seatunnel-staged-as"
"""In an object's metadata. It tells our copy from another's file of the same name and content."""
_BAD_KEYS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "InvalidTokenId")


class S3FileSystem(ObjectFileSystem):
    """The objects in one bucket, whose keys are read as paths."""

    options_class: ClassVar[type[Options]] = S3Options
    technology = "s3"
    list_request: ClassVar[str] = "list_objects_v2"
    key_options: ClassVar[tuple[str, str]] = ("access_key", "secret_key")
    """For messages, as is `endpoint_option`."""
    endpoint_option: ClassVar[str] = "fs.s3a.endpoint"

    def __init__(self, options: S3Options, job: JobContext) -> None:
        super().__init__(options, job)
        self._options = options = options.merged()
        s3_client.check_options(options)
        self._bucket = required(options.bucket, "bucket").rpartition("://")[2].rstrip("/")
        self._settings = s3_client.object_settings(options)
        self._client = None
        self._lock = threading.Lock()
        self._is_directory_bucket = s3_client.is_directory_bucket(options)
        self._listed: set[int] = set()
        """A hash of each file, with its stamp, that `files` has given."""
        # Only at Amazon does a bucket's name say which it is.
        server = urlsplit(s3_client.endpoint_url(options) or "")
        is_amazon = not server.hostname or ".amazonaws.com" in server.hostname
        self.address = f"s3://{self._bucket}" if is_amazon else f"s3://{server.netloc}/{self._bucket}"
        self.key = (self._bucket,) if is_amazon else (server.hostname or "", self._bucket)

    def _connect(self) -> Any:
        """One client serves every thread, and has connections of its own."""
        with self._lock:
            self._client = self._client or self._create_client()
            return self._client

    def _create_client(self) -> Any:
        return s3_client.create_client(self._options, self.job)

    def _check_name(self, path: PurePath) -> None:
        if len(_key(path).encode()) > _MAX_KEY_BYTES:
            raise ConfigError(f"{self.label(path)} is too long for S3. Shorten it.", option="path")

    def _explain(self, error: Exception, path: PurePath) -> Exception:
        if isinstance(error, S3UploadFailedError) and isinstance(error.__context__, Exception):
            error = error.__context__
        if isinstance(error, exceptions.ClientError):
            code, status = _code(error), error.response["ResponseMetadata"].get("HTTPStatusCode", 0)
            reason = f"{code}: {error.response['Error'].get('Message')}"
            if code == "NoSuchBucket":
                return ConfigError(
                    f"there is no bucket {self.address}. Create it, or correct its name.", option="bucket"
                )
            if code in _BAD_KEYS or code == "403":  # the reply to a HEAD does not say why
                return RequestDeniedError(
                    f"the keys were refused for {self.label(path)} ({reason}). "
                    f"Check {' and '.join(self.key_options)}, and their rights there.",
                    option=self.key_options[0],
                )
            if (
                (status >= 500 and status != 501)
                or status in (408, 409, 412, 429)
                or code == "RequestTimeout"
            ):
                return TransientError(
                    f"the server could not serve {self.label(path)} ({reason}). "
                    "If it is throttling, lower parallelism or raise fs.s3a.attempts.maximum."
                )
            return self._refused(reason, path)
        if isinstance(error, exceptions.NoCredentialsError):
            return ConfigError("no AWS credentials were found. Set access_key and secret_key.")
        if isinstance(error, exceptions.SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
            return ConfigError(
                f"the server's certificate is not trusted ({error.kwargs['error']}). "
                "Set tls_ca_path to a PEM file of its authority, and the endpoint to a name that it is for.",
                option=self.endpoint_option,
            )
        lost = exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError
        if isinstance(error, lost):
            return self._unreachable(error, f"{self.endpoint_option} with its http:// or https://")
        return error

    def _head(self, path: PurePath) -> Any:
        with self._session(path) as client:
            try:
                return client.head_object(Bucket=self._bucket, Key=_key(path))
            except exceptions.ClientError as error:
                if _code(error) not in ("404", "NoSuchKey"):
                    raise
        return None

    def _pages(self, folder: PurePath, **request: str | int) -> Iterator[Any]:
        with self._session(folder) as client:
            yield from client.get_paginator(self.list_request).paginate(Bucket=self._bucket, **request)

    def _objects(self, folder: PurePath, start: str = "") -> Iterator[Any]:
        """List in order the objects under `folder`, or under its subfolders that begin with `start`."""
        prefix = _prefix(folder) + start
        prefixes = [prefix]
        if self._is_directory_bucket and start:  # it lists only whole folders
            pages = self._pages(folder, Prefix=_prefix(folder), Delimiter="/")
            inner = (found["Prefix"] for page in pages for found in page.get("CommonPrefixes", ()))
            prefixes = [name for name in inner if name.startswith(prefix)]
        pages = (page for name in prefixes for page in self._pages(folder, Prefix=name))
        objects = (found for page in pages for found in page.get("Contents", ()))
        yield from sorted(objects, key=lambda found: found["Key"]) if self._is_directory_bucket else objects

    def files(
        self, root: PurePath, *, follow_links: bool, wanted: Callable[[PurePath], bool] = bool
    ) -> Iterator[File]:
        for file in super().files(root, follow_links=follow_links, wanted=wanted):
            self._listed.add(hash((file.path, *file.stamp)))
            yield file

    def stamp(self, path: PurePath) -> Stamp | None:
        """The object's stamp, as `files` gives it.

        A HEAD is more current, but some servers round its time in another way.
        """
        if not (head := self._head(path)):
            return None
        stamp = _stamp_of(head, "ContentLength")
        if hash((path, *stamp)) in self._listed or path.parent.name.startswith(PREFIX):
            return stamp
        with self._session(path) as client:
            if self._is_directory_bucket or s3_client.is_amazon(client.meta.endpoint_url):
                return stamp
            listing = getattr(client, self.list_request)(Bucket=self._bucket, Prefix=_key(path), MaxKeys=1)
        for found in listing.get("Contents", ()):
            if (found["Key"], found["Size"], _tag(found)) == (_key(path), stamp[0], _tag(head)):
                return _stamp_of(found, "Size")
        return stamp

    def is_taken(self, path: PurePath) -> bool:
        return self._head(path) is not None

    def _status(self, path: PurePath) -> Status | None:
        # The listing comes first, since only its errors tell a missing bucket from bad keys.
        with self._session(path) as client:
            below = getattr(client, self.list_request)(Bucket=self._bucket, Prefix=_prefix(path), MaxKeys=1)
        if below.get("Contents") or below.get("IsTruncated") or not _key(path):
            return Status(True, [0, 0])
        head = self._head(path)
        return Status(False, _stamp_of(head, "ContentLength")) if head else None

    def _walk(self, folder: PurePath, follow_links: bool) -> Iterator[File]:
        for found in self._objects(folder):
            parts = found["Key"].removeprefix(_prefix(folder)).split("/")
            if not parts[-1] or any(part.startswith(".") for part in parts):
                continue  # a folder's own object, or hidden
            if not all(parts):
                raise ConfigError(
                    f"the key {found['Key']!r} has two slashes in a row, so it is no path. Rename it.",
                    option="path",
                )
            yield File(folder.joinpath(*parts), _stamp_of(found, "Size"))

    def _read(self, path: PurePath, start: int, length: int) -> bytes:
        span = f"bytes={start}-{start + length - 1}"
        with self._session(path) as client:
            try:
                return bytes(
                    client.get_object(Bucket=self._bucket, Key=_key(path), Range=span)["Body"].read()
                )
            except exceptions.ClientError as error:
                if _code(error) not in ("NoSuchKey", "InvalidRange"):
                    raise
        return b""

    def _make_staging(self, target_folder: PurePath, name: str) -> PurePath:
        """Stage inside the target, where the keys' rights are sure to hold."""
        return target_folder / f"{PREFIX}{name}"

    def _write(self, content: BinaryIO, path: PurePath) -> None:
        is_small = os.fstat(content.fileno()).st_size < PART_BYTES
        settings = self._settings | {"Metadata": {_ORIGIN: path.name}}
        with self._session(path) as client:
            # Not every server lists unfinished uploads by prefix. An empty object shows where to look.
            client.put_object(
                Bucket=self._bucket, Key=_key(path), Body=content if is_small else b"", **settings
            )
            if not is_small:
                client.upload_file(
                    content.name, self._bucket, _key(path), settings, Config=_in_parts(PART_BYTES)
                )

    def is_published(self, staged: PurePath, stamp: Stamp, target: PurePath) -> bool:
        metadata = (self._head(target) or {}).get("Metadata", {})
        return any((name.lower(), value) == (_ORIGIN, staged.name) for name, value in metadata.items())

    def publish(self, staged: PurePath, stamp: Stamp, target: PurePath, *, replace: bool) -> None:
        source = {"Bucket": self._bucket, "Key": _key(staged)}
        request = {"CopySource": source, "Bucket": self._bucket, "Key": _key(target)}
        with self._session(target) as client:
            if stamp[0] > MAX_COPY_BYTES:
                self._abort_uploads(target)  # of a commit that was cut short
                settings = self._settings | {
                    "Metadata": {_ORIGIN: staged.name},
                    "MetadataDirective": "REPLACE",
                }
                client.copy(**request, ExtraArgs=settings, Config=_in_parts(MAX_COPY_BYTES // 16))
            else:
                condition = {} if replace else {"IfNoneMatch": "*"}
                try:
                    client.copy_object(**request, **self._settings, **condition)
                except exceptions.ClientError as error:
                    if _code(error) != "NotImplemented":
                        raise
                    client.copy_object(**request, **self._settings)
        self.remove(staged)

    def _discard(self, target_folder: PurePath, transaction: Transaction) -> None:
        staged = self._objects(target_folder, f"{PREFIX}{transaction.scope}_")
        sizes = {found["Key"]: found["Size"] for found in staged}
        for key in leftovers(transaction, sizes, _prefix(target_folder) + PREFIX):
            path = self.path(f"/{key}")
            if not sizes[key]:
                self._abort_uploads(path)
            self.remove(path)

    def _abort_uploads(self, path: PurePath) -> None:
        prefix = _prefix(path.parent) if self._is_directory_bucket else _key(path)
        with self._session(path) as client:
            for upload in client.list_multipart_uploads(Bucket=self._bucket, Prefix=prefix).get(
                "Uploads", ()
            ):
                if upload["Key"] == _key(path):
                    client.abort_multipart_upload(
                        Bucket=self._bucket, Key=_key(path), UploadId=upload["UploadId"]
                    )

    def remove(self, path: PurePath) -> None:
        with self._session(path) as client:
            client.delete_object(Bucket=self._bucket, Key=_key(path))

    def make_folders(self, folder: PurePath) -> None:
        """Put an empty object for a folder with no files, as Hadoop and Amazon's console do."""
        pages = self._pages(folder, Prefix=_prefix(folder), MaxKeys=20)
        keys = (found["Key"] for page in pages for found in page.get("Contents", ()))
        names = (key.removeprefix(_prefix(folder)) for key in keys)
        if _key(folder) and all(name.startswith(".") for name in names):  # what is hidden may soon go
            with self._session(folder) as client:
                client.put_object(Bucket=self._bucket, Key=_prefix(folder), **self._settings)

    def flags(self, folder: PurePath, prefix: str) -> list[str]:
        return [
            found["Key"].removeprefix(_prefix(folder)).rstrip("/") for found in self._objects(folder, prefix)
        ]

    def remove_flag(self, path: PurePath) -> None:
        with self._session(path) as client:
            client.delete_object(Bucket=self._bucket, Key=_prefix(path))


def _key(path: PurePath) -> str:
    return str(path)[1:]


def _prefix(folder: PurePath) -> str:
    return _key(folder) and f"{_key(folder)}/"


def _code(error: Any) -> str:
    return str(error.response["Error"].get("Code"))


def _stamp_of(found: Any, size_key: str) -> Stamp:
    """An object's stamp. Its time is in whole seconds, since a listing may be more exact than a HEAD."""
    tag = found["ETag"].strip('"')
    return [found[size_key], f"{int(found['LastModified'].timestamp())}-{tag}"]


def _tag(found: Any) -> str:
    """An object's ETag, without the mark of weakness that a compressing proxy adds."""
    return str(found["ETag"]).removeprefix("W/").strip('"')


def _in_parts(size: int) -> Any:
    return TransferConfig(
        size, max_concurrency=4, multipart_chunksize=size, preferred_transfer_client="classic"
    )
