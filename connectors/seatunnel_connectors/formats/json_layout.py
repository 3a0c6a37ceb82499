"""Cuts JSON lines into columns without parsing them, if every line has the same fields in the same order.

Programs write nearly all JSON lines so. The text between the values is then the same on each line, and is
compared with what it must be. If each value is sound too, so is the block: nothing in it goes unchecked.
"""

from __future__ import annotations

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from seatunnel_connectors.formats.blocks import Indexes, as_one_value, gather
from seatunnel_core.kit.text import concat, holds_any, text_bytes

_QUOTE, _COLON, _BACKSLASH = b'":\\'
_DIGITS = b"0123456789"


class FieldValues:
    """Where one field's value is on each line of a block.

    The values are unchecked. A method that finds one of another kind than its own returns None.
    """

    def __init__(self, block: bytes, starts: Indexes, stops: Indexes) -> None:
        self._block = block
        self._bounds = starts, stops
        self._starts, self._stops = starts, stops
        """These leave out the values that are `null`."""
        self._firsts = self._bytes_at(starts)
        self._nulls = None
        if b"n" in self._firsts:
            nulls = (np.frombuffer(self._firsts, np.uint8) == ord("n")) & (stops - starts == len(b"null"))
            if _is_at(block, b"null", starts[nulls]):
                self._starts, self._stops, self._nulls = starts[~nulls], stops[~nulls], nulls
                self._firsts = self._bytes_at(self._starts)

    def __len__(self) -> int:
        return len(self._bounds[0])

    def is_null(self) -> bool:
        """Whether every value is `null`."""
        return not self._firsts

    def is_quoted(self) -> bool:
        """Whether the first value that is not `null` starts as a string does."""
        return self._firsts.startswith(b'"')

    def strings(self) -> pa.StringArray | None:
        """The values, if they are strings with no escapes."""
        starts, stops = self._starts + 1, self._stops - 1
        if self._firsts + self._bytes_at(stops) != b'""' * len(starts) or (stops < starts).any():
            return None
        text = gather(self._block, starts, stops).view(pa.string())
        return None if holds_any(text, b'"\\') else self._with_nulls(text)

    def booleans(self) -> pa.BooleanArray | None:
        """The values, if they are `true` or `false`."""
        if self._firsts.translate(None, b"tf"):
            return None
        are_true = np.frombuffer(self._firsts, np.uint8) == ord("t")
        true_ending, false_ending = np.frombuffer(b"truealse", np.uint32)
        endings = np.where(are_true, true_ending, false_ending).tobytes()
        if (self._stops - self._starts + are_true != len(b"false")).any():
            return None
        is_sound = _texts_at(self._block, 4, self._stops - 4) == endings
        return self._with_nulls(pa.array(are_true)) if is_sound else None

    def numbers(self, marks: bytes) -> pa.StringArray | None:
        """The text of the values, if they are numbers with only digits, a sign and these `marks`.

        It refuses what a cast from text takes and JSON does not, as `+1`, `01`, `.5` and `1.`.
        The caller's cast must refuse the rest, as `1-2`.
        """
        text = gather(self._block, self._starts, self._stops).view(pa.string())
        written = text_bytes(text).to_pybytes()
        starts, leading = self._starts, self._firsts
        if b"-" in leading:
            starts = starts + (np.frombuffer(leading, np.uint8) == ord("-"))
            leading = self._bytes_at(starts)
        if not written.isdigit() and (
            written.translate(None, _DIGITS + b"-" + marks)
            or not (leading + self._bytes_at(self._stops - 1)).isdigit()
            or any(letter in written and b"." + letter in written for letter in (b"e", b"E"))
        ):
            return None
        if b"0" in leading:
            after_zero = self._bytes_at(starts[np.frombuffer(leading, np.uint8) == ord("0")] + 1)
            if any(digit in after_zero for digit in _DIGITS):
                return None
        return self._with_nulls(text)

    def as_objects(self, name: str) -> bytes:
        """Each value alone in an object on a line, for a parser."""
        values = gather(self._block, *self._bounds).view(pa.string())
        return bytes(text_bytes(concat(f"{{{json.dumps(name)}:", values, "}\n")))

    def _with_nulls(self, present: pa.Array) -> pa.Array:
        if self._nulls is None:
            return present
        return present.take(pa.array(np.cumsum(~self._nulls) - 1, mask=self._nulls))

    def _bytes_at(self, offsets: Indexes) -> bytes:
        return np.frombuffer(self._block, np.uint8).take(offsets).tobytes()


def split_fields(block: bytes, first_line: bytes, names: Sequence[str]) -> dict[str, FieldValues] | None:
    """The values of each field, if all the lines are laid out as the first, which has these `names`."""
    if not names or first_line.count(b'":') - first_line.count(b'\\":') != len(names):
        return None  # it has objects inside
    line_end = b"}\r\n" if first_line.endswith(b"\r") else b"}\n"
    if not block.endswith(b"\n"):
        block += line_end[1:]
    leads = _leads(first_line, names)
    colons = _colons_after_quotes(block)
    if len(colons) % len(names) or not (block.startswith(leads[0]) and block.endswith(line_end)):
        return None

    # From here on each array has a row for each field, and a column for each line.
    starts = colons.reshape(-1, len(names)).T.copy()
    starts += 2 if leads[0].endswith(b" ") else 1
    gaps = [*leads[1:], line_end + leads[0]]
    stops = np.roll(starts, -1, axis=0)
    stops[-1, :-1] = starts[0, 1:]
    stops[-1, -1] = len(block) + len(leads[0])  # as if another line followed
    stops -= np.array([[len(gap)] for gap in gaps])
    if starts[0, 0] != len(leads[0]) or (stops <= starts).any():
        return None
    if not all(map(_is_at, [block] * len(gaps), gaps, [*stops[:-1], stops[-1, :-1]])):
        return None
    # No value may hold a control character, and the ends of the lines account for so many.
    controls = np.count_nonzero(np.frombuffer(block, np.uint8) < ord(" "))
    if controls != (len(line_end) - 1) * starts.shape[1] or not _is_utf8(block):
        return None
    return {name: FieldValues(block, *ends) for name, *ends in zip(names, starts, stops, strict=True)}


def _leads(line: bytes, names: Sequence[str]) -> list[bytes]:
    """What comes before each value, in the style of this line, such as `{"a": ` and `, "b": `."""
    keys = [json.dumps(name, ensure_ascii=line.isascii()).encode(errors="backslashreplace") for name in names]
    colon = b": " if line.startswith(b"{%s: " % keys[0]) else b":"
    comma = b", " if b", %s:" % keys[-1] in line else b","
    return [(comma if number else b"{") + key + colon for number, key in enumerate(keys)]


def _colons_after_quotes(block: bytes) -> Indexes:
    """Where the names of the fields end, most likely."""
    data = np.frombuffer(block, np.uint8)
    found = data == _COLON
    found[1:] &= data[:-1] == _QUOTE
    colons = np.flatnonzero(found)
    return colons[data.take(colons - 2) != _BACKSLASH] if _BACKSLASH in block else colons


def _is_at(block: bytes, text: bytes, offsets: Indexes) -> bool:
    """Whether the block has this text at each of the offsets."""
    return _texts_at(block, len(text), offsets) == text * len(offsets)


def _texts_at(block: bytes, length: int, offsets: Indexes) -> bytes:
    """So many bytes from each of the offsets, end to end."""
    windows = np.ndarray(max(0, len(block) - length + 1), f"V{length}", block, strides=(1,))
    return windows[offsets].tobytes()


def _is_utf8(block: bytes) -> bool:
    try:
        return block.isascii() or bool(as_one_value(block).cast(pa.string()))
    except pa.ArrowInvalid:
        return False
