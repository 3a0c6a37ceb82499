"""Alibaba's OSS, Tencent's COS and Huawei's OBS, by their S3-compatible endpoints.

The S3 client already sends no chunked encoding, no checksum but an MD5, and no batch delete.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from botocore.handlers import set_list_objects_encoding_type_url
from pydantic import SecretStr

from seatunnel_connectors.file.filesystems.remote import required
from seatunnel_connectors.file.filesystems.s3.filesystem import S3FileSystem
from seatunnel_connectors.file.filesystems.s3.options import S3Options
from seatunnel_core.api import ConfigError, JobContext, Options, option

_ENDPOINT = r"^(https?://)?[\w.:\[\]-]+/?$"
_HAS_NO_SUBDOMAINS = re.compile(r"(https?://)?([\d.]+|\[.*\]|[\w-]+)(:\d+)?/?")
_REGION = re.compile(r"\b(?:oss-|obs\.)([a-z]{2}-[a-z]+(?:-\d+)?)\b")


class VendorOptions(Options):
    """What the three have in common."""

    timeout_seconds: float = option(60, gt=0, doc="How long the server may be silent.")


class OssOptions(VendorOptions):
    """Which OSS bucket to use, and how to reach it."""

    aliases: ClassVar[Mapping[str, str]] = {
        "fs.oss.accessKeyId": "access_key",
        "fs.oss.accessKeySecret": "access_secret",
        "fs.oss.endpoint": "endpoint",
    }

    bucket: str | None = option(None, pattern=r"^(oss://)?[\w.-]+/?$", doc="Required. `oss://name`.")
    endpoint: str | None = option(None, pattern=_ENDPOINT, doc="Required. `oss-cn-beijing.aliyuncs.com`.")
    access_key: SecretStr | None = option(None, doc="Required. The key's id.")
    access_secret: SecretStr | None = option(None, doc="Required. The key's secret.")


class ObsOptions(VendorOptions):
    """Which OBS bucket to use, and how to reach it."""

    aliases: ClassVar[Mapping[str, str]] = {
        "fs.obs.access.key": "access_key",
        "fs.obs.secret.key": "access_secret",
        "fs.obs.endpoint": "endpoint",
    }

    bucket: str | None = option(None, pattern=r"^(obs://)?[\w.-]+/?$", doc="Required. `obs://name`.")
    endpoint: str | None = option(None, pattern=_ENDPOINT, doc="Required. `obs.REGION.myhuaweicloud.com`.")
    access_key: SecretStr | None = option(None, doc="Required. The key's id.")
    access_secret: SecretStr | None = option(None, doc="Required. The key's secret.")


class CosOptions(VendorOptions):
    """Which COS bucket to use, and how to reach it."""

    aliases: ClassVar[Mapping[str, str]] = {
        "fs.cosn.userinfo.secretId": "secret_id",
        "fs.cosn.userinfo.secretKey": "secret_key",
        "fs.cosn.bucket.region": "region",
    }

    bucket: str | None = option(None, pattern=r"^(cosn?://)?[\w.-]+/?$", doc="Required. `cosn://name-appid`.")
    region: str | None = option(None, pattern=r"^[\w-]+$", doc="Required. `ap-chengdu`.")
    endpoint: str | None = option(None, pattern=_ENDPOINT, doc="The default is `cos.REGION.myqcloud.com`.")
    secret_id: SecretStr | None = option(None, doc="Required. The key's id.")
    secret_key: SecretStr | None = option(None, doc="Required. The key's secret.")


class _VendorFileSystem(S3FileSystem):
    """A bucket of a vendor's, whose options are translated to those of S3."""

    key_options = ("access_key", "access_secret")
    endpoint_option = "endpoint"
    forbids_overwrite: ClassVar[str | None] = None
    """The header that stands for `If-None-Match: *`, which none of them follows on a copy."""

    def __init__(self, options: Any, job: JobContext) -> None:
        endpoint, region = self._server(options)
        keys = [required(getattr(options, name), name) for name in self.key_options]
        self._has_keys = all(keys)
        translated = S3Options.model_construct(
            bucket=options.bucket,
            endpoint=endpoint,
            region=region,
            # They refuse a bucket in the path. A bare address can have it nowhere else.
            path_style=bool(_HAS_NO_SUBDOMAINS.fullmatch(endpoint)),
            access_key=keys[0] if self._has_keys else None,
            secret_key=keys[1] if self._has_keys else None,
            timeout_seconds=options.timeout_seconds,
        )
        super().__init__(translated, job)

    def _server(self, options: Any) -> tuple[str, str]:
        """The endpoint, and the region to sign for."""
        endpoint: str = required(options.endpoint, "endpoint")
        named = _REGION.search(endpoint)
        return endpoint, named[1] if named else "us-east-1"

    def _create_client(self) -> Any:
        if not self._has_keys:  # or boto3 would look for Amazon's, and send them here
            names = " and ".join(self.key_options)
            raise ConfigError(f"{names} must not be empty. Set them.", option=self.key_options[0])
        client = super()._create_client()
        client.meta.events.register("before-call.s3.CopyObject", self._respell_condition)
        return client

    def _respell_condition(self, params: dict[str, Any], **_: object) -> None:
        if params["headers"].pop("If-None-Match", None) and self.forbids_overwrite:
            params["headers"][self.forbids_overwrite] = "true"


class OssFileSystem(_VendorFileSystem):
    """A bucket of Alibaba Cloud's Object Storage Service."""

    options_class = OssOptions
    caveat = "It was tested on MinIO, and never on Alibaba Cloud OSS."
    forbids_overwrite = "x-oss-forbid-overwrite"

    def _server(self, options: OssOptions) -> tuple[str, str]:
        if "oss-dls." in f"{options.endpoint} {options.bucket}":
            message = "OSS-HDFS does not speak S3's protocol. Name a plain bucket, and its endpoint."
            raise ConfigError(message, option="endpoint")
        return super()._server(options)


class CosFileSystem(_VendorFileSystem):
    """A bucket of Tencent's Cloud Object Storage."""

    options_class = CosOptions
    caveat = "It was tested on MinIO, and never on Tencent Cloud COS."
    key_options = ("secret_id", "secret_key")
    forbids_overwrite = "x-cos-forbid-overwrite"
    # A server that lacks the second version answers with the first, and only one page would be seen.
    list_request = "list_objects"

    def _server(self, options: CosOptions) -> tuple[str, str]:
        region = required(options.region, "region")
        return options.endpoint or f"cos.{region}.myqcloud.com", region


class ObsFileSystem(_VendorFileSystem):
    """A bucket of Huawei Cloud's Object Storage Service."""

    options_class = ObsOptions
    caveat = "It was tested on MinIO, and never on Huawei Cloud OBS."
    list_request = "list_objects"

    def _create_client(self) -> Any:
        client = super()._create_client()
        # With encoded keys, a parallel file system gives the same page for ever.
        event = "before-parameter-build.s3.ListObjects"
        client.meta.events.unregister(event, set_list_objects_encoding_type_url)
        return client
