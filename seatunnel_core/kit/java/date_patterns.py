"""Splits Java's date patterns, such as `yyyy-MM-dd'T'HH:mm`, into fields and literal text."""

from __future__ import annotations

import re
from typing import NamedTuple

_TOKEN = re.compile(r"'(?:[^']|'')*'|([A-Za-z])\1*|.", re.DOTALL)


class DateToken(NamedTuple):
    """A part of a date pattern: a field, text in quotes, or any one other character."""

    spelling: str
    """As the pattern has it."""
    is_field: bool
    """Whether it is a run of one letter, such as `yyyy`."""

    @property
    def text(self) -> str:
        """What a token that is no field stands for. `''` is a quote, and one that is never closed nothing."""
        if self.spelling == "''":
            return "'"
        return self.spelling[1:-1].replace("''", "'") if self.spelling[0] == "'" else self.spelling


def date_tokens(pattern: str) -> list[DateToken]:
    """The tokens of any pattern. It is for the caller to refuse the fields that it does not know."""
    return [DateToken(match[0], is_field=bool(match[1])) for match in _TOKEN.finditer(pattern)]
