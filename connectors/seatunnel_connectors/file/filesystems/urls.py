"""Finds a filesystem by its registered name, or by a URL as Hadoop spells it."""

from __future__ import annotations

import re
from contextlib import suppress
from urllib.parse import urlsplit

from seatunnel_connectors.file.filesystems.base import FileSystem
from seatunnel_core.api import ConfigError
from seatunnel_core.kit import entry_points
from seatunnel_core.kit.messages import suggest

_URL = re.compile(r"(?s)(?:([A-Za-z][\w+.-]*):(?://([^/]*))?)?(.*)")
_NAMES = {"file": "local", "s3a": "s3", "s3n": "s3", "viewfs": "hdfs", "cosn": "cos", "gs": "gcs"}
_NAMES |= dict.fromkeys(("abfs", "abfss", "wasb", "wasbs"), "azure")


def system_class(name: str) -> type[FileSystem]:
    """Import the filesystem that is registered under this name."""
    known = entry_points.registered("seatunnel.filesystems")
    if name.lower() not in known:
        hint = suggest(name, known, "filesystems")
        raise ConfigError(f"there is no filesystem {name!r}.{hint}", option="filesystem")
    found: type[FileSystem] = entry_points.load(known[name.lower()], "filesystem")
    return found


def checked_endpoint(url: str, option: str) -> str:
    """A server's URL. Raises ConfigError for a malformed one, on which obstore would panic."""
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = re.fullmatch(r"[!-~]+", url)
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.rstrip("/")
    raise ConfigError(f"{option} is no server's URL. Write it as https://host or http://host:port.")


def split_url(url: str) -> tuple[str, dict[str, str], str]:
    """The name of a URL's filesystem, the options that its host gives, and its path, which has no escapes."""
    parts = _URL.fullmatch(url)
    assert parts, "every part may be empty"
    scheme, host, path = (parts[1] or "file").lower(), parts[2] or "", parts[3] or "/"
    name = _NAMES.get(scheme, scheme)
    if name == "local":
        return name, {}, path
    if name == "hdfs":
        return name, {"fs.defaultFS": f"{scheme}://{host}"} if host else {}, path
    if name == "azure":
        container, _, server = host.partition("@")
        account, _, suffix = server.partition(".")
        named = {"container": container, "account_name": account, "endpoint_suffix": suffix}
        return name, {key: value for key, value in named.items() if value}, path
    if name in ("s3", "oss", "cos", "obs", "gcs") and "@" not in host:
        return name, {"bucket": host}, path
    raise ConfigError(
        f"this {scheme}:// URL cannot be used. The schemes are file, hdfs, s3a, oss, cosn, obs, abfss and "
        "gs, with no credentials in the URL."
    )
