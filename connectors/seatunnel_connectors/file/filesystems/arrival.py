"""Tells a file that has arrived from one that is still being written."""

from __future__ import annotations

import signal
import sys
import time
from pathlib import Path

PARTIAL_SUFFIXES = (".tmp", ".part", ".partial", ".filepart", ".crdownload", "._COPYING_")


def seconds_until_settled(file: Path, settle_seconds: float) -> float:
    """How long it is until a local file will have been unchanged for `settle_seconds`.

    It goes by the inode's last change, which a copy that keeps an old date cannot set back.
    """
    try:
        age = time.time() - file.stat().st_ctime
    except FileNotFoundError:
        return settle_seconds
    # A file server's clock may be ahead. Such a file then waits, at most, until ours catches up.
    return max(0.0, settle_seconds - age)


def is_open_for_writing(file: Path) -> bool:
    """Whether a process has the file open for writing.

    Linux refuses a read lease on such a file. Elsewhere, or for another user's file, there is no telling.
    """
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        with file.open("rb") as stream:
            # If a writer comes while the lease is held, the default signal for it would end this process.
            fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return not _is_remote(file)
    except OSError:
        return False
    return False


def _is_remote(file: Path) -> bool:
    """Whether the file is on NFS or SMB, which refuse leases for reasons of their own."""
    import psutil

    mounts = [
        mount for mount in psutil.disk_partitions(all=True) if file.resolve().is_relative_to(mount.mountpoint)
    ]
    return str(max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype).startswith(
        ("nfs", "cifs", "smb")
    )
