"""The names of the files that a sink with `compact` writes, and may later merge.

No other file is ever merged, so a name tells the source which files it cannot count on.
"""

from __future__ import annotations

import re
from pathlib import PurePath
from typing import NamedTuple

NAME_FORMAT = 1
_ANY_FORMAT = re.compile(r"T_\w+_compact\d+_\d{10}")


class MergeableName(NamedTuple):
    """What a mergeable file's name says."""

    form: tuple[str, str]
    """The text that `file_name_expression` has put before and after the transaction's id."""
    place: tuple[int, int, int]
    """The epoch, the subtask and the file's number, of its first row."""
    stem: str
    """The name of the file that first held that row, without its extension."""
    extension: str

    def merged(self, epoch: int) -> str:
        """The name of a file that begins with this one's rows. It sorts into the same place."""
        return f"{self.stem}_m{epoch}.{self.extension}"


def mergeable_id(scope: str, epoch: int, subtask: int) -> str:
    """The value of `${transactionId}`. It is padded, so that names sort in the order of their epochs."""
    return f"T_{scope}_compact{NAME_FORMAT}_{epoch:010}_{subtask:04}"


def is_mergeable(name: str) -> bool:
    """Whether any job's sink may merge the file with this name or path into another."""
    return "_compact" in name and _ANY_FORMAT.search(PurePath(name).name) is not None


def parse_name(path: PurePath, scope: str) -> MergeableName | None:
    """What the file's name says, or None unless the sink with this scope has given it."""
    own_id = rf"T_{scope}_compact{NAME_FORMAT}_(\d{{10}})_(\d{{4}})"
    parts = re.fullmatch(rf"((.*){own_id}(.*)_(\d+))(?:_m\d+)?\.(.+)", path.name)
    if parts is None:
        return None
    stem, before, epoch, subtask, after, number, extension = parts.groups()
    return MergeableName((before, after), (int(epoch), int(subtask), int(number)), stem, extension)
