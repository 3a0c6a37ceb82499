"""A streaming XML parser that expands no entity and fetches nothing."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator, Sized
from pyexpat import ErrorString, ExpatError, ParserCreate, XMLParserType

from seatunnel_connectors.formats.files.base import Input
from seatunnel_connectors.formats.files.lines import MAX_ROW_BYTES
from seatunnel_core.api import ConfigError, DataError

MAX_DEPTH = 256


def new_parser(name: object, encoding: str | None = None) -> XMLParserType:
    """An expat parser that raises DataError at any entity definition. `name` is the file's, for messages."""
    parser = ParserCreate(encoding)
    parser.buffer_text = True

    def refuse(*_: object) -> None:
        raise DataError(
            f"{name} line {parser.CurrentLineNumber}: XML entities and outside definitions are refused. "
            "Remove the DOCTYPE, and write out what it stands for."
        )

    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    # With an outside definition, the parser would silently drop the entities in attributes.
    parser.NotStandaloneHandler = refuse  # type: ignore[assignment]
    return parser


def feed(parser: XMLParserType, name: object, chunks: Iterable[bytes], done: Sized) -> Iterator[None]:
    """Feed the chunks to the parser, pausing whenever its handlers have added to `done`.

    The caller is to empty that.
    """
    pending = 0
    try:
        for chunk in chunks:
            parser.Parse(chunk, False)
            pending = 0 if done else pending + len(chunk)
            if pending > MAX_ROW_BYTES:
                raise DataError(
                    f"{name} line {parser.CurrentLineNumber}: no row ends within {MAX_ROW_BYTES >> 20} MB. "
                    "Check the file, and xml_row_tag."
                )
            if done:
                yield
        parser.Parse(b"", True)
    except ExpatError as error:
        reason = ErrorString(error.code)
        raise DataError(
            f"{name} line {error.lineno}: this is not well-formed XML ({reason}). Correct it."
        ) from None
    if done:
        yield


def refuse_entities(name: object, prolog: str) -> None:
    """Raise DataError if what comes before a document's content declares entities."""
    if "<!DOCTYPE" in prolog:
        new_parser(name, "utf-8").Parse(prolog, False)


def declared_encoding(file: Input) -> str | None:
    """The encoding that a file's XML declaration names, or None if it is left to be detected."""
    with file.open() as stream:
        found = re.match(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""", stream.read(256))
    try:
        name = codecs.lookup(found[1].decode()).name if found else ""
        "".encode(name or "utf-8")
    except LookupError:
        raise ConfigError(f"{file} declares an unknown encoding. Name another.", option="encoding") from None
    # A declaration that can be read byte by byte is not in UTF-16, whatever it says.
    return None if not name or name.startswith(("utf-16", "utf-32")) else name
