"""Keys that are made of the text of some columns, as document ids and row keys are."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import Batch, Column, convert
from seatunnel_core.kit.bad_rows import refuse_rows


def required(batch: Batch, name: str, option: str) -> pa.Array:
    batch.refuse_unchanged([name])
    reason = f"the value is NULL, so it cannot be part of `{option}`. Filter such rows out."
    refuse_rows(batch.data[name].is_null(), reason, name)
    return batch.data[name]


def required_text(batch: Batch, name: str, option: str) -> pa.StringArray:
    array = required(batch, name, option)
    text = convert(array, Column(name, pa.string()))
    return pc.replace_substring(text, " ", "T") if pa.types.is_timestamp(array.type) else text


def joined(batch: Batch, names: Sequence[str], delimiter: str, option: str) -> pa.StringArray:
    parts = {name: required_text(batch, name, option) for name in names}
    # If only one part can hold the delimiter, no two keys give the same text.
    free = next((name for name in reversed(names) if batch.data[name].type == pa.string()), names[-1])
    for name in (name for name in names if delimiter and name != free):
        reason = (
            "the value holds the key's delimiter, so two keys could become one. Choose another delimiter."
        )
        refuse_rows(pc.match_substring(parts[name], delimiter), reason, name)
    return pc.binary_join_element_wise(*parts.values(), delimiter)


def check_lengths(keys: pa.Array, longest: int, column: str) -> None:
    lengths = pc.binary_length(keys)
    unfit = pc.or_(pc.equal(lengths, 0), pc.greater(lengths, longest))
    refuse_rows(unfit, f"a key must have from 1 to {longest} bytes. Make it of other columns.", column)
