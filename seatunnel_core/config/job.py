"""Reads a job file, in any dialect."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from seatunnel_core.api.errors import ConfigError, Location, suggest
from seatunnel_core.api.placeholders import PLACEHOLDER_NAMES
from seatunnel_core.config.block import Block
from seatunnel_core.config.description import ROLES, JobDescription, PluginBlock, Role
from seatunnel_core.config.hocon.files import Files
from seatunnel_core.config.hocon.resolve import resolve
from seatunnel_core.config.hocon.syntax import Array, Field, Object, Text
from seatunnel_core.config.json_job import from_mapping, parse_json
from seatunnel_core.config.legacy import translate as legacy
from seatunnel_core.config.shade import unshade
from seatunnel_core.config.sql_jobs.parser import parse_sql
from seatunnel_core.config.text import unicode_encoding
from seatunnel_core.config.variables import UnfilledVariables, Variables

JobSource: TypeAlias = Path | str | Mapping[str, object]
"""A job file, the text of a HOCON one, or a mapping shaped like a JSON one."""

_HEAD_BYTES = 1 << 16
# Loose enough to find a job with a mistake in it, which must be reported and not passed over.
_SIGNS_OF_A_JOB = {
    ".json": (r'"plugin_name"\s*:', r'"(source|sink)"\s*:\s*\['),
    ".sql": (r"(?i)'connector'\s*=", r"(?i)'type'\s*=\s*'(source|sink)'"),
}


def is_job_file(path: Path) -> bool:
    """Whether a file is a job.

    Any `.conf` file is. A `.json` or `.sql` file may be data or a script, so its start is looked at.
    """
    signs = _SIGNS_OF_A_JOB.get(path.suffix.lower())
    if signs is None or not path.is_file():
        return path.suffix == ".conf" and not path.is_dir()
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return True  # so that reading it says what is wrong
    text = head.decode(unicode_encoding(head), "replace")
    return all(re.search(sign, text) for sign in signs)


def read_job(source: JobSource, variables: Mapping[str, object]) -> JobDescription:
    """Read a job, with its variables filled in. Raises ConfigError, which says where the fault is."""
    return unshade(read_as_written(source, variables))


def read_as_written(source: JobSource, given: Mapping[str, object]) -> JobDescription:
    """Read a job as `read_job` does, but leave its shaded options encoded."""
    path = source if isinstance(source, Path) else Path("job")
    files = Files()
    variables = Variables(given)
    whole_file = Location(str(path))
    if reserved := sorted(PLACEHOLDER_NAMES & given.keys()):
        message = f"{reserved[0]} is filled in by sinks, and cannot be a variable. Choose another name."
        raise ConfigError(message, location=whole_file)
    try:
        parsed = _parse(source, path, files)
        keys = {field.key for field in parsed.fields}
        version_1 = "input" in keys and "source" not in keys
        sections = legacy.SECTIONS_1X if version_1 else {role: role for role in ROLES}
        tree = Object(tuple(_list_plugins(f) if f.key in sections.values() else f for f in parsed.fields))
        root = resolve(tree, str(path), variables)
        template = resolve(tree, str(path), UnfilledVariables(given)) if variables.used else root
    except RecursionError:
        message = "includes or substitutions are chained too deeply. Use fewer."
        raise ConfigError(message, location=whole_file) from None
    env_key = "spark" if version_1 else "env"
    absent = [key for key in (env_key, *sections.values()) if key not in root]
    for key, value in root.items():
        if isinstance(value, Block) and key not in sections.values() and (hint := suggest(key, absent)):
            raise ConfigError(f"there is no section {key!r}.{hint}", location=root.locate([key]))
    env = root.get(env_key, Block(whole_file))
    if not isinstance(env, Block):
        raise ConfigError(f"{env_key} must be a block: {env_key} {{ ... }}.", location=root.locate([env_key]))
    plugins = [plugin for role, key in sections.items() for plugin in _plugins(root, role, key)]
    warnings = files.warnings + [
        f"{field.location}: a later `{field.key}` section replaces this one. Put all its plugins in one."
        for field in parsed.fields
        if field.key in sections.values() and field.location != root.locate([field.key]) and not field.appends
    ]
    if version_1 or legacy.is_legacy(env, plugins):
        env, plugins = legacy.translate(env, plugins, version_1=version_1, warnings=warnings)
    variables.note_unfilled(env, plugins)
    values = {name: str(given[name]) for name in variables.used if name in given}
    return JobDescription(path, env, tuple(plugins), tuple(warnings), variables.used, template, values)


def _parse(source: JobSource, path: Path, files: Files) -> Object:
    if isinstance(source, Mapping):
        return from_mapping(source, str(path))
    text = source if isinstance(source, str) else files.read(path)
    parser = {".json": parse_json, ".sql": parse_sql}.get(path.suffix.lower())
    return parser(text, str(path), files) if parser else files.parse_text(text, Location(str(path)))


def _list_plugins(section: Field) -> Field:
    """Turn `source { A {} A {} }` into a list, so that two blocks of one name stay two plugins."""
    match section:
        case Field(key=key, value=(Object(fields=plugins),), appends=False):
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


def _plugins(root: Block, role: Role, key: str) -> list[PluginBlock]:
    entries, location = root.get(key) or [], root.locate([key])
    if not entries and role != "transform":
        example = "FakeSource { ... }" if role == "source" else "Console {}"
        raise ConfigError(f"the job has no {key}. Add one: {key} {{ {example} }}", location=location)
    plugins = []
    for entry in entries if isinstance(entries, list) else [entries]:
        if not isinstance(entry, Block) or not isinstance(entry.get("plugin_name"), str):
            raise ConfigError(f"each {role} must be a block with a plugin_name.", location=location)
        options = entry.without("plugin_name")
        options.location = entry.locations["plugin_name"]
        plugins.append(PluginBlock(role, entry["plugin_name"], options))
    return plugins
