"""JSON paths, as SeaTunnel's Jayway library reads them."""

from __future__ import annotations

import re
import statistics
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, cast

from pydantic import AfterValidator

MISSING: Any = object()

_STEP = re.compile(r"""\.([^\W\d][\w-]*)|\['([^'\\]*)'\]|\["([^"\\]*)"\]|\[(\d+)\]""")
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {"length": len, "size": len, "min": min, "max": max, "sum": sum}
_FUNCTIONS |= {"avg": statistics.mean, "keys": list, "first": lambda v: v[0], "last": lambda v: v[-1]}


class JsonPath:
    """Raises ValueError if `text` is not a path."""

    def __init__(self, text: str) -> None:
        import jsonpath

        path = text if text.startswith("$") else f"$.{text}"
        self._text = path
        call = re.search(r"\.(\w+)\(\)$", path)
        path = path[: call.start()] if call else path
        try:
            self._function = _FUNCTIONS[call[1]] if call else None
            self._compiled = cast(jsonpath.JSONPath, jsonpath.compile(path))
            self._is_single = self._compiled.singular_query()
        except (jsonpath.JSONPathError, KeyError, AttributeError, RecursionError):
            raise ValueError(f"{text!r} is not a JSON path. Write one such as $.items[0].name") from None
        steps = [f"[{index}]" if index else f'."{a or b or c}"' for a, b, c, index in _STEP.findall(path)]
        is_plain = not call and not _STEP.sub("", path[1:]) and not re.search(r"""\['[^']*"|\*""", path)
        self.pointer = "$" + "".join(steps) if is_plain else None
        """The same path in DuckDB's spelling, if it is only names and positions."""

    def find_each(self, document: Any) -> list[Any]:
        """A value for each match of the path's parent, with None where the last name is missing."""
        parent, leaf = re.findall(r"(?s)^(.*?)((?<!\.)\.[\w-]+|\['[^']*'\]|)$", self._text)[0]
        if leaf and not self._is_single:
            found = (json_path(f"${leaf}").find(item) for item in json_path(parent).find(document))
            return [None if value is MISSING else value for value in found]
        value = self.find(document)
        return value if isinstance(value, list) else [None if value is MISSING else value]

    def find(self, document: Any) -> Any:
        """The value, or MISSING. A path that can match several gives a list."""
        if isinstance(document, str):  # the library would parse it again
            return MISSING
        found = self._compiled.findall(document)
        value = (found[0] if found else MISSING) if self._is_single else found
        try:
            return self._function(value) if self._function and value is not MISSING else value
        except (TypeError, ValueError, LookupError):
            return MISSING


json_path = lru_cache(maxsize=1024)(JsonPath)


def _checked(text: str) -> str:
    json_path(text)
    return text


PathOption = Annotated[str, AfterValidator(_checked)]
"""The type of an option that is a path."""
