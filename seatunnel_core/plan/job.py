"""A job as its file and its caller have fixed it, before any plugin is made."""

from __future__ import annotations

import hashlib
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from seatunnel_core.api import JobMode, Window
from seatunnel_core.config.block import Block
from seatunnel_core.config.connection_file import ENVIRONMENT_VARIABLE
from seatunnel_core.config.description import JobDescription
from seatunnel_core.config.secret_variables import holds_secret, secret_variables
from seatunnel_core.config.secrets import Secrets, is_secret_name
from seatunnel_core.plan.options.env import EnvOptions
from seatunnel_core.plan.settings import Settings


@dataclass(frozen=True, eq=False)
class Job:
    """What was asked for: the job file with its variables filled in, and the caller's settings."""

    name: str
    description: JobDescription
    env: EnvOptions
    settings: Settings
    secrets: Secrets
    is_renamed: bool
    """Whether `name` is another than the job file gives."""
    window: Window | None
    """The span of time that it loads, if it is one partition of a partitioned job."""

    @property
    def path(self) -> Path:
        """The job file."""
        return self.description.path

    @property
    def state_name(self) -> str:
        """The name that its state goes by. Each environment has its own, so that they can share a store."""
        environment = self.description.environment
        if environment is None or self.description.inherits_state:
            return self.name
        return f"{self.name}__{environment}"

    @property
    def command_arguments(self) -> str:
        """The arguments that name this job, its variables and its state, for a command that a message
        advises.
        """
        arguments = ["-c", str(self.path)]
        if self.is_renamed:
            arguments += ["-n", self.name]
        if self.window:
            arguments += ["--partition", self.window.key]
        if environment := self.description.environment:  # the reader's shell may be set to another
            arguments += ["-i", f"{ENVIRONMENT_VARIABLE}={environment}"]
        hidden = self.secret_variables()
        for name, value in self.description.given.items():  # or the command might reach another target
            arguments += ["-i", f"{name}={'...' if name in hidden else value}"]
        return shlex.join(arguments)

    def secret_variables(self) -> set[str]:
        """The names of the variables that are a secret, hold one, or stand inside one."""
        if not self.variables:
            return set()
        names = secret_variables(self.description.template, self.secrets.keys) | self.settings.secrets.keys()
        for name, default in self.variables.items():
            values = (self.description.given.get(name, ""), default or "")
            if is_secret_name(name) or any(holds_secret(v) or self.secrets.mask(v) != v for v in values):
                names.add(name)
        return names

    def digest_of(self, value: object) -> str:
        """A digest of some part of the job file. It is stored, so the secrets are left out."""

        def masked(part: object) -> object:
            if isinstance(part, Mapping):
                return sorted((key, masked(member)) for key, member in part.items())
            return [*map(masked, part)] if isinstance(part, list) else self.secrets.mask(str(part))

        return hashlib.sha256(repr(masked(value)).encode()).hexdigest()[:16]

    @property
    def env_block(self) -> Block:
        """The `env` block as it was written, which knows the line of each option."""
        return self.description.env

    @property
    def variables(self) -> dict[str, str | None]:
        """The variables that the job uses, with their defaults."""
        return self.description.variables

    @property
    def streaming(self) -> bool:
        """Whether it is a series of epochs, and not one."""
        return self.env.mode is JobMode.STREAMING


def legal_name(text: str) -> str:
    """A name that Dagster accepts. Other scripts are spelled by code point, so that names stay apart."""
    spelled = re.sub(r"[^\x00-\x7f]", lambda match: f"u{ord(match[0]):04x}", text)
    return re.sub(r"\W", "_", spelled)
