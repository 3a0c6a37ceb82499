"""Partition folders such as `country=FR`. Values are escaped, so that data cannot choose a path."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import BadValueError, Column, convert

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_UNSAFE = re.compile(
    r'^\.|^_(?=(_HIVE_DEFAULT_PARTITION__|temporary)$)|[\x00-\x1f\x7f"#%\'*/:<=>?\\^|\[\]{}]'
)
_MAX_NAME_BYTES = 255


def escape(value: str | None) -> str:
    """Spell a partition's name or value as a part of a folder's name, as Hive does."""
    return NULL_PARTITION if value is None else _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", value)


def values_in(folders: Iterable[str]) -> dict[str, str | None]:
    """The partition values that these folder names spell."""
    pairs = (folder.partition("=") for folder in folders)
    return {
        _unescape(k): None if v == NULL_PARTITION else _unescape(v) for k, equals, v in pairs if k and equals
    }


def _unescape(text: str) -> str:
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:  # so it was never escaped
        return text


def split_rows(
    data: pa.RecordBatch, names: Sequence[str], expression: str | None
) -> Iterator[tuple[str, pa.Array]]:
    """Each partition's folder, with the numbers of its rows in order."""
    texts = [convert(data[name], Column(name, pa.string())) for name in names]
    expression = expression or "/".join(f"${{k{n}}}=${{v{n}}}" for n in range(len(names)))
    for values, rows in group_rows(texts):
        yield _folder(expression, names, values, rows[0].as_py()), rows


def group_rows(texts: Sequence[pa.StringArray]) -> Iterator[tuple[list[str | None], pa.Array]]:
    """Each distinct row of these columns, with the numbers of the rows that equal it, in order."""
    groups = pa.repeat(0, len(texts[0]))
    for text in texts:
        codes = pc.dictionary_encode(text, null_encoding="encode")
        combined = pc.add(pc.multiply(groups, len(codes.dictionary)), codes.indices)
        groups = pc.dictionary_encode(combined).indices.cast(pa.int64())
    # Codes count up in order of first appearance, as do the counts.
    order = pc.sort_indices(groups)
    start = 0
    for count in pc.value_counts(groups).field("counts").to_pylist():
        rows = order.slice(start, count)
        start += count
        yield [text[rows[0].as_py()].as_py() for text in texts], rows


def _folder(expression: str, names: Sequence[str], values: Sequence[str | None], row: int) -> str:
    folder = re.sub(
        r"\$\{([kv])(\d+)\}", lambda m: escape((names if m[1] == "k" else values)[int(m[2])]), expression
    )
    if not all(0 < len(part.encode()) <= _MAX_NAME_BYTES and part[0] != "." for part in folder.split("/")):
        column = max(zip(names, values, strict=True), key=lambda pair: len(pair[1] or "") or 1 << 30)[0]
        raise BadValueError(
            "the value is empty or too long for a folder's name. Partition by another.", row, column
        )
    return folder
