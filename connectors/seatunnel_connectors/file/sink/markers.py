"""What the file sink records in a target beside the data: the marker of its last commit, and its claim.

Each is a flag, a hidden empty folder whose name holds all that there is to say.
"""

from __future__ import annotations

import base64
import hashlib
import os
import random
import re
import time
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from seatunnel_connectors.file.filesystems.base import FileSystem
from seatunnel_core.api import SeaTunnelError, Transaction
from seatunnel_core.kit.continuity import Contents, Marker, TargetStatus, check_marker_format

MARKER_FORMAT = 1
_MARKER = ".seatunnel_commit_"
_MARKER_NAME = re.compile(
    rf"{re.escape(_MARKER)}{MARKER_FORMAT}_([0-9a-f]+)_(\w+)_(\d+)_(\d+)(?:\.([\w-]+=*))?"
)
_MAX_NAME_BYTES = 255
SECONDS_TO_WAIT = 30
_SECONDS_A_CLAIM_HOLDS = 3600


class _MarkerFlag(NamedTuple):
    """A marker's flag, and what its name says."""

    path: PurePath
    lineage: str
    marker: Marker
    last_file: PurePath | None


def inspect_folder(system: FileSystem, folder: PurePath, transaction: Transaction) -> TargetStatus:
    """A sink's folder as it is now, for the check of continuity."""
    if not system.exists(folder):
        return TargetStatus(system.label(folder), Contents.MISSING, [])
    has_files = any(system.files(folder, follow_links=False))
    return TargetStatus(
        system.label(folder),
        Contents.ROWS if has_files else Contents.EMPTY,
        read_markers(system, folder, transaction),
        lacks_last_commit=has_files and lacks_last_file(system, folder, transaction),
    )


def read_markers(system: FileSystem, folder: PurePath, transaction: Transaction) -> list[Marker]:
    """The folder's markers of the transaction's scope or lineage. Raises if one is from a later release."""
    names = system.flags(folder, _MARKER)
    for name in names:
        stored, _, rest = name.removeprefix(_MARKER).partition("_")
        # The markers of other jobs in the same folder are not this one's concern.
        if stored.isdigit() and (transaction.scope in rest or transaction.lineage in rest.split("_")):
            check_marker_format(int(stored), MARKER_FORMAT, system.label(folder))
    return [
        flag.marker
        for flag in _parse_markers(folder, names)
        if flag.marker.scope == transaction.scope or flag.lineage == transaction.lineage
    ]


def lacks_last_file(system: FileSystem, folder: PurePath, transaction: Transaction) -> bool:
    """Whether the file that the scope's latest marker names is gone.

    Many ways to restore or overwrite a folder leave hidden folders alone, so a marker can outlive its files.
    """
    own = _own_markers(system, folder, transaction)
    last_file = own[-1].last_file if own else None
    return last_file is not None and not system.is_taken(last_file)


def advance_marker(
    system: FileSystem, folder: PurePath, lineage: str, transaction: Transaction, last_file: PurePath | None
) -> None:
    """Set this transaction's marker, which names a file of it, and remove the scope's earlier ones."""
    name = f"{_MARKER}{MARKER_FORMAT}_{lineage}_{transaction.name}"
    if last_file:
        # Encoded, so that it has no slash, and no pattern such as *.parquet takes the marker for data.
        encoded = base64.urlsafe_b64encode(os.fsencode(last_file.relative_to(folder).as_posix())).decode()
        if len(f"{name}.{encoded}") <= _MAX_NAME_BYTES:
            name = f"{name}.{encoded}"
    system.set_flag(folder / name)
    for flag in _own_markers(system, folder, transaction)[:-1]:
        system.remove_flag(flag.path)


def _own_markers(system: FileSystem, folder: PurePath, transaction: Transaction) -> list[_MarkerFlag]:
    """The markers of the transaction's scope, the latest last."""
    flags = _parse_markers(folder, system.flags(folder, _MARKER))
    own = (flag for flag in flags if flag.marker.scope == transaction.scope)
    return sorted(own, key=lambda flag: (flag.marker.epoch, flag.path))


def _parse_markers(folder: PurePath, names: list[str]) -> Iterator[_MarkerFlag]:
    for name in names:
        if parts := _MARKER_NAME.fullmatch(name):
            lineage, scope, token, epoch, encoded = parts.groups()
            last_file = folder / os.fsdecode(base64.urlsafe_b64decode(encoded)) if encoded else None
            yield _MarkerFlag(folder / name, lineage, Marker(scope, int(token), int(epoch)), last_file)


def claim(system: FileSystem, folder: PurePath, transaction: Transaction) -> None:
    """Wait until no other job is overwriting the folder, and keep others out until `release`.

    Two overwrites at once would each remove only the old files, and leave both loads. Each sets its flag
    before it looks for another's, so at least one of the two sees its rival.
    """
    deadline = time.monotonic() + SECONDS_TO_WAIT
    while True:
        ours = system.nearest_folder(folder) / f"{_claim_prefix(folder)}{int(time.time())}_{transaction.name}"
        system.set_flag(ours)
        rivals = [
            path
            for path, made, owner in _claims(system, folder)
            if not transaction.covers(owner) and made + _SECONDS_A_CLAIM_HOLDS > time.time()
        ]
        if not rivals:
            return
        system.remove_flag(ours)
        if time.monotonic() > deadline:
            raise SeaTunnelError(
                f"another job is overwriting {system.label(folder)}. If that job was killed, run it again, "
                "or give its job file to `seatunnel state recover -c`. "
                f"If it is gone for good, remove {system.label(rivals[0])}.",
                option="path",
            )
        time.sleep(random.uniform(0.05, 0.5))


def release(system: FileSystem, folder: PurePath, transaction: Transaction) -> None:
    """Remove the claims of this run and of older ones."""
    for path, _, owner in _claims(system, folder):
        if transaction.covers(owner):
            system.remove_flag(path)


def _claims(system: FileSystem, folder: PurePath) -> Iterator[tuple[PurePath, int, str]]:
    """The claims on a folder, each with its time and its transaction's name.

    One may be from before the folder was there.
    """
    prefix = _claim_prefix(folder)
    holders = (folder, *folder.parents) if system.has_folders else (folder,)
    for holder in holders:
        for name in system.flags(holder, prefix):
            made, _, owner = name.removeprefix(prefix).partition("_")
            if made.isdigit():
                yield holder / name, int(made), owner


def _claim_prefix(folder: PurePath) -> str:
    return f".seatunnel_overwrite_{hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]}_"
