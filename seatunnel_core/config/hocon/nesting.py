"""Has pyhocon nest and concatenate the skeletons of a file."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator
from typing import Any

from seatunnel_core.config.hocon.parser import Skeleton

_MOST_REMEMBERED = 1024
_remembered: dict[str, Any] = {}
_lock = threading.Lock()  # pyhocon changes pyparsing's global settings while it parses


def nest(document: Skeleton) -> None:
    """Fill in the `tree` of a skeleton, and of all those inside it.

    pyhocon builds its grammar anew for each call. So one call takes all the texts that no earlier file had.
    """
    skeletons = [(skeleton, _as_block(skeleton)) for skeleton in _within(document)]
    with _lock:
        if len(_remembered) > _MOST_REMEMBERED:
            _remembered.clear()
        if new := [*{text for _, text in skeletons if text not in _remembered}]:
            _remembered.update(zip(new, _parse(new), strict=True))
        for skeleton, text in skeletons:
            skeleton.tree = _remembered[text]


def _within(skeleton: Skeleton) -> Iterator[Skeleton]:
    yield skeleton
    for value in skeleton.values.values():
        if isinstance(value, Skeleton):
            yield from _within(value)


def _as_block(skeleton: Skeleton) -> str:
    text = "".join(skeleton.text)
    return text if text.startswith("{") else f"{{{text}}}"


def _parse(blocks: list[str]) -> list[Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it calls pyparsing by deprecated names
        from pyhocon import ConfigParser

        text = ",".join(f"b{number}={block}" for number, block in enumerate(blocks))
        return list(dict.values(ConfigParser.parse(text, resolve=False)))
