"""Reads a job file, in any dialect."""

from __future__ import annotations

import os
import re
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from seatunnel_core.api.errors import ConfigError, Location, suggest
from seatunnel_core.api.placeholders import PLACEHOLDER_NAMES
from seatunnel_core.config.block import Block
from seatunnel_core.config.connection_file import is_connection_file
from seatunnel_core.config.connections import CONNECTION_OPTION, with_connections
from seatunnel_core.config.description import ROLES, JobDescription, PluginBlock, Role
from seatunnel_core.config.env_file import missing_variables
from seatunnel_core.config.hocon.files import Files
from seatunnel_core.config.hocon.resolve import resolve
from seatunnel_core.config.hocon.syntax import Array, Field, Object, Substitution, Text, Value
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

    Any `.conf` file is, except that of the connections. A `.json` or `.sql` file may be data or a script, so
    its start is looked at.
    """
    signs = _SIGNS_OF_A_JOB.get(path.suffix.lower())
    if signs is None or not path.is_file():
        return path.suffix == ".conf" and not path.is_dir() and not is_connection_file(path)
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return True  # so that reading it says what is wrong
    text = head.decode(unicode_encoding(head), "replace")
    return all(re.search(sign, text) for sign in signs)


def read_job(source: JobSource, variables: Mapping[str, object]) -> JobDescription:
    """Read a job, with its variables and connections. Raises ConfigError, which says where the fault is."""
    with _refusing_long_chains(_path_of(source)):
        environ = _environ_for(source, variables)
        return with_connections(unshade(_read(source, variables, environ)), variables, environ)


def read_as_written(source: JobSource, given: Mapping[str, object]) -> JobDescription:
    """Read a job as `read_job` does, but leave its shaded options encoded and its connections only named."""
    with _refusing_long_chains(_path_of(source)):
        return _read(source, given, _environ_for(source, given))


def _path_of(source: JobSource) -> Path:
    """A job's file. One that is given as text or as a mapping stands in the current folder."""
    return source if isinstance(source, Path) else Path("job")


def _environ_for(source: JobSource, given: Mapping[str, object]) -> Mapping[str, str]:
    """The process's variables, and those of `.env` that neither it nor the caller has given a value."""
    missing = missing_variables(_path_of(source))
    return ChainMap(os.environ, {name: value for name, value in missing.items() if name not in given})


@contextmanager
def _refusing_long_chains(path: Path) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        message = "includes or substitutions are chained too deeply. Use fewer."
        raise ConfigError(message, location=Location(str(path))) from None


def _read(source: JobSource, given: Mapping[str, object], environ: Mapping[str, str]) -> JobDescription:
    path = _path_of(source)
    files = Files()
    variables = Variables(given, environ)
    whole_file = Location(str(path))
    if reserved := sorted(PLACEHOLDER_NAMES & given.keys()):
        message = f"{reserved[0]} is filled in by sinks, and cannot be a variable. Choose another name."
        raise ConfigError(message, location=whole_file)
    parsed = _parse(source, path, files)
    if is_connection_file(path):
        raise ConfigError("this file holds connections. Name a job file that uses them.", location=whole_file)
    keys = {field.key for field in parsed.fields}
    version_1 = "input" in keys and "source" not in keys
    sections = legacy.SECTIONS_1X if version_1 else {role: role for role in ROLES}
    tree = Object(tuple(_list_plugins(f, keys) if f.key in sections.values() else f for f in parsed.fields))
    root = resolve(tree, str(path), variables)
    template = resolve(tree, str(path), UnfilledVariables(given, environ)) if variables.used else root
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
    values = variables.given_and_used()
    return JobDescription(path, env, tuple(plugins), tuple(warnings), variables.used, template, values)


def _parse(source: JobSource, path: Path, files: Files) -> Object:
    if isinstance(source, Mapping):
        return from_mapping(source, str(path))
    text = source if isinstance(source, str) else files.read(path)
    parser = {".json": parse_json, ".sql": parse_sql}.get(path.suffix.lower())
    return parser(text, str(path), files) if parser else files.parse_text(text, Location(str(path)))


def _list_plugins(section: Field, defined: Collection[str]) -> Field:
    """Turn `source { A {} A {} }` into a list, so that two blocks of one name stay two plugins.

    `defined` are the top-level keys of the file.
    """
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
                items.append((Object((name,)), *_name_connection(plugin.value, defined)))
            return replace(section, value=(Array(tuple(items)),))
    return section


def _name_connection(block: Value, defined: Collection[str]) -> Value:
    """Turn `${shop} { ... }` into the option that names the connection, unless the file defines `shop`."""
    match block:
        case (Substitution(path=(name,), optional=False, location=location), *rest) if name not in defined:
            option = Field(CONNECTION_OPTION, (Text(name, quoted=True),), location)
            return (Object((option,)), *rest)
    return block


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
