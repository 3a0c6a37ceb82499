"""The variables in a project's `.env` file."""

from __future__ import annotations

import os
from pathlib import Path

from seatunnel_core.api.errors import ConfigError, Location
from seatunnel_core.config.connection_file import locate_connection_file

STATE_DIR = "SEATUNNEL_STATE_DIR"
STATE_URL = "SEATUNNEL_STATE_URL"


def read_env_file(folder: Path) -> dict[str, str]:
    """The variables of the folder's `.env`, if it has one, as `dg` parses it. Raises ConfigError."""
    path = folder / ".env"
    if not os.path.exists(path) or os.path.isdir(path):  # a virtual environment may have that name
        return {}
    from dotenv import dotenv_values

    try:
        values = {name: value for name, value in dotenv_values(path).items() if value is not None}
    except OSError as error:
        message = f"cannot read it ({error.strerror}). Check its permissions."
        raise ConfigError(message, location=Location(str(path))) from None
    except UnicodeDecodeError:
        values = None
    if values is None or any("\0" in name + value or "=" in name for name, value in values.items()):
        raise ConfigError("it must be UTF-8 text, with lines of NAME=value.", location=Location(str(path)))
    if values.get(STATE_DIR):  # `dg` runs in that folder, and others anywhere
        values[STATE_DIR] = os.path.abspath(folder / values[STATE_DIR])
    return values


def missing_variables(job_file: Path) -> dict[str, str]:
    """The variables that this process lacks, and the `.env` beside the job's connections has.

    They let a script or a test see a job as `dg` does, with no change to the process's environment.
    """
    connections = locate_connection_file(job_file)
    values = read_env_file(connections.parent) if connections else {}
    return {name: value for name, value in values.items() if name not in os.environ}
