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
    """`reference` is `file.py:name`, from the job file's folder, or `package.module:name`."""
    place, _, name = reference.rpartition(":")
    if not place or not name.isidentifier():
        raise ConfigError(
            f'{reference!r} names no function. Write "file.py:name" or "module:name".', option=option
        )
    module = load_module(job.resolve(place) if place.endswith(".py") else place, option)
    if not callable(function := getattr(module, name, None)):
        raise ConfigError(f"{place} has no function {name!r}.{suggest(name, vars(module))}", option=option)
    return function  # type: ignore[no-any-return]


def load_module(place: Path | str, option: str | None = None) -> ModuleType:
    """A file, or a module by its name."""
    try:
        return (
            _load_file(place, place.stat().st_mtime_ns)
            if isinstance(place, Path)
            else importlib.import_module(place)
        )
    except Exception as error:
        raise ConfigError(
            f"{place} cannot be loaded: {type(error).__name__}: {error}", option=option
        ) from None


@lru_cache(maxsize=256)
def _load_file(path: Path, version: int) -> ModuleType:
    module = ModuleType(f"seatunnel_job_code_{abs(hash(path))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
