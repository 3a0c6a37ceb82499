"""Finds plugins through entry points. Each is imported only when a job names it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import partial
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any

from seatunnel_core.api import Sink, Source, Transform
from seatunnel_core.api.errors import ConfigError
from seatunnel_core.api.plugin import Plugin
from seatunnel_core.config.description import ROLES, Role
from seatunnel_core.kit import entry_points
from seatunnel_core.kit.user_code import load_module

_LEAST_LIKENESS = 0.8


def installed(role: Role) -> dict[str, EntryPoint]:
    """The plugins of one role, by their name in lower case."""
    return entry_points.registered(f"seatunnel.{role}s")


def load_plugin(role: Role, name: str, job_folder: Path | None = None) -> tuple[str, type[Plugin[Any]]]:
    """A plugin's proper name, and its class. It is installed, or else in the job's `plugins` folder."""
    point = installed(role).get(name.lower())
    if point is None:
        local = _in_folder(role, job_folder / "plugins") if job_folder else {}
        if found := next((own for own in local if own.lower() == name.lower()), None):
            return found, local[found]
        if route := find_route(role, name):
            raise ConfigError(f"there is no {role} named {name!r} in seatunnel-dagster. {route}")
        other = next((other for other in ROLES if name.lower() in installed(other)), None)
        hint = suggest_plugin(name, [*(point.name for point in installed(role).values()), *local], f"{role}s")
        hint = f" It is a {other}: move it to that section." if other else hint
        raise ConfigError(f"there is no {role} named {name!r}.{hint}")
    return point.name, entry_points.load(point, role)


def find_route(role: Role, name: str) -> str | None:
    """What an installed package advises in the place of a plugin that it knows to be missing."""
    routes = (point.load()(role, name) for point in entry_points.registered("seatunnel.advice").values())
    return next(filter(None, routes), None)


def suggest_plugin(name: str, known: Sequence[str], noun: str) -> str:
    """A sentence with the plugin that `name` is a slip for, or else with all of them.

    It is stricter than the guess at an option, since NfsFile is another system than HdfsFile.
    """
    likest = max(known, key=partial(_likeness, name))
    if _likeness(name, likest) > _LEAST_LIKENESS:
        return f" Did you mean {likest!r}?"
    return f" The {noun} are: {', '.join(known)}."


def _likeness(name: str, other: str) -> float:
    """From 0 to 1. An ending that many names share counts for nothing, and swapped letters for little."""
    names = [re.sub(r"[-_]", "", one.lower()) for one in (name, other)]
    if sorted(names[0]) == sorted(names[1]) and names[0][:1] == names[1][:1]:
        return 1
    stems = [re.sub(r"(?<=.)(cdc|db|file|mq)$", "", one) for one in names]
    return SequenceMatcher(None, stems[0], stems[1]).ratio()


def _in_folder(role: Role, folder: Path) -> dict[str, type[Plugin[Any]]]:
    """The plugins in a folder's Python files.

    The class `WeatherSource`, or `Weather`, is the source Weather.
    """
    base = {"source": Source, "transform": Transform, "sink": Sink}[role]
    found = {}
    for module in map(load_module, sorted(folder.glob("[!_.]*.py"))):
        for name, value in inspect.getmembers(module, inspect.isclass):
            if issubclass(value, base) and value.__module__ == module.__name__:
                found[name.removesuffix(role.title()) or name] = value
    return found
