"""Functions that take a regular expression."""

from __future__ import annotations

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.kit.java.patterns import JavaPattern, java_pattern
from seatunnel_core.transforms.sql.query import refusal
from seatunnel_core.transforms.sql.zeta.functions.registry import function, required_count
from seatunnel_core.transforms.sql.zeta.values import (
    BIGINT,
    BOOLEAN,
    STRING,
    Value,
    build,
    literal,
    on_columns,
)


def _pattern(text: str, flags: str = "") -> JavaPattern:
    """Compile a pattern with Zeta's flags. Raises ValueError if either is wrong."""
    if unknown := set(flags) - set("icnm"):
        raise ValueError(f"{min(unknown)!r} is not a flag of a regular expression. Use i, c, n or m")
    java_flags = ""
    if flags.rfind("i") > flags.rfind("c"):  # the later of the two decides about case
        java_flags += "i"
    if "n" in flags:
        java_flags += "s"
    if "m" in flags:
        java_flags += "m"
    return java_pattern(text, java_flags)


def _define_with_pattern(
    names: str, signature: str, result: pa.DataType, apply: Callable[..., pa.Array], *defaults: str | int
) -> None:
    """Register a function that `apply` computes, from a column of text and then single values.

    The first of those values is a pattern. `defaults` are for optional arguments that are missing or NULL.
    """
    least = required_count(signature)
    letters = signature.replace("?", "")

    def compute(texts: pa.Array, *settings: pa.Array) -> pa.Array:
        if all(pc.count_distinct(setting, mode="all").as_py() == 1 for setting in settings):
            given = [setting[0].as_py() for setting in settings]
            return pa.nulls(len(texts), result) if None in given else apply(texts, *given)
        # The settings differ from row to row, so each row is computed by itself.
        columns = (texts, *settings)
        rows = ([column.slice(index, 1) for column in columns] for index in range(len(texts)))
        return pa.concat_arrays([compute(*row) for row in rows])

    def translate(*arguments: Value) -> Value:
        try:
            _pattern(arguments[1].constant or "")
        except ValueError as error:
            raise refusal(f"{error}. Correct it.") from None
        omitted = [literal(None)] * (len(letters) - len(arguments))
        given = [*arguments, *omitted]
        fallbacks = [literal(default).sql for default in defaults]
        texts = [
            f"${n}" if n < least else f"coalesce(${n}, {fallbacks[n - least]})" for n in range(len(given))
        ]
        name = on_columns(compute, result, *(STRING if letter == "t" else BIGINT for letter in letters))
        return build(f"{name}({', '.join(texts)})", result, *given)

    function(names, signature)(translate)


def _substring(texts: pa.Array, pattern: str, start: int, nth: int, flags: str, group: int) -> pa.Array:
    if not 0 <= group <= _pattern(pattern, flags).groups:
        raise ValueError(f"the pattern has no group {group}")
    return _pattern(pattern, flags).extract(texts, start=max(start - 1, 0), nth=nth)[group]


def _split(texts: pa.Array, pattern: str) -> pa.Array:
    """Split texts at a pattern. As in Java, empty parts at the end are dropped."""
    parts = _pattern(pattern).split(pc.if_else(pc.equal(texts, ""), None, texts))
    if not pc.any(pc.equal(parts.flatten(), "")).as_py():
        return parts
    lists = parts.to_pylist()
    for items in lists:
        while items and not items[-1]:
            items.pop()
    return pa.array(lists, parts.type)


_define_with_pattern(
    "REGEXP_LIKE", "tt?t", BOOLEAN, lambda texts, p, flags: _pattern(p, flags).search(texts), ""
)
_define_with_pattern(
    "REGEXP_REPLACE", "ttt?t", STRING, lambda texts, p, to, flags: _pattern(p, flags).replace(texts, to), ""
)
_define_with_pattern("REGEXP_SUBSTR", "tt?iiti", STRING, _substring, 1, 1, "", 0)
_define_with_pattern("SPLIT", "tt", pa.list_(STRING), _split)
