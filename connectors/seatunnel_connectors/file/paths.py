"""Finding data files, and telling whether one is still the same."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import PurePath

from seatunnel_core.api import ConfigError, SeaTunnelError

_MAX_NAME_BYTES = 255


def data_files(root: str, *, follow_links: bool, _above: frozenset[str] = frozenset()) -> list[str]:
    """The files at or under `root`, in order, without the hidden ones. An unreadable folder raises.

    Each is a path from `root`, which is "." for itself.
    """
    if not os.path.isdir(root):
        return [os.curdir]
    if (real := os.path.realpath(root)) in _above:
        return []
    entries = {entry.name: entry.is_dir(follow_symlinks=follow_links) for entry in os.scandir(root)}
    names = []
    for name in sorted(entries):
        if name[0] == ".":
            continue
        if not entries[name]:
            names.append(name)
            continue
        with suppress(FileNotFoundError):  # removed since it was listed
            inside = data_files(os.path.join(root, name), follow_links=follow_links, _above=_above | {real})
            names += [f"{name}{os.sep}{inner}" for inner in inside if inner != os.curdir]
    return names


def stamp(path: PurePath | str) -> list[int] | None:
    """Size and time of change, which a rename keeps. None if there is no such file."""
    try:
        status = os.stat(path)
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
