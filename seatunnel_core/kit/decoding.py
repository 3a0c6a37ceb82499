"""Tells the encoding of text for which nobody has named one, by asking charset-normalizer.

Only Unicode and Windows-1252 are candidates: almost any bytes decode in some other code page. UTF-8 never
reaches the library, which is imported when it is first needed.
"""

from __future__ import annotations

import codecs
import math
import re

_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# A sample may end between the halves of a UTF-16 pair, and would then not decode.
_WITHOUT_PAIRS = bytes.maketrans(bytes(range(0xD8, 0xE0)), b"a" * 8)
_WORD_OUTSIDE_ASCII = re.compile(rb"[A-Za-z]{0,6}[\x80-\xff][A-Za-z\x80-\xff]{0,10}")
_UTF8_LETTER_OR_QUOTE = re.compile(rb"\xc3[\x80-\xbf]|\xe2\x80[\x90-\x9f]")
_SAMPLE_WORDS = 4  # with more, the library counts words such as 20°C against the text
_WESTERN_MESS = 0.4


def wide_encoding(head: bytes, latin_characters: int) -> str | None:
    """The kind of UTF-16 or UTF-32 that a file starts in, or None if it is in neither.

    A file with no byte-order mark counts only if it starts with so many `latin_characters`, each of which
    has one zero byte in UTF-16.
    """
    sample = head[: min(256, len(head) // 4 * 4) or None].translate(_WITHOUT_PAIRS)
    if head.startswith(_MARKS):
        return _best(sample, ["utf_16", "utf_32"], math.inf)
    if head[: 2 * latin_characters].count(0) == latin_characters:
        return _best(sample, ["utf_16_le", "utf_16_be"], math.inf)
    return None


def western_text(data: bytes, error: UnicodeDecodeError) -> str | None:
    """Data that has failed as UTF-8, read as Windows-1252. None if it does not look like that either.

    A few words of another code page can pass for Western, so the caller must warn.
    """
    if _UTF8_LETTER_OR_QUOTE.search(data):
        return None  # UTF-8 with a stray byte, all of whose other accents would be garbled
    # The library samples a few places and expects prose. So it gets the words in question, with a plain
    # word after each, and none of the file's numbers and delimiters.
    start = max(0, error.start - 6)
    words = list(dict.fromkeys(_WORD_OUTSIDE_ASCII.findall(data, start, start + (1 << 15))))
    # The longest are asked about too, since the short words of any script pass for Western.
    for ordered in (words, sorted(words, key=len, reverse=True)):
        sample = b"".join(word + b" text " for word in ordered[:_SAMPLE_WORDS])
        if not _best(sample, ["cp1252"], _WESTERN_MESS):
            return None
    try:
        return data.decode("cp1252")
    except UnicodeDecodeError:
        return None


def _best(sample: bytes, encodings: list[str], most_mess: float) -> str | None:
    from charset_normalizer import from_bytes

    match = from_bytes(sample, cp_isolation=encodings, threshold=most_mess, preemptive_behaviour=False).best()
    return codecs.lookup(match.encoding).name if match else None
