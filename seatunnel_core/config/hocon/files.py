"""Parses a HOCON file and its includes with pyhocon, keeping every key, in order, with its line."""

from __future__ import annotations

import os
from itertools import takewhile
from pathlib import Path
from typing import Any

from seatunnel_core.api.errors import ConfigError, Location
from seatunnel_core.config.hocon.nesting import nest
from seatunnel_core.config.hocon.parser import Include, Skeleton, parse
from seatunnel_core.config.hocon.syntax import MAX_BYTES, Array, Field, Object, Value
from seatunnel_core.config.text import decode

MAX_INCLUDES = 100


class Files:
    """Reads one job file and all that it includes, which share the limits on size."""

    def __init__(self) -> None:
        self._bytes_left = MAX_BYTES
        self._includes_left = MAX_INCLUDES
        self.warnings: list[str] = []
        self._contents: dict[Path, bytes] = {}
        self._absent: list[Path] = []
        """The files that an include has looked for in vain."""

    def are_unchanged(self) -> bool:
        """Whether reading the same files now would give the same."""
        try:
            is_same = all(path.read_bytes() == data for path, data in self._contents.items())
        except OSError:
            return False
        return is_same and not any(map(os.path.isfile, self._absent))

    def parse_text(self, text: str, start: Location, including: tuple[str, ...] = ()) -> Object:
        """Parse HOCON text, and the files that it includes. `including` are the files that led to it."""
        skeleton = parse(text, start)
        nest(skeleton)
        return self._restore_object(skeleton.tree, skeleton, (*including, os.path.realpath(start.file)))

    def read(self, path: Path) -> str:
        """Read and decode a file, counting it against the limit."""
        location = Location(str(path))
        try:
            with path.open("rb") as file:
                data = file.read(self._bytes_left + 1)
        except OSError as error:
            raise ConfigError(
                f"cannot read it ({error.strerror}). Check the path.", location=location
            ) from None
        self._contents[path] = data
        self._bytes_left -= len(data)
        if self._bytes_left < 0:
            message = f"a job file and its includes may hold {MAX_BYTES:,} bytes at most. Split the job."
            raise ConfigError(message, location=location)
        return decode(data, str(path), self.warnings)

    def _restore_object(self, tree: dict[str, Any], skeleton: Skeleton, files: tuple[str, ...]) -> Object:
        fields: list[Field] = []
        for word, member in dict.items(tree):
            key = skeleton.keys[word]
            if isinstance(key, Include):
                fields += self._include(key, files)
                continue
            field = Field(key.path[-1], self._restore(member, skeleton, files), key.location, key.appends)
            for outer in reversed(key.path[:-1]):
                field = Field(outer, (Object((field,)),), key.location)
            fields.append(field)
        return Object(tuple(fields))

    def _restore(self, node: Any, skeleton: Skeleton, files: tuple[str, ...]) -> Value:
        if isinstance(node, dict):
            return (self._restore_object(node, skeleton, files),)
        if isinstance(node, list):
            return (Array(tuple(self._restore(item, skeleton, files) for item in node)),)
        if hasattr(node, "tokens"):
            return tuple(piece for token in node.tokens for piece in self._restore(token, skeleton, files))
        if isinstance(value := skeleton.values[node.variable], Skeleton):
            return self._restore(dict.get(value.tree, "value"), value, files)
        return value

    def _include(self, include: Include, files: tuple[str, ...]) -> tuple[Field, ...]:
        named = Path(include.location.file).parent / include.path
        candidates = (named, Path(f"{named}.conf"))
        path = next((p for p in candidates if os.path.isfile(p)), None)
        self._absent += takewhile(lambda candidate: candidate != path, candidates)
        if path is None and not include.required:
            return ()
        self._includes_left -= 1
        if path is None:
            problem = f"there is no file {named} to include. Correct the path."
        elif os.path.realpath(path) in files:
            problem = f"{path} ends up including itself. Remove this include."
        elif self._includes_left < 0:
            problem = f"a job may include {MAX_INCLUDES} files at most. Merge some."
        else:
            return self.parse_text(self.read(path), Location(str(path)), files).fields
        raise ConfigError(problem, location=include.location)
