"""Loads the Python that a job file names."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from seatunnel_core.api.errors import ConfigError, suggest
from seatunnel_core.api.plugin import JobContext


def load_function(reference: str, job: JobContext, option: str) -> Callable[..., Any]:
    """Load the function that an option names.

    Raises ConfigError, which blames `option`, if that fails. `reference` is `file.py:name`, from the job
    file's folder, or `package.module:name`.
    """
    source, _, name = reference.rpartition(":")
    if not source or not name.isidentifier():
        raise ConfigError(
            f'{reference!r} names no function. Write "file.py:name" or "module:name".', option=option
        )
    module = load_module(job.resolve(source) if source.endswith(".py") else source, option)
    function = getattr(module, name, None)
    if not callable(function):
        raise ConfigError(f"{source} has no function {name!r}.{suggest(name, vars(module))}", option=option)
    return function  # type: ignore[no-any-return]


def load_module(source: Path | str, option: str | None = None) -> ModuleType:
    """Load a Python file by its path, or import a module by its name. Any failure is a ConfigError."""
    try:
        if isinstance(source, Path):
            return _load_file(source, source.stat().st_mtime_ns)
        return importlib.import_module(source)
    except Exception as error:
        raise ConfigError(
            f"{source} cannot be loaded: {type(error).__name__}: {error}", option=option
        ) from None


@lru_cache(maxsize=256)
def _load_file(path: Path, modified_ns: int) -> ModuleType:
    """Run a file as a new module. `modified_ns` is in the cache's key, so that an edited file runs again."""
    module = ModuleType(f"seatunnel_job_code_{abs(hash(path))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
