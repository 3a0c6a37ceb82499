"""The keys of the datasets that a block reaches through a named connection."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, fields, replace
from pathlib import PurePath

from seatunnel_core.api import Dataset, Table
from seatunnel_core.api.placeholders import fill_placeholders
from seatunnel_core.api.window import above_partitions
from seatunnel_core.config.description import Connection

# They are left out of a key, so that a database without schemas can stand in for one that has them.
_DEFAULT_SCHEMAS = ("public", "main")
_ON_THIS_HOST = re.compile(r"\w+:///")


@dataclass(frozen=True, eq=False, kw_only=True)
class _RekeyedDataset(Dataset):
    """A plugin's dataset under another key. It is still that dataset, so the two are equal."""

    original: Dataset
    stored_name: str

    def __eq__(self, other: object) -> bool:
        return self.original == getattr(other, "original", other)

    def __hash__(self) -> int:
        return hash(self.original)


def stored_name(dataset: Dataset) -> str:
    """A dataset as a position stores it. No prefix changes that, and the project's folder may move."""
    if isinstance(dataset, _RekeyedDataset):
        return dataset.stored_name
    return "/".join(dataset.key) if dataset.relative else dataset.uri


def through_connection(dataset: Dataset, table: Table, connection: Connection) -> Dataset:
    """A plugin's dataset for a table, with the key that it has in the job. Nothing else about it changes."""
    seen = dataset
    if dataset.relative:  # as if the job file had spelled the path
        from_job = os.path.relpath(connection.folder.joinpath(*dataset.key), connection.job_folder)
        seen = replace(dataset, key=PurePath(from_job).parts)
    name = stored_name(seen)
    if connection.key_prefix:
        key = (*connection.key_prefix, *_below_root(dataset, table, connection))
        seen = replace(seen, key=key, relative=False)
    members = {member.name: getattr(seen, member.name) for member in fields(Dataset)}
    return _RekeyedDataset(**members, original=dataset, stored_name=name)


def _below_root(dataset: Dataset, table: Table, connection: Connection) -> tuple[str, ...]:
    """The end of a key: what is left without the server, the database, or the root of the path."""
    key = dataset.key
    if dataset.table_name:
        # The key of a database in a file begins with that file's path, which `table_name` lacks.
        start = next((n for n in range(1, len(key)) if ".".join(key[n:]) == dataset.table_name), 1)
        names = key[start:]
        return names[1:] if len(names) > 1 and names[0] in _DEFAULT_SCHEMAS else names
    for ending in sorted((_names_in(path, table) for path in connection.own_paths), key=len, reverse=True):
        if key[len(key) - len(ending) :] == ending:
            return ending
    is_whole_database = bool(_ON_THIS_HOST.match(dataset.uri)) and not dataset.is_folder
    return () if is_whole_database else key[1:]


def _names_in(path: str, table: Table) -> tuple[str, ...]:
    """The parts of a path that are also in the key of a table's dataset."""
    filled: str = fill_placeholders(path, table)
    return tuple(part for part in above_partitions(filled.lstrip("/")).parts if part != "..")
