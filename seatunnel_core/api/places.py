"""Where the rows of a batch are in their source, for a person who has to find one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class Places:
    """Provisional. A number for each row of a batch, and the way from a number to words.

    Only the numbers travel with the rows. Words are made when a row is refused, so good rows cost nothing.
    """

    describe: Callable[[int], str]
    """Gives words such as "a.csv line 8". It is called on another thread, after the reader has moved on."""
    numbers: range | pa.Array
    has_key: bool = False
    """Whether the words quote the row's key, which a job with a Mask then does not show."""

    def of(self, index: int) -> str:
        """The place of the batch's row with this index."""
        number = self.numbers[index]
        return self.describe(number if isinstance(number, int) else number.as_py())

    def slice(self, offset: int, length: int) -> Places:
        """The places of a run of the rows."""
        return replace(self, numbers=self.numbers[offset : offset + length])

    def filter(self, keep: pa.BooleanArray) -> Places:
        """The places of the rows for which `keep` is true."""
        return replace(self, numbers=self._as_array().filter(keep))

    def take(self, indices: pa.Array) -> Places:
        """The places of the rows with these indices."""
        return replace(self, numbers=self._as_array().take(indices))

    def _as_array(self) -> pa.Array:
        numbers = self.numbers
        return pa.array(np.arange(numbers.start, numbers.stop)) if isinstance(numbers, range) else numbers
