"""How MySQL and MariaDB spell a type."""

from __future__ import annotations

import re

COLLATE = " COLLATE "

_SYNONYMS = {"integer": "int", "bool": "tinyint", "boolean": "tinyint", "real": "double"}
_SYNONYMS |= dict.fromkeys(("numeric", "dec", "fixed"), "decimal")
_DEFAULT_SIZES = {"decimal": "(10,0)", "char": "(1)", "binary": "(1)", "bit": "(1)"}


def parse(native: str) -> tuple[str, list[int]]:
    """The type's name and its sizes."""
    match = re.match(r"(\w*)(?:\(([\d,]+)\))?", native.lower())
    assert match
    return match[1], [int(size) for size in match[2].split(",")] if match[2] else []


def respell(native: str) -> str:
    """A job's type as the catalog would spell it: with no spaces in sizes, and with synonyms and default
    sizes spelled out.

    An enum's labels stay as they are.
    """
    head, quote, labels = native.strip().partition("'")
    name, rest = re.findall(r"(?s)^(\w*)(.*)", re.sub(r"\s*([(,])\s*|\s+(\))", r"\1\2", head.lower()))[0]
    name = _SYNONYMS.get(name, name)
    rest = re.sub(r"^\((\d+)\)", r"(\1,0)", rest) if name == "decimal" else rest
    return name + ("" if rest.startswith("(") else _DEFAULT_SIZES.get(name, "")) + rest + quote + labels


def bare(native: str) -> str:
    """A type with no display width, default size or collation. To MariaDB, `json` is a `longtext`."""
    native = re.sub(rf"(?i)^(\w*int|year|\w*time\w*(?=\(0))\(\d+\)|{COLLATE}\w+$", r"\1", native)
    return "longtext" if native == "json" else native
