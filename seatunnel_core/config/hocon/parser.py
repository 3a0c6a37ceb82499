"""Parses HOCON as SeaTunnel reads it, into a skeleton for pyhocon to nest and concatenate.

In the skeleton each key is a unique word and each scalar a numbered substitution, so pyhocon has nothing to
merge, to type or to fetch: it would do those differently. Each value has a skeleton of its own, so that few
distinct texts are left to parse. No error here quotes a value: it may be a secret.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from seatunnel_core.api.errors import ConfigError, Location
from seatunnel_core.config.hocon.syntax import MAX_NESTING, MAX_TOKENS, Substitution, Text

_TOKEN = re.compile(
    r"""(?P<comment>(?:\#|//)[^\n]*)
      | (?P<newline>\n)
      | (?P<space>[^\S\n]+)
      | (?P<raw>\"\"\"[\s\S]*?\"\"\"+)
      | (?P<quoted>"(?!"")(?:[^"\\\n]|\\.)*+")
      | (?P<substitution>\$\{[^{}\n]*\})
      | (?P<assign>\+=|[=:])
      | (?P<mark>[{}\[\],])
      | (?P<word>-?\d+(?:\.\d+)?[eE]\+\d+|(?:[^\s$"{}\[\]:=,+\#`^?!@*&\\/]|/(?!/))++)
      | (?P<other>.)""",
    re.VERBOSE,
)
_TEXT = ("space", "raw", "quoted", "word", "substitution")
_CLOSERS = {"{": "}", "[": "]"}
_INCLUDE = re.compile(r'include\s*(required\(\s*)?(?:(file|url|classpath|package)\(\s*)?(".*")[\s)]*')


class _Token(NamedTuple):
    """A match of `_TOKEN`: the name of its group, its text and its line."""

    kind: str
    text: str
    line: int


@dataclass(frozen=True)
class Key:
    """The left side of an assignment. `appends` is for `+=`."""

    path: tuple[str, ...]
    location: Location
    appends: bool


@dataclass(frozen=True)
class Include:
    """An `include` of a local file, which has not been read yet."""

    path: str
    required: bool
    location: Location


@dataclass
class Skeleton:
    """Text for pyhocon, and what each word in it stands for."""

    text: list[str] = field(default_factory=list)
    keys: dict[str, Key | Include] = field(default_factory=dict)
    values: dict[str, Skeleton | tuple[Text | Substitution, ...]] = field(default_factory=dict)
    tree: Any = None
    """What pyhocon has made of the text, after `nest`."""

    def add_value(self, value: Skeleton | tuple[Text | Substitution, ...]) -> None:
        """Append a substitution that stands for the value."""
        word = f"v{len(self.values)}"
        self.values[word] = value
        self.text.append(f"${{{word}}}")


def parse(text: str, start: Location) -> Skeleton:
    """Parse HOCON text whose first line is at `start`. Raises ConfigError for a fault of syntax."""
    return _Parser(text, start).document()


class _Parser:
    """A recursive-descent parser with one token of lookahead."""

    def __init__(self, text: str, start: Location) -> None:
        self._file = start.file
        self._tokens = _tokenize(text, start.file, start.line or 1)
        self._token = next(self._tokens)
        self._skeleton = Skeleton()
        self._finished_words = 0

    def document(self) -> Skeleton:
        self._skip("space", "newline")
        if self._token.text == "{":
            self._container(depth=1)
            self._skip("space", "newline")
        else:
            self._members(opener=None, depth=0)
        if self._token.kind != "end":
            raise self._error(f"unexpected {self._describe()}. Remove it, or open a block for it to close.")
        return self._skeleton

    def _container(self, depth: int) -> None:
        if depth > MAX_NESTING:
            raise self._error(f"blocks and lists nest more than {MAX_NESTING} levels deep. Flatten them.")
        opener = self._advance()
        self._skeleton.text.append(opener.text)
        self._members(opener, depth)
        closer = _CLOSERS[opener.text]
        if self._token.kind == "end":
            raise self._error(f"this {opener.text!r} is never closed. Add a {closer!r}.", opener.line)
        if self._token.text != closer:
            raise self._error(f"expected {closer!r}, to close the {opener.text!r} of line {opener.line}.")
        self._skeleton.text.append(self._advance().text)

    def _members(self, opener: _Token | None, depth: int) -> None:
        self._skip("space", "newline")
        while not self._at_close():
            if opener and opener.text == "[":
                self._value(depth)
            else:
                self._field(depth)
            separated = self._token.kind == "newline" or self._token.text == ","
            self._skip("space", "newline")
            if self._token.text == ",":
                self._advance()
                self._skip("space", "newline")
            if self._at_close():
                return
            if not separated:
                raise self._error(
                    f"unexpected {self._describe()}. Put the value in double quotes, "
                    "or separate settings with a comma or a new line."
                )
            self._skeleton.text.append(",")

    def _field(self, depth: int) -> None:
        line, word = self._token.line, f"k{len(self._skeleton.keys)}"
        run = self._text_run()
        if not run or any(token.kind == "substitution" for token in run):
            raise self._error("expected a name here. Write `name = value` or `name { ... }`.", line)
        location = Location(self._file, line)
        if include := _INCLUDE.fullmatch("".join(token.text for token in run)):
            self._skeleton.keys[word] = self._include(include, location)
            self._skeleton.text.append(f"{word}=0")
            return
        self._skip("space", "newline")
        if self._token.kind != "assign" and self._token.text != "{":
            raise self._error(
                "expected '=' or '{' after the name. If this is part of a value, put it in double quotes.",
                line,
            )
        appends = self._token.kind == "assign" and self._advance().text == "+="
        path = self._path(run)
        if depth + len(path) > MAX_NESTING + 1:
            raise self._error(f"this name nests more than {MAX_NESTING} levels deep. Flatten it.", line)
        self._skeleton.keys[word] = Key(path, location, appends)
        self._skeleton.text.append(f"{word}=")
        self._skip("space", "newline")
        if self._at_close():
            raise self._error('this setting has no value. Write "" for empty text.', line)
        self._value(depth + len(path) - 1)

    def _value(self, depth: int) -> None:
        if self._token.kind not in _TEXT and self._token.text not in _CLOSERS:
            raise self._error(f"expected a value, not {self._describe()}.")
        outer, self._skeleton = self._skeleton, Skeleton(["value="])
        self._pieces(depth)
        self._finished_words += len(self._skeleton.text) - 2
        outer.add_value(self._skeleton)
        self._skeleton = outer

    def _pieces(self, depth: int) -> None:
        brackets = set()
        while True:
            if self._token.text in _CLOSERS:
                brackets.add(self._token.text)
                if len(brackets) > 1:
                    raise self._error("a block and a list cannot be joined. Put a comma between them.")
                self._container(depth + 1)
            elif run := self._text_run():
                self._skeleton.add_value(tuple(self._piece(token) for token in run))
            elif self._token.text not in _CLOSERS:
                return

    def _text_run(self) -> list[_Token]:
        """Adjacent text, strings and substitutions, without the space around them."""
        self._skip("space")
        run = []
        while self._token.kind in _TEXT:
            run.append(self._advance())
        return run[:-1] if run and run[-1].kind == "space" else run

    def _piece(self, token: _Token) -> Text | Substitution:
        if token.kind != "substitution":
            return Text(self._decode(token), quoted=token.kind in ("raw", "quoted"))
        inner = token.text[2:-1].strip()
        if re.search(r"[:=]", inner) or not inner.lstrip("?"):
            raise self._error('a default works only inside double quotes: "${name:default}".', token.line)
        path = tuple(part.strip().strip('"') for part in inner.removeprefix("?").split("->"))
        return Substitution(path, inner.startswith("?"), Location(self._file, token.line))

    def _path(self, run: list[_Token]) -> tuple[str, ...]:
        path = [""]
        for token in run:
            first, *deeper = token.text.split("->") if token.kind == "word" else [self._decode(token)]
            path[-1] += first
            path += deeper
        return tuple(path)

    def _include(self, match: re.Match[str], location: Location) -> Include:
        path = self._decode(_Token("quoted", match[3], location.line or 1))
        if match[2] not in (None, "file") or re.match(r"[a-zA-Z][\w+.-]*://", path):
            message = "only local files can be included. Save it beside the job file, and include that."
            raise ConfigError(message, location=location)
        return Include(path, bool(match[1]), location)

    def _decode(self, token: _Token) -> str:
        if token.kind != "quoted":
            return token.text[3:-3] if token.kind == "raw" else token.text
        try:
            text: str = json.loads(token.text, strict=False)
            text.encode()
        except ValueError:
            raise self._error(
                "this string has an escape that JSON lacks. "
                r'Write "\\" for a backslash and "\u0001" for a control character, or use triple quotes.',
                token.line,
            ) from None
        return text

    def _at_close(self) -> bool:
        return self._token.kind == "end" or self._token.text in ("}", "]")

    def _skip(self, *kinds: str) -> None:
        while self._token.kind in kinds:
            self._advance()

    def _advance(self) -> _Token:
        if self._finished_words + len(self._skeleton.text) > MAX_TOKENS:
            raise self._error(
                f"the file has more than {MAX_TOKENS:,} names, values and marks. Split the job."
            )
        token, self._token = self._token, next(self._tokens)
        return token

    def _describe(self) -> str:
        return repr(self._token.text) if self._token.kind in ("mark", "assign") else "text"

    def _error(self, message: str, line: int | None = None) -> ConfigError:
        return ConfigError(message, location=Location(self._file, line or self._token.line))


def _tokenize(text: str, file: str, line: int) -> Iterator[_Token]:
    for match in _TOKEN.finditer(text):
        kind = match.lastgroup or "other"
        if kind == "other":
            problem = (
                "this string is never closed. Add the closing quote, or use triple quotes for many lines."
            )
            if match[0] != '"':
                problem = "a special character stands outside quotes. Put the value in double quotes."
            raise ConfigError(problem, location=Location(file, line))
        if kind != "comment":
            yield _Token(kind, match[0], line)
        line += match[0].count("\n")
    yield _Token("end", "", line)
