"""The encoding of a text file for which the job names none."""

from __future__ import annotations

import codecs
import re

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# What other encodings look like when read as Western: long runs of accents, signs inside words, the pairs
# of Chinese, Japanese and Korean, and UTF-8 itself.
_NOT_WESTERN = re.compile(
    rb"[\x80-\xff](?:(?<=[\xc0-\xff]{4})|(?<=[\x81-\x83\x86-\x90\x98\x9b\x9d\xa4\xa6\xa8\xac\xaf\xb8])"
    rb"|(?<=[A-Za-z][\xa1-\xa3\xa5\xb1\xb3\xb6\xb9\xbc-\xbf])[A-Za-z\xc0-\xff]"
    rb"|(?<=[\xc2-\xdf])[\x80-\x90\x95\x98-\x9f\xa1-\xad\xaf-\xba\xbc-\xbf]|(?<=[\xc2\xc3])(?![A-Z])"
    rb"|(?<=[\xe0-\xef])[\x80-\x9f\xa1-\xbf]{2}|(?<![A-Za-z\x80-\xff].)[\xc0-\xff]+(?![A-Za-z\x80-\xff]))"
)


def marked_encoding(head: bytes) -> str | None:
    """What a byte-order mark says, or the zeros of UTF-16."""
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    for encoding, zeros, letters in (
        ("utf-16-le", head[1:8:2], head[0:8:2]),
        ("utf-16-be", head[0:8:2], head[1:8:2]),
    ):
        if zeros == bytes(4) and 0 not in letters:
            return encoding
    return None


def western_text(data: bytes) -> str | None:
    """The text if it is plainly Windows-1252. Any bytes decode in some code page, so no other is guessed."""
    return None if _NOT_WESTERN.search(data) else data.decode("cp1252")
