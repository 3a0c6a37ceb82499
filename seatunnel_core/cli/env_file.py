"""Reads a project's `.env` file as `dg` does, so that both commands see the same variables."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from seatunnel_core.cli.terminal import say


def load_env_file(arguments: Sequence[str]) -> None:
    """Put the variables of the `.env` for the job that `arguments` name into the process's environment.

    As under `dg`, the file wins over a variable that is already set. Exits if it cannot be read.
    """
    if not (job_file := _job_file(arguments)):
        return
    from seatunnel_core.api import ConfigError
    from seatunnel_core.config.env_file import read_env_file

    folder = _project_folder(job_file)
    try:
        values = read_env_file(folder)
    except ConfigError as error:
        sys.exit(f"error: {error}")
    if overruled := [name for name, value in values.items() if os.environ.get(name, value) != value]:
        say(f"warning: {folder / '.env'} overrules the value that this shell has for {', '.join(overruled)}.")
    os.environ.update(values)


def _job_file(arguments: Sequence[str]) -> Path | None:
    """The value of `-c`. The command's own parser comes later, and reports any fault of usage."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-c", "--config", nargs="?")
    named = parser.parse_known_args(arguments)[0].config
    return Path(os.path.abspath(named)) if named else None


def _project_folder(job_file: Path) -> Path:
    """The `dg` project that holds the job. With none it is the current folder, as for `dg dev -f`."""
    return next(filter(_is_dg_project, job_file.parents), Path.cwd())


def _is_dg_project(folder: Path) -> bool:
    if os.path.isfile(folder / "dg.toml"):
        return True
    if not os.path.isfile(folder / "pyproject.toml"):
        return False
    import tomllib

    try:
        return "dg" in tomllib.loads((folder / "pyproject.toml").read_text("utf-8")).get("tool", {})
    except (OSError, ValueError):
        return False
