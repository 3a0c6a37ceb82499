"""How a system's column types relate to Arrow's, and how values are fitted to them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import partial
from typing import ClassVar

import pyarrow as pa

from seatunnel_core.api import BadValueError, Column, convert
from seatunnel_core.kit.arrays import as_lists, first_failure

_REFUSALS = (BadValueError, ValueError, OverflowError, pa.ArrowNotImplementedError)


class TypeMap(ABC):
    """The types of one system. A native type is text, spelled as `Destination.describe` gives it."""

    system: ClassVar[str]
    """The system's name, for messages."""

    @abstractmethod
    def to_native(self, column: Column) -> str:
        """The type that this column gets in a new target. Raise ConfigError if there is none."""

    @abstractmethod
    def to_arrow(self, native: str) -> pa.DataType | None:
        """The type that values take on their way into such a column. None if the sink cannot write it."""

    def convert(self, array: pa.Array, native: str) -> pa.Array:
        """The values as a column of this type takes them. Raise ValueError if any one would change.

        Override it where the system holds less than the Arrow type does, such as a shorter span of years.
        It is called again on slices, to find the row. The default staging needs the type of `to_arrow`.
        """
        return convert_exactly(array, self.to_arrow(native))

    def fit(self, array: pa.Array, column: str, native: str) -> pa.Array:
        """Do as `convert`, but raise a BadValueError that names the first value that would change."""
        attempt = partial(self.convert, native=native)
        try:
            return attempt(array)
        except _REFUSALS:
            index = first_failure(array, attempt, _REFUSALS)
        shown = f"{self.system}'s {' '.join(native.split())}"
        if array[index].is_valid:
            reason = f"the value does not fit {shown} unchanged. Correct it, or change the column's type."
        else:
            reason = f"the value is NULL, which {shown} cannot hold. Replace it with COALESCE."
        raise BadValueError(reason, index, column)


def convert_exactly(array: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Do as the API's `convert`, but also refuse empty text that would become NULL."""
    converted = convert(array, Column("", data_type))
    # Text that is parsed into a nested value may rightly hold NULLs.
    count = _count_nulls if pa.types.is_nested(array.type) and pa.types.is_nested(data_type) else _own_nulls
    if count(converted) > count(array):
        raise ValueError("a value would become NULL")
    return converted


def _own_nulls(array: pa.Array) -> int:
    return int(array.null_count)


def _count_nulls(array: pa.Array) -> int:
    """The NULLs of an array at any depth."""
    if pa.types.is_struct(array.type):
        members = array.drop_null().flatten()
    else:
        members = [as_lists(array).flatten()] if pa.types.is_nested(array.type) else []
    return _own_nulls(array) + sum(map(_count_nulls, members))
