"""Makes the keys that a target wants, such as document ids and row keys, from a batch's columns.

The first row that gives no good key raises BadValueError. `option` is the one that names the key's columns,
for messages.
"""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import Batch, Column, DataError, convert
from seatunnel_core.kit.bad_rows import refuse_rows


def refuse_removals(batch: Batch, option: str) -> None:
    """Raise DataError if a table with no key has rows to remove, which would otherwise be added."""
    if batch.kinds is not None and batch.removals().true_count:
        raise DataError(f"table {batch.table.id} has updates or deletes, but no key. Set {option}.")


def required(batch: Batch, name: str, option: str) -> pa.Array:
    """The values of a column of a key. Every row must carry one, and none may be NULL."""
    batch.refuse_unchanged([name])
    reason = f"the value is NULL, so it cannot be part of `{option}`. Filter such rows out."
    refuse_rows(batch.data[name].is_null(), reason, name)
    return batch.data[name]


def required_text(batch: Batch, name: str, option: str) -> pa.StringArray:
    """The values of a column of a key, as text. A timestamp has a `T` between its date and its time."""
    array = required(batch, name, option)
    text = convert(array, Column(name, pa.string()))
    return pc.replace_substring(text, " ", "T") if pa.types.is_timestamp(array.type) else text


def joined(batch: Batch, names: Sequence[str], delimiter: str, option: str) -> pa.StringArray:
    """Join the text of several columns into a key for each row.

    Only one column may hold the delimiter: the last string column, or the last column if none is a string.
    """
    parts = {name: required_text(batch, name, option) for name in names}
    # If only one part can hold the delimiter, no two keys give the same text.
    strings = [name for name in names if batch.data[name].type == pa.string()]
    exempt = strings[-1] if strings else names[-1]
    reason = "the value holds the key's delimiter, so two keys could become one. Choose another delimiter."
    for name in names:
        if delimiter and name != exempt:
            refuse_rows(pc.match_substring(parts[name], delimiter), reason, name)
    return pc.binary_join_element_wise(*parts.values(), delimiter)


def check_lengths(keys: pa.Array, longest: int, column: str) -> None:
    """Refuse a key that is empty, or has more than `longest` bytes. The error names `column`."""
    lengths = pc.binary_length(keys)
    unfit = pc.or_(pc.equal(lengths, 0), pc.greater(lengths, longest))
    refuse_rows(unfit, f"a key must have from 1 to {longest} bytes. Make it of other columns.", column)
