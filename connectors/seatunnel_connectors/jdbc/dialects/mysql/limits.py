"""Fits a table to the limits of MySQL and MariaDB on rows and keys, for InnoDB's default pages and format.

Sizes are the most bytes that a value may take, and err on the large side.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from seatunnel_connectors.jdbc.dialects.base.stored import StoredTable
from seatunnel_connectors.jdbc.dialects.mysql.spelling import COLLATE, parse
from seatunnel_core.api import Key

_KEY_BYTES = 3072
_KEY_PARTS = 16
_MOST_KEYS = 64
_ROW_BYTES = 65535 - 64
_PAGE_BYTES = 8126 - 64
"""What a row may take within its page. Both leave room for a row's header, and for a stage's own columns."""
_INLINE_BYTES = 255
"""A column that may be longer is moved off the page when need be, and leaves at most `_STUB_BYTES`."""
_STUB_BYTES = 41
_SHARE_FOR_NEW = 0.75
"""Of a row, what the types that we choose may take. The rest is for columns that are added later."""
_PREFIX_BYTES = 1020

_FIXED = {"tinyint": 1, "smallint": 2, "mediumint": 3, "int": 4, "float": 4, "year": 1, "date": 3, "enum": 2}
_FIXED |= {"time": 6, "timestamp": 7, "uuid": 16, "inet6": 16, "inet4": 4}
_FIXED |= dict.fromkeys(("bigint", "double", "datetime", "set", "bit"), 8)
_CHARSETS = (
    (1, r"latin\d|ascii|cp8\d\d|cp125\d|koi8.|greek|hebrew|tis620"),
    (2, r"ucs2|gbk|gb2312|big5|sjis|cp932|euckr"),
    (3, r"utf8|utf8mb3|ujis|eucjpms"),
)
_SIZED = ("char", "varchar", "binary", "varbinary")


def fit(shape: StoredTable, made: Collection[str], copied: Collection[str]) -> StoredTable:
    """As `Types.fit`. The `copied` columns have their source's own types, and keep them if they can."""
    types = {column.name: column.native for column in shape.columns}
    keys = []
    for key in shape.keys:
        if key.kind == "PRIMARY_KEY":
            types |= _cut_to_key(key, types, made)
        is_new = any(name in made for name in key.columns)
        if not is_new or key.kind == "PRIMARY_KEY" or _fits_whole(key, types):
            keys.append(key)
        elif indexed := tuple(name for name in key.columns if _can_be_indexed(types[name])):
            keys.append(replace(key, columns=indexed[:_KEY_PARTS], kind="INDEX_KEY"))
    whole = {name for key in keys if key.kind != "INDEX_KEY" for name in key.columns}
    movable = [name for name in types if name in made and name not in whole]
    _move_out(types, [name for name in movable if name not in copied], _SHARE_FOR_NEW)
    _move_out(types, movable, 1)
    columns = tuple(replace(column, native=types[column.name]) for column in shape.columns)
    return replace(shape, columns=columns, keys=tuple(keys[:_MOST_KEYS]))


def fills_key(shape: StoredTable) -> Collection[str]:
    """As `Types.fills_key`."""
    types = {column.name: column.native for column in shape.columns}
    for key in shape.keys:
        spare = _KEY_BYTES - sum(_size(types[name]) for name in key.columns)
        if key.kind == "PRIMARY_KEY" and spare < 4 * len(key.columns):
            return [name for name in key.columns if parse(types[name])[0] in _SIZED]
    return ()


def prefixes(natives: Sequence[str]) -> list[int | None]:
    """For each column of a plain index, how many characters it takes. None is all."""
    wanted = list(map(_in_index, natives))
    share = _fair_share(wanted, _KEY_BYTES)
    return [
        int(min(size, share)) // _character_bytes(native) if _is_long(native) or size > share else None
        for native, size in zip(natives, wanted, strict=True)
    ]


def _fits_whole(key: Key, types: Mapping[str, str]) -> bool:
    return len(key.columns) <= _KEY_PARTS and sum(_size(types[name]) for name in key.columns) <= _KEY_BYTES


def _cut_to_key(key: Key, types: Mapping[str, str], made: Collection[str]) -> dict[str, str]:
    """The new types of the columns of a primary key that are too long for it."""
    free = [name for name in key.columns if name in made]
    room = _KEY_BYTES - sum(_size(types[name]) for name in key.columns if name not in made)
    share = _fair_share([_size(types[name]) for name in free], room)
    cut = {}
    for name in free:
        native = types[name]
        if _size(native) > share > 0:
            length = int(share) // _character_bytes(native)
            cut[name] = _retyped(native, f"varbinary({length})", f"varchar({length})")
    return cut


def _fair_share(sizes: Sequence[float], room: float) -> float:
    """The most that each may take so that all fit. The small ones take what they need."""
    for done, size in enumerate(sorted(sizes)):
        share = room / (len(sizes) - done)
        if size > share:
            return share
        room -= size
    return math.inf


def _move_out(types: dict[str, str], names: Sequence[str], share: float) -> None:
    """Give these columns types that are stored outside the row, the widest first, until the row fits."""
    sized = [name for name in names if parse(types[name])[0] in _SIZED]
    for measure, limit in ((_in_row, _ROW_BYTES), (_in_page, _PAGE_BYTES)):
        excess = sum(map(measure, types.values())) + len(types) / 8 - share * limit
        # Among equals the last go first, since a table's first columns are those most often searched.
        for _, _, name in sorted(
            ((measure(types[name]), n, name) for n, name in enumerate(sized)), reverse=True
        ):
            outside = _retyped(types[name], "longblob", "longtext")
            if excess > 0 and (saved := measure(types[name]) - measure(outside)) > 0:
                types[name] = outside
                excess -= saved


def _retyped(native: str, for_bytes: str, for_text: str) -> str:
    _, collate, collation = native.partition(COLLATE)
    return for_bytes if _is_bytes(native) else for_text + collate + collation


def _in_index(native: str) -> float:
    if not _is_long(native):
        return _size(native)
    return _INLINE_BYTES if native.startswith("tiny") else _PREFIX_BYTES


def _in_row(native: str) -> float:
    size = _size(native)
    return 12 if size == math.inf else size + 2 * native.startswith("var")


def _in_page(native: str) -> float:
    size = _size(native)
    return _STUB_BYTES if size > _INLINE_BYTES else size + (parse(native)[0] in _SIZED)


def _size(native: str) -> float:
    name, sizes = parse(native)
    if name in _SIZED:
        return (sizes[0] if sizes else 1) * _character_bytes(native)
    if name == "decimal":
        return (sizes[0] if sizes else 10) // 2 + 2
    return _FIXED.get(name, math.inf)


def _character_bytes(native: str) -> int:
    if _is_bytes(native):
        return 1
    charset = native.partition(COLLATE)[2].partition("_")[0]
    return next((size for size, names in _CHARSETS if re.fullmatch(names, charset)), 4)


def _is_bytes(native: str) -> bool:
    return parse(native)[0].endswith(("binary", "blob"))


def _is_long(native: str) -> bool:
    return parse(native)[0].endswith(("text", "blob"))


def _can_be_indexed(native: str) -> bool:
    return _is_long(native) or _size(native) < math.inf
