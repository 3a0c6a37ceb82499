"""A boto3 client, from the options."""

from __future__ import annotations

import base64
import hashlib
import re
import threading
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import boto3
from botocore import UNSIGNED
from botocore.config import Config

from seatunnel_connectors.file.filesystems.s3.options import S3Options
from seatunnel_core.api import ConfigError, JobContext

_WITH_KEYS = ("SimpleAWS", "TemporaryAWS")
# What these find, boto3's own search finds too.
_SEARCHING = (
    "InstanceProfile",
    "IAMInstance",
    "Default",
    "EnvironmentVariable",
    "Profile",
    "Container",
    "WebIdentity",
)
# Not every host of Amazon's is S3: a virtual machine or a load balancer may be another server.
_AT_AMAZON = re.compile(r"(?!.*\.elb\.)(.+\.)?s3(express)?([.-].+)?\.amazonaws\.com(\.cn)?")

# One session, since each reads the description of the service anew. It is not safe among threads.
_session = cache(boto3.Session)
_SESSION_LOCK = threading.Lock()


def check_options(options: S3Options) -> None:
    """Raise ConfigError for credentials or TLS settings that boto3 cannot follow."""
    if bool(options.access_key) != bool(options.secret_key):
        raise ConfigError("access_key and secret_key go together. Add the other.", option="access_key")
    names = _providers(options)
    for name in names:
        if not name.startswith((*_WITH_KEYS, *_SEARCHING, "Anonymous")):
            raise ConfigError(
                f"the provider {name} is not supported. Give keys, or a profile in AWS_PROFILE.",
                option="fs.s3a.aws.credentials.provider",
            )
    if names and all(name.startswith(_WITH_KEYS) for name in names) and not options.access_key:
        raise ConfigError(
            f"{names[0]} needs access_key and secret_key. Add them.", option="fs.s3a.aws.credentials.provider"
        )
    if options.tls_verify_certificate and not options.tls_verify_hostname:
        raise ConfigError(
            "the S3 client checks the name whenever it checks the certificate. Use the name that it is for.",
            option="tls_verify_hostname",
        )


def _providers(options: S3Options) -> list[str]:
    return [name.strip().rpartition(".")[2] for name in options.provider.split(",") if name.strip()]


def endpoint_url(options: S3Options) -> str | None:
    """The endpoint as a URL, or None if the job names none."""
    if not options.endpoint or "://" in options.endpoint:
        return options.endpoint and options.endpoint.rstrip("/")
    return f"{'https' if options.use_tls else 'http'}://{options.endpoint.rstrip('/')}"


def is_amazon(url: str | None) -> bool:
    """Whether an endpoint is Amazon's own S3."""
    return bool(_AT_AMAZON.fullmatch(urlsplit(url or "").hostname or ""))


def is_directory_bucket(options: S3Options) -> bool:
    """Whether the bucket is of Amazon's kind that has real folders, and fewer features."""
    return (options.bucket or "").rstrip("/").endswith("--x-s3")


def create_client(options: S3Options, job: JobContext) -> Any:
    """Create a boto3 client, which threads may share. It opens no connection yet."""
    if options.tls_ca_path or options.tls_certificate_path:
        options.tls_context(job)  # for its errors about unreadable files
    url = endpoint_url(options)
    in_url = re.search(r"[.-]([a-z]{2}(?:-[a-z]+)+-\d)\.", url or "")
    is_anonymous = [name[:9] for name in _providers(options)] == ["Anonymous"]
    default_style = "virtual" if is_amazon(url) else "auto"
    # A directory bucket has a signature of its own, which the client chooses.
    signature = None if is_directory_bucket(options) else "s3v4"
    config = Config(
        signature_version=UNSIGNED if is_anonymous else signature,
        s3={"addressing_style": {None: default_style, True: "path", False: "virtual"}[options.path_style]},
        retries={"mode": "standard", "total_max_attempts": options.attempts},
        connect_timeout=options.timeout_seconds,
        read_timeout=options.timeout_seconds,
        max_pool_connections=4 * job.parallelism + 4,
        client_cert=options.tls_certificate_path and str(job.resolve(options.tls_certificate_path)),
        # Many servers other than Amazon's lack the newer checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    secrets = {
        "aws_access_key_id": options.access_key,
        "aws_secret_access_key": options.secret_key,
        "aws_session_token": options.session_token,
    }
    authorities = options.tls_ca_path and str(job.resolve(options.tls_ca_path))
    with _SESSION_LOCK:
        client = _session().client(
            "s3",
            region_name=options.region or (in_url and in_url[1]),
            endpoint_url=url,
            use_ssl=options.use_tls,
            verify=authorities if options.tls_verify_certificate else False,
            config=config,
            **{name: secret.get_secret_value() for name, secret in secrets.items() if secret},
        )
    if not is_directory_bucket(options):
        for operation in ("PutObject", "UploadPart"):
            client.meta.events.register(f"before-call.s3.{operation}", _add_md5)
    return client


def _add_md5(params: dict[str, Any], **_: object) -> None:
    """Add an MD5 to an upload.

    A bucket with Object Lock takes no content without a checksum, and every server knows this one.
    """
    body, digest = params["body"], hashlib.md5(usedforsecurity=False)
    if hasattr(body, "read"):
        start = body.tell()
        while data := body.read(1 << 20):
            digest.update(data)
        body.seek(start)
    else:
        digest.update(body or b"")
    params["headers"]["Content-MD5"] = base64.b64encode(digest.digest()).decode()


def object_settings(options: S3Options) -> dict[str, str]:
    """What every request that makes an object has to repeat."""
    settings = {}
    if options.encryption:
        settings["ServerSideEncryption"] = "aws:kms" if options.encryption == "SSE-KMS" else "AES256"
    if options.encryption == "SSE-KMS" and options.encryption_key:
        settings["SSEKMSKeyId"] = options.encryption_key.get_secret_value()
    if options.acl:
        settings["ACL"] = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", options.acl).lower()
    return settings
