"""Where a bucket is and how to get in, under the names that Hadoop's S3A gives these settings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal

from pydantic import SecretStr, model_validator

from seatunnel_core.api import ConfigError, Options, option
from seatunnel_core.kit.options import TlsOptions

_TUNING = (
    "buffer.dir",
    "connection.establish.timeout",
    "connection.maximum",
    "connection.timeout",
    "fast.upload",
    "fast.upload.buffer",
    "impl",
    "multipart.size",
    "threads.max",
)


class S3Properties(Options):
    """The S3A settings, which a job may give directly or in `hadoop_s3_properties`."""

    aliases: ClassVar[Mapping[str, str]] = {
        "fs.s3a.access.key": "access_key",
        "fs.s3a.secret.key": "secret_key",
        "fs.s3a.server-side-encryption-algorithm": "fs.s3a.encryption.algorithm",
        "fs.s3a.server-side-encryption.key": "fs.s3a.encryption.key",
    }
    ignored: ClassVar[tuple[str, ...]] = tuple(f"fs.s3a.{name}" for name in _TUNING)
    unsupported: ClassVar[Mapping[str, object]] = {"fs.s3a.assumed.role.arn": None, "fs.s3a.proxy.host": None}

    endpoint: str | None = option(
        None,
        key="fs.s3a.endpoint",
        pattern=r"^(https?://)?[\w.:\[\]-]+/?$",
        doc="A host, or a URL. The default is Amazon's.",
    )
    region: str | None = option(
        None, key="fs.s3a.endpoint.region", doc="The default is the endpoint's, or else the AWS settings'."
    )
    path_style: bool | None = option(
        None,
        key="fs.s3a.path.style.access",
        doc="Name the bucket in the path, not in the host. The default is true except at Amazon.",
    )
    use_tls: bool = option(
        True, key="fs.s3a.connection.ssl.enabled", doc="For an endpoint that has no `http://` or `https://`."
    )
    access_key: SecretStr | None = option(None, doc="Without keys, they are found as AWS's tools find them.")
    secret_key: SecretStr | None = option(None, doc="It goes with `access_key`.")
    session_token: SecretStr | None = option(None, key="fs.s3a.session.token", doc="For temporary keys.")
    provider: str = option(
        "",
        key="fs.s3a.aws.credentials.provider",
        doc="Hadoop's class. `AnonymousAWSCredentialsProvider` signs nothing.",
    )
    encryption: Literal["AES256", "SSE-S3", "SSE-KMS"] | None = option(
        None, key="fs.s3a.encryption.algorithm", doc="How the server encrypts what the sink writes."
    )
    encryption_key: SecretStr | None = option(None, key="fs.s3a.encryption.key", doc="The KMS key.")
    acl: str | None = option(
        None,
        key="fs.s3a.acl.default",
        doc="A canned ACL for those objects, such as `BucketOwnerFullControl`.",
    )
    attempts: int = option(
        3, key="fs.s3a.attempts.maximum", ge=1, doc="Tries of one request, before the job's own retries."
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_settings_by_bucket(cls, block: Any) -> Any:
        """As unknown options they would be passed over, and the job might reach another server."""
        for key in _dotted(block):
            if key.startswith("fs.s3a.bucket.") and key != "fs.s3a.bucket.probe":
                raise ConfigError(
                    f"the option {key!r} is not supported. Leave out its `bucket.NAME.`.", option=key
                )
        return block


def _dotted(block: Any, prefix: str = "") -> Iterator[str]:
    for name, value in block.items() if isinstance(block, Mapping) else ():
        yield from _dotted(value, f"{prefix}{name}.") if isinstance(value, Mapping) else [prefix + name]


class S3Options(TlsOptions, S3Properties):
    """Which bucket to use, and how to reach it."""

    unsupported: ClassVar[Mapping[str, object]] = {**TlsOptions.unsupported, **S3Properties.unsupported}

    bucket: str | None = option(None, pattern=r"^(s3[an]?://)?[\w.-]+/?$", doc="Required. `s3a://name`.")
    hadoop_s3_properties: S3Properties | None = option(None, doc="The `fs.s3a` options may be in here too.")
    timeout_seconds: float = option(60, gt=0, doc="How long the server may be silent.")

    def merged(self) -> S3Options:
        """These options, with `hadoop_s3_properties` filling in those that are not set.

        A direct option wins, so that one of `tables_configs` can differ from the source's block.
        """
        inner, fields = self.hadoop_s3_properties or S3Properties(), S3Properties.model_fields
        unset = [name for name, field in fields.items() if getattr(self, name) == field.default]
        return self.model_copy(update={name: getattr(inner, name) for name in unset})
