"""Wording that every message for people shares."""

from __future__ import annotations

import re

from seatunnel_core.api.table_id import UNNAMED

# Not in quotes or in a path, where it is text that the person has typed, or has to find.
_UNNAMED = rf"(?<![\w./'\"=-]){re.escape(UNNAMED)}(?![\w/'\"-]|\.\w)"
_REWORDINGS = (
    (rf"--table {_UNNAMED}", "--table default"),  # a table is matched by the ending of its name
    (rf"(^|: )table {_UNNAMED}[,:] ", r"\1"),
    (rf"\b(?:the )?table {_UNNAMED}", "the table"),
    (_UNNAMED, "the unnamed table"),
)


def readable(text: str) -> str:
    """Provisional. A message reworded so that it does not show the id of a table that has no name."""
    if UNNAMED in text:
        for pattern, replacement in _REWORDINGS:
            text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return text


def counted(count: int, plural: str) -> str:
    """Provisional. A number with its unit, whose noun comes first: "3 files", "1 byte of log"."""
    if count != 1:
        return f"{count:,} {plural}"
    noun, space, rest = plural.partition(" ")
    singular = (
        noun.removesuffix("ies") + "y" if noun.endswith("ies") else re.sub(r"(?<=ch|sh)es$|s$", "", noun)
    )
    return f"1 {singular}{space}{rest}"


def describe_progress(read: int, begun: int, plural: str) -> str:
    """Provisional. How many things are read and how many only begun, with no part that is zero."""
    if read and begun:
        return f"{counted(read, plural)} read, and {begun:,} partly"
    if begun:
        return f"{counted(begun, plural)} partly read"
    return f"{counted(read, plural)} read" if read else f"no {plural} read yet"
