"""A resolved block of a job file: a plain dict that remembers its lines."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from seatunnel_core.api.errors import Location


class Block(dict[str, Any]):
    """A block's values by key, with the location of the block and of each key."""

    def __init__(self, location: Location) -> None:
        super().__init__()
        self.location = location
        self.locations: dict[str, Location] = {}

    def put(self, key: str, value: Any, location: Location) -> None:
        """Set a value, and where it is written."""
        self[key] = value
        self.locations[key] = location

    def without(self, *keys: str) -> Block:
        """A shallow copy that lacks these keys."""
        rest = Block(self.location)
        for key in self:
            if key not in keys:
                rest.put(key, self[key], self.locations[key])
        return rest

    def locate(self, path: Iterable[str | int]) -> Location:
        """The line of the deepest part of `path` that is written here."""
        node: Any = self
        location = self.location
        for step in path:
            is_one_key = not isinstance(step, str) or (isinstance(node, Block) and step in node)
            parts = [step] if is_one_key else [int(p) if p.isdecimal() else p for p in str(step).split(".")]
            for part in parts:
                if isinstance(node, Block) and isinstance(part, str) and part in node:
                    node, location = node[part], node.locations[part]
                elif isinstance(node, list) and isinstance(part, int) and part < len(node):
                    node = node[part]
                    if isinstance(node, Block):
                        location = next(iter(node.locations.values()), location)
                else:
                    return location
        return location


def members_of(value: object) -> Collection[object]:
    """The values of a mapping, or the items of a list. Anything else has none."""
    if isinstance(value, Mapping):
        return value.values()
    return value if isinstance(value, list) else ()
