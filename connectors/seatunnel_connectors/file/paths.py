"""Finding data files, and telling whether one is still the same."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath

from seatunnel_core.api import ConfigError, SeaTunnelError

_MAX_NAME_BYTES = 255


def data_files(root: Path, *, follow_links: bool, _above: frozenset[str] = frozenset()) -> Iterator[Path]:
    """The files at or under `root`, in order, without the hidden ones. An unreadable folder raises."""
    if not root.is_dir():
        yield root
        return
    if (real := os.path.realpath(root)) in _above:
        return
    for entry in sorted(os.scandir(root), key=lambda entry: entry.name):
        if entry.name.startswith("."):
            continue
        if entry.is_dir(follow_symlinks=follow_links):
            with suppress(FileNotFoundError):  # removed since it was listed
                yield from data_files(Path(entry), follow_links=follow_links, _above=_above | {real})
        else:
            yield Path(entry)


def stamp(path: Path) -> list[int] | None:
    """Size and time of change, which a rename keeps. None if there is no such file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return [status.st_size, status.st_mtime_ns]


def check_name_length(target: PurePath) -> None:
    """Raise if a file's name is longer than filesystems allow."""
    if len(os.fsencode(target.name)) > _MAX_NAME_BYTES:
        raise SeaTunnelError("the file names would be too long. Shorten them.", option="file_name_expression")


def refuse_unset_variables(path: str) -> None:
    """Raise ConfigError if a `${...}` is left in a path."""
    if unset := re.search(r"\$\{([^}]*)\}", path):
        raise ConfigError(f"{unset[0]} in the path has no value. Pass `-i {unset[1]}=...`.", option="path")
