"""Numbers and dates as people spell them. The file itself settles which reading is meant, or an option."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Literal, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.formats.dates import MONTH_NAME, pattern_regex, to_iso
from seatunnel_connectors.formats.inference.base import NamedFile, Reader
from seatunnel_connectors.formats.options import pattern_for
from seatunnel_core.api import BadValueError, ConfigError
from seatunnel_core.kit.arrays import is_number
from seatunnel_core.kit.text import holds_any

Setting: TypeAlias = Literal["plain", "between commas", "between semicolons", "beside numbers"]
"""Where the values stand. Between commas, `1,2` may well be a list. Between semicolons, `1.234` may well be
1234, which it never is beside a workbook's true numbers."""

_DOUBT = "\0in doubt: "
_MARK_DOUBT = (
    "in a number such as 1,234 or 1.234, the mark may be a decimal or a thousands separator. "
    'Set decimal_separator to "." or ",".'
)
_YEAR_DOUBT = (
    'the year has two digits. Set date_format, as in "dd/MM/yy" or "MM/dd/yy", to read it as 20yy, '
    "or declare the column as string."
)
_ORDER_DOUBT = 'dates may be day first or month first. Set date_format, as in "dd/MM/yyyy" or "MM/dd/yyyy".'

_SPACES = r"\x{a0}\x{202f}'\x{2019}"
_POINT = rf"-?([1-9]\d{{0,2}}([,{_SPACES}]\d{{3}})+|\d+)(\.\d+)?"
_COMMA = rf"-?([1-9]\d{{0,2}}([.{_SPACES}]\d{{3}})+|\d+)(,\d+)?"
_GROUPED_OR_WHOLE = r"\s*(-?([1-9]\d{0,2}(\.\d{3})+|\d+))?\s*"
_ADDRESS = r"[12]\d\d(\.[012]\d\d){3}"
_EVIDENCE_BLOCKS = 4

_CLOCK = r"(?P<H>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d)(?:[.,](?P<S>\d+))?)? ?(?P<a>[AaPp][Mm])?"
_THEN_CLOCK = rf"(?:(?:T|,? +){_CLOCK})?"
_Y, _M, _D, _NAME = r"(?P<y>\d{4})", r"(?P<M>\d\d?)", r"(?P<d>\d\d?)", rf"(?P<M>{MONTH_NAME})\.?"
_CERTAIN = (
    rf"{_Y}[-/.年]{_M}[-/.月]{_D}日?",
    rf"{_D}\.{_M}\.{_Y}",
    rf"{_D}\.?[ /-]{_NAME},?[ /-]{_Y}",
    rf"{_NAME} {_D},? {_Y}",
)
_DAY_FIRST, _MONTH_FIRST = rf"{_D}[/-]{_M}[/-]{_Y}", rf"{_M}[/-]{_D}[/-]{_Y}"
_SHORT_YEAR = rf"(\d\d?/\d\d?/|\d\d?-{MONTH_NAME}-)\d\d( .*)?"
_OVER_12 = r"(1[3-9]|2\d|3[01])"


class Spellings:
    """For one file. `scan` reads it again from the top, so every part of it is read in the same way."""

    def __init__(
        self,
        reader: Reader,
        file: NamedFile,
        scan: Callable[[], Iterator[Sequence[pa.StringArray]]],
        setting: Setting = "plain",
    ) -> None:
        self._reader, self._options = reader, reader.options
        self._file, self._scan, self._setting = file, scan, setting

    def may_mislead(self, text: pa.StringArray, target: pa.DataType) -> bool:
        """Whether text that reads as `target` as it stands could mean something else."""
        if not is_number(target):
            return pattern_for(self._options, target) is not None
        if self._setting == "beside numbers" or self._options.decimal_separator == ".":
            return False
        if not (has_points := holds_any(text, b".")) or self._options.decimal_separator:
            return has_points
        # Arrow compiles the pattern at each call, which is most of the cost for a small file.
        if not re.fullmatch(_GROUPED_OR_WHOLE, text[0].as_py() or ""):
            return False
        return _all(text[:16], _GROUPED_OR_WHOLE) and _all(text, _GROUPED_OR_WHOLE)

    def respell(self, text: pa.StringArray, name: str, target: pa.DataType, *, whole: bool) -> pa.StringArray:
        """The usual spelling, where there is one. With `whole`, only if all the values have one.

        A value that can be read in two ways becomes text that no type accepts. `doubt_in` tells why.
        """
        if is_number(target):
            return self._numbers(self._tidy(text), name, whole)
        return self._dates(self._tidy(text), name, target, whole) if pa.types.is_temporal(target) else text

    def _tidy(self, text: pa.StringArray) -> pa.StringArray:
        """Spaces around a value are a part of it, unless the job says that it is a number or a date."""
        text = pc.utf8_trim_whitespace(text) if self._reader.declared else text
        return pc.replace_substring(pc.if_else(pc.equal(text, ""), None, text), "\N{MINUS SIGN}", "-")

    def _doubt(self, name: str, reason: str, whole: bool) -> str:
        if whole:
            raise ConfigError(f"{self._file}, column {name!r}: {reason}")
        return _DOUBT + reason

    def _numbers(self, given: pa.StringArray, name: str, whole: bool) -> pa.StringArray:
        if whole and not _all(given[:16], f"{_POINT}|{_COMMA}"):
            return given
        text = given
        if self._reader.declared:
            text = pc.replace_substring_regex(text, r"^\((\d[^)]*)\)$|^(\d.*)-$", r"-\1\2")
            text = pc.replace_substring_regex(text, r"(\d) (\d{3})", "\\1\xa0\\2")
        point, comma = _matches(text, _POINT), _matches(text, _COMMA)
        if whole and (pc.or_(point, comma).false_count or _all(text, _ADDRESS)):
            return given
        if self._setting == "beside numbers":
            comma = pc.and_(comma, pc.match_substring(text, ","))
        if not holds_any(text, b".,"):
            return pc.if_else(point, _without(text, ""), text)
        marks = self._decimal_marks
        in_doubt = bool(marks) or (self._setting == "between semicolons" and not self._reader.declared)
        unsure = pc.and_(pc.and_(point, comma), _matches(text, ".*[.,].*" if in_doubt else ".*,.*"))
        if len(marks) != 1 and unsure.true_count:
            text = pc.if_else(unsure, self._doubt(name, _MARK_DOUBT, whole), text)
            point, comma = pc.and_not(point, unsure), pc.and_not(comma, unsure)
        result = pc.if_else(point, _without(text, ","), text)
        if "," not in marks and (self._options.decimal_separator or not self._reader.declared):
            if whole and not comma.false_count and point.false_count and holds_any(text, b","):
                self._reader.warn(
                    f"{self._file}: the column {name!r} is kept as text. "
                    'If it has decimal commas, set decimal_separator = ","'
                )
            return result
        comma = comma if marks == {","} else pc.and_not(comma, point)
        return pc.if_else(comma, pc.replace_substring(_without(text, "."), ",", "."), result)

    @cached_property
    def _decimal_marks(self) -> set[str]:
        if self._options.decimal_separator:
            return {self._options.decimal_separator}
        marks, declared = set(), self._reader.declared
        for texts in itertools.islice(self._scan(), _EVIDENCE_BLOCKS):
            for text in texts:
                if not declared and not _all(self._tidy(text[:16]), f"{_POINT}|{_COMMA}"):
                    continue
                point, comma = _matches(text := self._tidy(text), _POINT), _matches(text, _COMMA)
                if pc.and_not(point, comma).true_count and (declared or not point.false_count):
                    marks.add(".")
                only = text.filter(pc.and_not(comma, point))
                telling = r".*(\D\d{3},\d+|,0\d+)" if self._setting == "between commas" else ".*,.*"
                if len(only) if declared else not comma.false_count and _matches(only, telling).true_count:
                    marks.add(",")
        return marks

    def _dates(self, text: pa.StringArray, name: str, target: pa.DataType, whole: bool) -> pa.StringArray:
        pattern = pattern_for(self._options, target)
        regexes = [pattern_regex(pattern)] if pattern else []
        if pa.types.is_time(target):
            return _first_reading(text, [*regexes, _CLOCK])[0]
        if pattern := self._options.date_format:
            regexes.append(pattern_regex(pattern) + _THEN_CLOCK)
        regexes += [regex + _THEN_CLOCK for regex in _CERTAIN]
        either = f"{_SHORT_YEAR}|" + r"\d\d?[/-]\d\d?[/-]\d{4}([T, ].*)?"
        if whole and not _all(_first_reading(text[:16], regexes)[1], either):
            return text
        result, rest = _first_reading(text, regexes)
        if whole and not _all(rest, either):
            return text
        if (short := _matches(rest, _SHORT_YEAR).fill_null(False)).true_count:
            result = pc.if_else(short, self._doubt(name, _YEAR_DOUBT, whole), result)
        iso, swapped = (to_iso(rest, order + _THEN_CLOCK) for order in (_DAY_FIRST, _MONTH_FIRST))
        if (differs := pc.not_equal(iso, swapped)).true_count and not self._day_first:
            is_known = self._day_first is not None
            iso = swapped if is_known else pc.if_else(differs, self._doubt(name, _ORDER_DOUBT, whole), iso)
        result = pc.coalesce(iso, result)
        if self._reader.declared and pa.types.is_date(target):
            return pc.replace_substring_regex(result, r" 00:00:00(\.0+)?$", "")
        return result

    @cached_property
    def _day_first(self) -> bool | None:
        if pattern := self._options.date_format or self._options.datetime_format:
            return pattern.index("d") < pattern.index("M")
        for texts in self._scan():
            day, month = (
                sum(_matches(text, rf"\s*{start}[/-]\d{{4}}([T, ].*)?").true_count for text in texts)
                for start in (rf"{_OVER_12}[/-]\d\d?", rf"\d\d?[/-]{_OVER_12}")
            )
            if day or month:
                return None if day and month else bool(day)
        return None


def doubt_in(text: pa.StringArray, error: BadValueError) -> BadValueError:
    """The error about a value of respelled text, with the true reason if that value was in doubt."""
    value = text[error.index].as_py() or ""
    is_doubt = value.startswith(_DOUBT)
    return BadValueError(value.removeprefix(_DOUBT), error.index, error.column) if is_doubt else error


def _first_reading(text: pa.StringArray, regexes: list[str]) -> tuple[pa.StringArray, pa.StringArray]:
    """Each value by the first regex that reads it, and the values that none does."""
    result = rest = text
    for regex in regexes:
        if rest.null_count < len(rest):
            iso = to_iso(rest, regex)
            result, rest = pc.coalesce(iso, result), pc.if_else(iso.is_valid(), None, rest)
    return result, rest


def _without(text: pa.StringArray, mark: str) -> pa.StringArray:
    return pc.replace_substring_regex(text, f"[{mark}{_SPACES}]", "")


def _matches(text: pa.StringArray, regex: str) -> pa.BooleanArray:
    return pc.match_substring_regex(text, f"^({regex})$")


def _all(text: pa.StringArray, regex: str) -> bool:
    return not _matches(text, regex).false_count
