"""The variables in a project's `.env` file."""

from __future__ import annotations

import io
import os
import re
from functools import lru_cache
from pathlib import Path

from seatunnel_core.api.errors import ConfigError, Location
from seatunnel_core.config.connection_file import locate_connection_file

STATE_DIR = "SEATUNNEL_STATE_DIR"
STATE_URL = "SEATUNNEL_STATE_URL"

_REFERENCE = re.compile(r"\$\{([^}:]*)")


def read_env_file(folder: Path) -> dict[str, str]:
    """The variables of the folder's `.env`, if it has one, as `dg` parses it. Raises ConfigError."""
    path = folder / ".env"
    if not os.path.exists(path) or os.path.isdir(path):  # a virtual environment may have that name
        return {}
    try:
        text = path.read_text("utf-8")
    except OSError as error:
        message = f"cannot read it ({error.strerror}). Check its permissions."
        raise ConfigError(message, location=Location(str(path))) from None
    except UnicodeDecodeError:
        raise _not_text(path) from None
    values = dict(_parse(text, tuple(map(os.environ.get, _REFERENCE.findall(text)))))
    if "\0" in text or any("=" in name for name in values):
        raise _not_text(path)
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


@lru_cache(maxsize=16)
def _parse(text: str, referred_to: tuple[str | None, ...]) -> dict[str, str]:
    """Parse the file once for all jobs. The values of the variables that it refers to only key the cache."""
    from dotenv import dotenv_values

    return {
        name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value is not None
    }


def _not_text(path: Path) -> ConfigError:
    return ConfigError("it must be UTF-8 text, with lines of NAME=value.", location=Location(str(path)))
