"""Functions that take a regular expression."""

from __future__ import annotations

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.kit.java.patterns import JavaPattern, java_pattern
from seatunnel_core.transforms.sql.query import refusal
from seatunnel_core.transforms.sql.zeta.functions.registry import function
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
    if unknown := set(flags) - set("icnm"):
        raise ValueError(f"{min(unknown)!r} is not a flag of a regular expression. Use i, c, n or m")
    ignores_case = flags.rfind("i") > flags.rfind("c")
    return java_pattern(text, "i" * ignores_case + "s" * ("n" in flags) + "m" * ("m" in flags))


def _with_pattern(
    names: str, signature: str, result: pa.DataType, apply: Callable[..., pa.Array], *defaults: str | int
) -> None:
    """`apply` takes a column of text, then single values, the first of which is a pattern."""
    least, letters = len(signature.partition("?")[0]), signature.replace("?", "")

    def compute(texts: pa.Array, *settings: pa.Array) -> pa.Array:
        if all(pc.count_distinct(setting, mode="all").as_py() == 1 for setting in settings):
            given = [setting[0].as_py() for setting in settings]
            return pa.nulls(len(texts), result) if None in given else apply(texts, *given)
        rows = range(len(texts))
        return pa.concat_arrays([compute(*(c.slice(row, 1) for c in (texts, *settings))) for row in rows])

    def translate(*arguments: Value) -> Value:
        try:
            _pattern(arguments[1].constant or "")
        except ValueError as error:
            raise refusal(f"{error}. Correct it.") from None
        given = [*arguments, *[literal(None)] * (len(letters) - len(arguments))]
        fallbacks = [literal(default).sql for default in defaults]
        texts = [
            f"${n}" if n < least else f"coalesce(${n}, {fallbacks[n - least]})" for n in range(len(given))
        ]
        name = on_columns(compute, result, *(STRING if letter == "t" else BIGINT for letter in letters))
        return build(f"{name}({', '.join(texts)})", result, *given)

    function(names, signature)(translate)


def _substring(texts: pa.Array, pattern: str, position: int, nth: int, flags: str, group: int) -> pa.Array:
    if not 0 <= group <= _pattern(pattern, flags).groups:
        raise ValueError(f"the pattern has no group {group}")
    return _pattern(pattern, flags).extract(texts, start=max(position - 1, 0), nth=nth)[group]


def _split(texts: pa.Array, pattern: str) -> pa.Array:
    """As Java's, it drops empty parts at the end."""
    parts = _pattern(pattern).split(pc.if_else(pc.equal(texts, ""), None, texts))
    if not pc.any(pc.equal(parts.flatten(), "")).as_py():
        return parts
    lists = parts.to_pylist()
    for items in lists:
        while items and not items[-1]:
            items.pop()
    return pa.array(lists, parts.type)


_with_pattern("REGEXP_LIKE", "tt?t", BOOLEAN, lambda texts, p, flags: _pattern(p, flags).search(texts), "")
_with_pattern(
    "REGEXP_REPLACE", "ttt?t", STRING, lambda texts, p, to, flags: _pattern(p, flags).replace(texts, to), ""
)
_with_pattern("REGEXP_SUBSTR", "tt?iiti", STRING, _substring, 1, 1, "", 0)
_with_pattern("SPLIT", "tt", pa.list_(STRING), _split)
