"""The text of a job file, however an editor saved it."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress

from seatunnel_core.api.errors import ConfigError, Location

# Whole words outside ASCII, or UTF-8 among the rest: Windows-1252 would read them, as the wrong letters.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\xc2\xc3][\x80-\xbf]")


def decode(data: bytes, file: str, warnings: list[str]) -> str:
    encoding = unicode_encoding(data)
    try:
        return data.decode(encoding).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
    location = Location(file, line)
    if encoding == "utf-8" and not _NOT_WESTERN.search(data):
        with suppress(UnicodeDecodeError):
            text = data.decode("cp1252").replace("\r\n", "\n")
            warnings.append(f"{location}: this is not UTF-8, and is read as Windows-1252. Save it as UTF-8.")
            return text
    raise ConfigError("this is not UTF-8 text. Save the file as UTF-8.", location=location)


def unicode_encoding(data: bytes) -> str:
    """By the byte-order mark, or else by the first character, which in a job file is ASCII."""
    if data.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return {0: "utf-16-be", 1: "utf-16-le"}.get(data.find(0, 0, 2), "utf-8")
