"""Where tables are, and what their folders are called."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from seatunnel_core.api import ConfigError, JobContext

_S3 = re.compile(r"s3[an]?://")
_CLOUD = re.compile(r"(gs|abfss?|wasbs?)://")
_LONGEST_FOLDER_NAME = 80


def resolve_location(job: JobContext, text: str, option: str) -> str:
    """An absolute local path, or the URL of a store, with no closing slash."""
    if match := _S3.match(text):
        return f"s3://{text[match.end() :].rstrip('/')}"
    if is_in_cloud(text):
        return text.rstrip("/")
    if re.match(r"(?!file:)\w{2,}://", text):
        message = f"{option} must be a local folder, or start with s3://, abfss:// or gs://."
        raise ConfigError(message, option=option)
    return str(job.resolve(re.sub("^file:(//)?", "", text)))


def is_in_cloud(location: str) -> bool:
    """Whether a location is in Azure Blob Storage or in Google Cloud Storage."""
    return bool(_CLOUD.match(location))


def local_path(location: str) -> Path | None:
    """The path of a location, if that is on this host."""
    path = re.sub("^file:(//)?", "", location)
    return None if "://" in path else Path(path)


def check_name(name: str, option: str) -> None:
    """Raise ConfigError for a name that would lead to another folder, or that still has a variable."""
    if unset := re.search(r"\$\{([^}]*)\}", name):
        raise ConfigError(f"{unset[0]} in {option} has no value. Pass `-i {unset[1]}=...`.", option=option)
    if not name.strip(".") or re.search(r"[/\\?#\x00-\x1f]", name):
        raise ConfigError(
            f"{name!r} cannot be the name of a folder. Rename it, as by TableRename.", option=option
        )


def partition_folder(values: Mapping[str, object]) -> str:
    """The folders for a partition's files, with a closing slash. They are only for people to read."""
    names = (re.sub(r"[^\w=.-]", "_", f"{name}={value}", flags=re.ASCII) for name, value in values.items())
    return "".join(f"{name.lstrip('._')[:_LONGEST_FOLDER_NAME]}/" for name in names)
