"""Puts the options of named connections into the blocks that use them."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path, PurePosixPath

from seatunnel_core.api.errors import ConfigError
from seatunnel_core.config.block import Block
from seatunnel_core.config.connection_file import (
    ENVIRONMENT_VARIABLE,
    FILE_NAME,
    ConnectionFile,
    find_connection_file,
)
from seatunnel_core.config.description import Connection, JobDescription, PluginBlock
from seatunnel_core.config.hocon.resolve import merge, resolve_key
from seatunnel_core.config.variables import UnfilledVariables, Variables

CONNECTION_OPTION = "plugin_connection"
"""The option that names a block's connection. `Jdbc = ${shop} { ... }` is short for it."""

_BASE_PATH = "base_path"
_KEY_PREFIX = "asset_key_prefix"


def with_connections(
    job: JobDescription, given: Mapping[str, object], environ: Mapping[str, str]
) -> JobDescription:
    """The job with the connections that it names, and no others, resolved for the chosen environment.

    A job that names none is returned as it is, and the file of connections is not looked for.
    """
    users = [plugin for plugin in job.plugins if CONNECTION_OPTION in plugin.options]
    if not users:
        return job
    file = _file_for(job, users[0])
    environment = str(given.get(ENVIRONMENT_VARIABLE) or environ.get(ENVIRONMENT_VARIABLE, "")) or None
    file.check_environment(environment)
    tree = file.seen_by(environment)
    variables = Variables(given, environ)
    variables.used = dict(job.variables)
    template = job.template.without()
    job_folder = Path(os.path.abspath(job.path)).parent
    plugins = []
    for plugin in job.plugins:
        if CONNECTION_OPTION not in plugin.options:
            plugins.append(plugin)
            continue
        name, used_at = str(plugin.options[CONNECTION_OPTION]), plugin.options.locate([CONNECTION_OPTION])
        file.check_connection(name, environment, used_at)
        values = resolve_key(tree, name, variables)
        if not isinstance(values, Block):
            message = f"{name} in {file.path} is no connection. Make it a block: {name} {{ ... }}."
            raise ConfigError(message, location=used_at)
        plugins.append(_connected(plugin, values, file.path.parent, job_folder))
        # Under a key that says nothing of secrets, whatever the connection is called.
        unfilled = resolve_key(tree, name, UnfilledVariables(given, environ)) if variables.used else values
        template.put(f"{FILE_NAME}#{len(plugins)}", unfilled, used_at)
    variables.note_unfilled(job.env, plugins)
    return replace(
        job,
        plugins=tuple(plugins),
        warnings=job.warnings + file.warnings,
        variables=variables.used,
        template=template,
        given=variables.given_and_used(),
        environment=environment,
        inherits_state=environment == file.heir,
    )


def _file_for(job: JobDescription, user: PluginBlock) -> ConnectionFile:
    if file := find_connection_file(job.path):
        return file
    message = (
        f"there is no connection {user.options[CONNECTION_OPTION]!r}, since no {FILE_NAME} is in the job's "
        "folder, or above it in the project. Add that file, or define the block in this one."
    )
    raise ConfigError(message, location=user.options.locate([CONNECTION_OPTION]))


def _connected(plugin: PluginBlock, values: Block, folder: Path, job_folder: Path) -> PluginBlock:
    """The block with the connection's options under its own."""
    base_path, key_prefix = _setting(values, _BASE_PATH), _setting(values, _KEY_PREFIX)
    own_paths = tuple(str(block["path"]) for block in _blocks_with_paths(plugin.options))
    if not own_paths and "path" in values:  # its root ends where the names of tables begin
        parts = str(values["path"]).split("/")
        own_paths = ("/".join(dropwhile(lambda part: "${" not in part, parts)),)
    options = merge(values.without(_BASE_PATH, _KEY_PREFIX), plugin.options)
    if base_path:
        options = deepcopy(options)  # a substitution may have put one of its blocks in other plugins too
        _move_below(base_path, options)
    prefix = tuple(part for part in key_prefix.split("/") if part)
    connection = Connection(folder, job_folder, prefix, own_paths)
    return replace(plugin, options=options, connection=connection)


def _setting(values: Block, key: str) -> str:
    """One of a connection's own settings, or "" if it does not have it."""
    value = values.get(key, "")
    if key in values and not (isinstance(value, str) and value):
        raise ConfigError(
            f"{key} must be some text. Give it a value, or remove it.", location=values.locate([key])
        )
    return str(value)


def _blocks_with_paths(options: Block) -> list[Block]:
    """Those that have a `path`, of a plugin's block and of its blocks for single tables."""
    tables = [item for value in options.values() if isinstance(value, list) for item in value]
    return [block for block in (options, *tables) if isinstance(block, Block) and "path" in block]


def _move_below(base_path: str, options: Block) -> None:
    """Put each `path` inside `base_path`."""
    for block in _blocks_with_paths(options):
        path = str(block["path"]).lstrip("/")
        if ".." in PurePosixPath(path).parts or "://" in path:
            message = f"the path must stay inside the connection's {_BASE_PATH}. Give only the part below it."
            raise ConfigError(message, location=block.locate(["path"]))
        block["path"] = posixpath.join(base_path, path)
