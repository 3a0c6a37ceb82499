"""Users' own functions for the Sql transform."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from seatunnel_core.api.values.types import parse_type


@dataclass(frozen=True)
class SqlFunction:
    """A user's Python function, with the types that SQL knows it by."""

    compute: Callable[..., pa.Array]
    returns: pa.DataType

    def __call__(self, *arguments: pa.Array) -> pa.Array:
        return self.compute(*arguments)


def sql_function(returns: str) -> Callable[[Callable[..., pa.Array]], SqlFunction]:
    """Make a function usable in queries. `returns` is a type as job files spell it, such as `array<int>`.

    It gets an Arrow array for each argument, NULLs included, and returns one of the same length.
    """
    return lambda compute: SqlFunction(compute, parse_type(returns))
