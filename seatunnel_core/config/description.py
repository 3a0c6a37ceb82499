"""A job file as plain data: its `env`, and its plugin blocks in order."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from seatunnel_core.config.block import Block

Role: TypeAlias = Literal["source", "transform", "sink"]
ROLES: tuple[Role, ...] = ("source", "transform", "sink")


@dataclass(frozen=True)
class Connection:
    """What a named connection means for a block that uses it, beyond the options that it gives."""

    folder: Path
    """That of the file of connections, where the block's relative paths start."""
    job_folder: Path
    """That of the job file, where the relative keys of datasets start."""
    key_prefix: tuple[str, ...]
    """How the keys of the block's datasets begin. If it is empty, they stay as the plugin gives them."""
    own_paths: tuple[str, ...]
    """The block's paths, each without the root that the connection gives."""


@dataclass(frozen=True)
class PluginBlock:
    """One source, transform or sink as the job file has it."""

    role: Role
    name: str
    options: Block
    connection: Connection | None = None


@dataclass(frozen=True)
class JobDescription:
    """A job that has been read, before any plugin has seen its options."""

    path: Path
    """For a job given as a mapping it is `job`, in the current folder."""
    env: Block
    plugins: tuple[PluginBlock, ...]
    warnings: tuple[str, ...]
    variables: dict[str, str | None]
    """Those that it uses, each with its first default. None if some use of it has no default."""
    template: Block = field(repr=False, compare=False)
    """The whole file with its substitutions made, but with each variable left as `${name}`."""
    given: dict[str, str] = field(repr=False, compare=False)
    """The values that it was given for the variables that it uses."""
    environment: str | None = None
    """The one that its connections are from, if it uses any and the project has environments."""
    inherits_state: bool = False
    """Whether that environment keeps the state which the job had before it used connections."""
