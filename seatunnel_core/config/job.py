"""A job file as plain data: its `env`, and its plugin blocks in order."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias

from seatunnel_core.api.errors import ConfigError, Location
from seatunnel_core.api.placeholders import PLACEHOLDER_NAMES
from seatunnel_core.config.block import Block
from seatunnel_core.config.hocon import parse_file
from seatunnel_core.config.resolve import resolve
from seatunnel_core.config.syntax import Array, Field, Object, Text

Role: TypeAlias = Literal["source", "transform", "sink"]
ROLES: tuple[Role, ...] = ("source", "transform", "sink")


@dataclass(frozen=True)
class PluginBlock:
    role: Role
    name: str
    options: Block


@dataclass(frozen=True)
class JobDescription:
    path: Path
    env: Block
    plugins: tuple[PluginBlock, ...]
    warnings: tuple[str, ...]


def read_job(path: Path, variables: Mapping[str, object]) -> JobDescription:
    """Read a job file. Raises ConfigError, with the file and the line, for anything wrong with its text."""
    whole_file = Location(str(path))
    if reserved := sorted(PLACEHOLDER_NAMES & variables.keys()):
        message = f"{reserved[0]} is filled in by sinks, and cannot be a variable. Choose another name."
        raise ConfigError(message, location=whole_file)
    try:
        parsed = parse_file(path)
        root = resolve(Object(tuple(map(_list_plugins, parsed.fields))), str(path), variables)
    except RecursionError:
        message = "includes or substitutions are chained too deeply. Use fewer."
        raise ConfigError(message, location=whole_file) from None
    env = root.get("env", Block(whole_file))
    if not isinstance(env, Block):
        raise ConfigError("env must be a block: env { ... }.", location=root.locate(["env"]))
    plugins = tuple(plugin for role in ROLES for plugin in _plugins(root, role))
    warnings = tuple(
        f"{field.location}: a later `{field.key}` section replaces this one. Put all its plugins in one."
        for field in parsed.fields
        if field.key in ROLES and field.location != root.locate([field.key]) and not field.appends
    )
    return JobDescription(path, env, plugins, warnings)


def _list_plugins(section: Field) -> Field:
    """Turn `source { A {} A {} }` into a list, so that two blocks of one name stay two plugins."""
    match section:
        case Field(key=key, value=(Object(fields=plugins),), appends=False) if key in ROLES:
            items = []
            for plugin in plugins:
                if not any(isinstance(piece, Object) for piece in plugin.value) and any(
                    isinstance(piece, Text | Array) for piece in plugin.value
                ):
                    message = f"`{key}` holds only plugin blocks. Move {plugin.key!r} inside one."
                    raise ConfigError(message, location=plugin.location)
                name = Field("plugin_name", (Text(plugin.key, quoted=True),), plugin.location)
                items.append((Object((name,)), *plugin.value))
            return replace(section, value=(Array(tuple(items)),))
    return section


def _plugins(root: Block, role: Role) -> list[PluginBlock]:
    entries, location = root.get(role) or [], root.locate([role])
    if not entries and role != "transform":
        example = "FakeSource { ... }" if role == "source" else "Console {}"
        raise ConfigError(f"the job has no {role}. Add one: {role} {{ {example} }}", location=location)
    plugins = []
    for entry in entries if isinstance(entries, list) else [entries]:
        if not isinstance(entry, Block) or not isinstance(entry.get("plugin_name"), str):
            raise ConfigError(f"each {role} must be a block with a plugin_name.", location=location)
        options = entry.without("plugin_name")
        options.location = entry.locations["plugin_name"]
        plugins.append(PluginBlock(role, entry["plugin_name"], options))
    return plugins


def state_folder(job_file: Path) -> Path:
    return Path(os.path.abspath(os.environ.get("SEATUNNEL_STATE_DIR") or job_file.parent / ".seatunnel"))
