"""A resolved block of a job file: a plain dict that remembers its lines."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from seatunnel_core.api.errors import Location


class Block(dict[str, Any]):
    def __init__(self, location: Location) -> None:
        super().__init__()
        self.location = location
        self.locations: dict[str, Location] = {}

    def put(self, key: str, value: Any, location: Location) -> None:
        self[key] = value
        self.locations[key] = location

    def without(self, *keys: str) -> Block:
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
            whole = not isinstance(step, str) or (isinstance(node, Block) and step in node)
            for part in [step] if whole else str(step).split("."):
                if isinstance(node, Block) and isinstance(part, str) and part in node:
                    node, location = node[part], node.locations[part]
                elif isinstance(node, list) and isinstance(part, int) and part < len(node):
                    node = node[part]
                    location = (
                        next(iter(node.locations.values()), location) if isinstance(node, Block) else location
                    )
                else:
                    return location
        return location
