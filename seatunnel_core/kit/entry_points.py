"""Finds what packages have registered under an entry point group: plugins, dialects, formats and so on."""

from __future__ import annotations

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from seatunnel_core.api import ConfigError


@cache
def registered(group: str) -> dict[str, EntryPoint]:
    """The entry points of a group, by their names in lower case. None of them is imported."""
    points = sorted(_group(group), key=lambda point: point.name)
    return {point.name.lower(): point for point in points}


def load(point: EntryPoint, noun: str) -> Any:
    """Import what an entry point names. `noun` says what that is, such as "sink", for messages.

    Raises ConfigError if two packages claim the name, or if a driver is missing. The message then names the
    extra that follows the entry point in brackets.
    """
    rivals = {other.value for other in _group(point.group) if other.name.lower() == point.name.lower()}
    if len(rivals) > 1:
        both = " and as ".join(sorted(rivals))
        raise ConfigError(f"the {noun} {point.name} is installed twice, as {both}. Uninstall one.")
    try:
        return point.load()
    except ModuleNotFoundError as error:
        package = point.dist.name if point.dist else point.module
        extras = f"[{','.join(point.extras)}]" if point.extras else ""
        message = f'{point.name} needs the module {error.name}. Install it: pip install "{package}{extras}"'
        raise ConfigError(message) from None


@cache
def _group(name: str) -> list[EntryPoint]:
    return list(_all_entry_points().select(group=name))


@cache
def _all_entry_points() -> Any:
    # Once for all groups, since it reads the metadata of every installed package.
    return entry_points()
