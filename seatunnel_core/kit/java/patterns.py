"""Java's regular expressions, which job files use, applied to whole columns.

Arrow's engine, RE2, does the work wherever it means the same. The `regex` module does the rest, row by row.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator

from seatunnel_core.api.errors import BadValueError

_SECONDS_FOR_A_VALUE = 5
_TOKEN = re.compile(
    r"\\Q.*?(?:\\E|\Z)|\\[pPx]\{[^}]*\}|\\k<\w+>|\\u\w{4}|\\0[0-7]{1,3}|\\.|\[\^?\]?|\(\?<\w+>|\(\?[a-zA-Z-]*.?|&&|.",
    re.DOTALL,
)
# In Java these are ASCII only.
_CLASSES = {
    "d": "0-9",
    "w": "0-9A-Za-z_",
    "s": r" \t-\r",
    "h": r" \t\xa0",
    "v": r"\n-\r\x85",
    "Lower": "a-z",
    "Upper": "A-Z",
    "Alpha": "A-Za-z",
    "Digit": "0-9",
    "Alnum": "0-9A-Za-z",
    "Punct": r"!-/:-@\[-`{-~",
    "Space": r" \t-\r",
    "Blank": r" \t",
    "XDigit": "0-9A-Fa-f",
    "ASCII": r"\x00-\x7f",
    "Cntrl": r"\x00-\x1f\x7f",
    "Print": " -~",
    "Graph": "!-~",
}
_LINE_ENDS = "\n\r\x85\u2028\u2029"
_REFERENCE = re.compile(r"\\(.)|\$(\d+)|\$\{(\w+)\}|([^\\$]+)|(.)", re.DOTALL)


class JavaPattern:
    """A compiled Java regular expression.

    Raises ValueError if `text` is not one. `flags` are Java's letters, such as `i`.
    """

    def __init__(self, text: str, flags: str = "") -> None:
        import regex

        self._names: dict[str, int] = {}
        self.groups = 0
        self._same_in_arrow = True
        self._has_anchors = False
        self._text = self._translate(f"(?{flags}){text}" if flags else text)
        try:
            self._compiled = regex.compile(self._text, regex.V1)
        except (regex.error, RecursionError, OverflowError) as error:
            raise ValueError(
                f"{text!r} is not a regular expression: {getattr(error, 'msg', error)}"
            ) from None

    def matches(self, text: str) -> bool:
        """Whether the whole of `text` matches."""
        return self._compiled.fullmatch(text) is not None

    def spans(self, text: str) -> list[tuple[int, int]]:
        """The start and the end of each match in one text."""
        return [match.span() for match in self._compiled.finditer(text)]

    def search(self, values: pa.Array, *, whole: bool = False) -> pa.BooleanArray:
        """Whether each value holds a match or, with `whole`, is one."""
        find = self._compiled.fullmatch if whole else self._compiled.search
        return self._either(
            values,
            lambda: pc.match_substring_regex(values, rf"\A(?:{self._text})\z" if whole else self._text),
            lambda value: find(value, timeout=_SECONDS_FOR_A_VALUE) is not None,
            pa.bool_(),
        )

    def replace(self, values: pa.Array, replacement: str, *, first: bool = False) -> pa.StringArray:
        """Replace every match in each value, or only the `first`. `$1` and `${name}` stand for groups."""
        parts = self.parse_replacement(replacement)

        def in_arrow() -> pa.Array | None:
            # Arrow's own `max_replacements` matches twice, the second time with no context.
            if (self._can_be_empty and replacement) or self.groups > 7:
                return None
            # For the first match only, what comes before it is group 1, and the match itself group 2.
            text = rf"\A((?s:.*?))({self._text})" if first else self._text
            before, shift = ("\\1", 2) if first else ("", 0)
            rewrite = "".join(
                p.replace("\\", "\\\\") if isinstance(p, str) else f"\\{p + shift}" for p in parts
            )
            return pc.replace_substring_regex(values, text, before + rewrite)

        template = "".join(p.replace("\\", "\\\\") if isinstance(p, str) else f"\\g<{p}>" for p in parts)

        def in_python(value: str) -> object:
            return self._compiled.sub(template, value, count=int(first), timeout=_SECONDS_FOR_A_VALUE)

        return self._either(values, in_arrow, in_python, pa.string())

    def parse_replacement(self, replacement: str) -> list[str | int]:
        """Split a replacement into its text and its group numbers.

        Raises ValueError if it names a group that is not there.
        """
        parts: list[str | int] = []
        for escaped, digits, name, plain, stray in _REFERENCE.findall(replacement):
            number = digits[:2] if digits and int(digits[:2]) <= self.groups else digits[:1]
            if stray or (name and name not in self._names) or (number and int(number) > self.groups):
                raise ValueError(
                    f"the replacement {replacement!r} names a group that the pattern lacks. "
                    "Put a backslash before a plain $ or backslash"
                )
            if number:
                parts += [int(number), digits[len(number) :]]
            else:
                parts.append(self._names.get(name, escaped + plain))
        return parts

    def split(self, values: pa.Array, limit: int | None = None) -> pa.ListArray:
        """Split each value at the matches, keeping empty parts.

        There are at most `limit` parts, of which the last takes the remainder.
        """
        cuts = None if limit is None else limit - 1

        def in_arrow() -> pa.Array | None:
            if self._can_be_empty or self._has_anchors:
                return None
            return pc.split_pattern_regex(values, self._text, max_splits=cuts)

        def in_python(value: str) -> list[str]:
            found = self._compiled.finditer(value, timeout=_SECONDS_FOR_A_VALUE)
            spans = [match.span() for match in found if match.end()][:cuts]
            starts, stops = [0, *(end for _, end in spans)], [*(start for start, _ in spans), len(value)]
            return [value[start:stop] for start, stop in zip(starts, stops, strict=True)]

        return self._either(values, in_arrow, in_python, pa.list_(pa.string()))

    def extract(self, values: pa.Array, *, start: int = 0, nth: int = 1) -> list[pa.StringArray]:
        """The nth match from `start` on, then each of its groups. They are NULL where they took no part."""
        names = [f"g{number}" for number in range(self.groups + 1)]
        row_type = pa.struct([(name, pa.string()) for name in names])

        def in_python(value: str) -> dict[str, str] | None:
            found = self._compiled.finditer(value, pos=start, timeout=_SECONDS_FOR_A_VALUE)
            match = next((match for number, match in enumerate(found, 1) if number == nth), None)
            return match and dict(zip(names, (match[0], *match.groups()), strict=True))

        def in_arrow() -> pa.Array | None:
            if start or nth != 1:
                return None
            rows = pc.extract_regex(values, f"(?P<g0>{self._text})")
            # Arrow gives empty text for a group that took no part.
            if any(pc.any(pc.equal(group, "")).as_py() for group in rows.flatten()):
                return None
            return rows

        return list(self._either(values, in_arrow, in_python, row_type).flatten())

    def _either(
        self,
        values: pa.Array,
        in_arrow: Callable[[], pa.Array | None],
        in_python: Callable[[str], object],
        result_type: pa.DataType,
    ) -> pa.Array:
        # Java's `$` also matches before a last line break.
        differs = self._has_anchors and pc.any(pc.match_substring_regex(values, f"[{_LINE_ENDS}]")).as_py()
        if self._fits_arrow and not differs and (result := in_arrow()) is not None:
            return result
        results = []
        try:
            for value in values.to_pylist():
                results.append(None if value is None else in_python(value))
        except TimeoutError:
            reason = f"the pattern takes over {_SECONDS_FOR_A_VALUE} s on this value. Make it simpler."
            raise BadValueError(reason, len(results), fatal=True) from None
        return pa.array(results, result_type)

    @cached_property
    def _fits_arrow(self) -> bool:
        try:
            pc.match_substring_regex(pa.array([""]), self._text)
        except pa.ArrowInvalid:
            return False
        return self._same_in_arrow

    @cached_property
    def _can_be_empty(self) -> bool:
        """Whether the pattern can match empty text, after which the engines go on differently."""
        return _matches_nothing(self._text)

    def _translate(self, text: str) -> str:
        """The pattern in the syntax that both engines share, with every group named by its number."""
        parts: list[str] = []
        depth = 0  # of character classes
        dot_matches_all = False
        opened = []  # where in `parts` each open group starts
        closed = ""  # the group that the last token has closed
        for token in _TOKEN.findall(text):
            # RE2 stops repeating a group before its last, empty turn.
            if closed and token in "*+{":
                self._same_in_arrow &= not _matches_nothing(closed)
            closed = ""
            if not depth and token[0] == "(" and token[-1] != ")":
                opened.append(len(parts))
            elif not depth and token == ")" and opened:
                closed = "".join(parts[opened.pop() :]) + ")"
            if token[0] == "\\" and len(token) > 1:
                self._has_anchors |= token[1] in "bBAZz"
                token = self._escape(token, in_class=depth > 0)
            elif token[0] == "[":
                self._same_in_arrow &= depth == 0
                depth += 1
            elif depth:
                depth -= token == "]"
                self._same_in_arrow &= token != "&&"
                token = "\\" + token if token in "|~" else token  # doubled, they are operators in `regex`
            elif token == "(" or re.fullmatch(r"\(\?<\w+>", token):
                self.groups += 1
                if token != "(":
                    self._names[token[3:-1]] = self.groups
                token = f"(?P<g{self.groups}>"
            elif token.startswith("(?"):
                dot_matches_all |= "s" in token.partition("-")[0]
                token = re.sub("[dUu]", "", token).replace("(?)", "")
            elif token == "." and not dot_matches_all:
                token = f"[^{_LINE_ENDS}]"
            else:
                self._has_anchors |= token in "^$"
            parts.append(token)
        return "".join(parts)

    def _escape(self, token: str, *, in_class: bool) -> str:
        letter, inner = token[1], token[3:-1]
        if members := _CLASSES.get(inner if letter in "pP" else letter.lower()):
            if letter.islower():
                return members if in_class else f"[{members}]"
            self._same_in_arrow &= not in_class
            return f"[^{members}]"
        if letter == "Q":
            return "".join(map(_plain, token[2:].removesuffix("\\E")))
        if letter in "ux0" and len(token) > 2:
            return _plain(chr(int(token[2:].strip("{}"), 8 if letter == "0" else 16)))
        if letter == "k":
            return f"(?P=g{self._names.get(inner, inner)})"
        self._same_in_arrow &= letter not in "bB"  # RE2's words are ASCII, and Java's are not
        return {"z": r"\Z", "Z": r"(?=\r?\n?\Z)", "e": r"\x1b"}.get(letter, token)


java_pattern = lru_cache(maxsize=1024)(JavaPattern)


def _checked(text: str) -> str:
    java_pattern(text)
    return text


Regex = Annotated[str, AfterValidator(_checked)]
"""The type of an option that is a pattern."""


def _matches_nothing(pattern: str) -> bool:
    import regex

    bare = regex.sub(r"\\\\|(\\[bBAZz]|(?<![\[\\])\^|(?<!\\)\$)", lambda m: "" if m[1] else m[0], pattern)
    try:
        return regex.match(bare, "", regex.V1) is not None
    except regex.error:
        return True


def _plain(character: str) -> str:
    return f"\\x{ord(character):02x}" if character.isascii() and not character.isalnum() else character
