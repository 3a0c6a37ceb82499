"""Reads a project's `.env` file as `dg` does, so that both commands see the same variables."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from seatunnel_core.cli.terminal import say

_NAME = re.compile(r"(?:^|,)\s*([\w.-]+)\s*=")


def load_env_file(arguments: Sequence[str]) -> None:
    """Put the variables of the `.env` for the job that `arguments` name into the process's environment.

    In a project with connections the file wins over the shell, as under `dg`, and one that cannot be read
    ends the command. Any other job may be older than this feature, so there the file only fills gaps.
    A variable that is passed with `-i` is never taken from it.
    """
    job_file, passed = _job_and_variables(arguments)
    if job_file is None:
        return
    from seatunnel_core.api import ConfigError
    from seatunnel_core.config.connection_file import locate_connection_file
    from seatunnel_core.config.env_file import read_env_file

    folder = _project_folder(job_file)
    file_wins = locate_connection_file(job_file) is not None
    try:
        values = {name: value for name, value in read_env_file(folder).items() if name not in passed}
    except ConfigError as error:
        if file_wins:
            sys.exit(f"error: {error}")
        say(f"warning: {error}")
        return
    if disputed := [name for name, value in values.items() if os.environ.get(name, value) != value]:
        verb = "overrules" if file_wins else "is overruled by"
        say(f"warning: {folder / '.env'} {verb} the value that this shell has for {', '.join(disputed)}.")
    os.environ.update({name: value for name, value in values.items() if file_wins or name not in disputed})


def _job_and_variables(arguments: Sequence[str]) -> tuple[Path | None, set[str]]:
    """The value of `-c`, and the names of `-i`. The command's own parser reports any fault later."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-c", "--config", nargs="?")
    parser.add_argument("-i", "--variable", nargs="?", action="append", default=[])
    found = parser.parse_known_args(arguments)[0]
    names = {name for pairs in found.variable for name in _NAME.findall(pairs or "")}
    return Path(os.path.abspath(found.config)) if found.config else None, names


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
