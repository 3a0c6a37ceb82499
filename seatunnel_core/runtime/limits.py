"""The limits on a reader: what ends its epoch, and how fast it may read."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from seatunnel_core.api import Batch, JobMode
from seatunnel_core.kit import RawBatch
from seatunnel_core.plan.options.env import EnvOptions

_NO_LIMIT = 1 << 31


@dataclass(frozen=True)
class EpochBounds:
    """What ends an epoch before its input does. The defaults end nothing, as in a batch job."""

    seconds: float = math.inf
    rows: float = math.inf
    until_caught_up: bool = False
    stopping: Callable[[], bool] = lambda: False


UNBOUNDED = EpochBounds()


class Throttle:
    """Holds one reader to `read_limit.*`."""

    def __init__(self, env: EnvOptions) -> None:
        self._rows_per_second = env.rows_per_second or math.inf
        self._bytes_per_second = env.bytes_per_second or math.inf
        self._row_bytes = self._bytes_per_second if env.bytes_per_second else 1
        self._free_at = time.monotonic()

    @property
    def row_limit(self) -> int:
        """The most rows for one poll: a tenth of a second's worth, so that the flow is even."""
        rate = min(self._rows_per_second, self._bytes_per_second / self._row_bytes)
        return max(1, int(min(_NO_LIMIT, rate / 10)))

    @property
    def is_open(self) -> bool:
        """Whether the reader may go on now."""
        return time.monotonic() >= self._free_at

    def spend(self, batch: Batch | RawBatch) -> None:
        """Count a batch against the limits."""
        if len(batch):
            data = batch.data if isinstance(batch, Batch) else batch.rows
            size = data.nbytes if self._bytes_per_second < math.inf else 0  # slow for small batches
            self._row_bytes = max(1, size / len(batch))
            cost = max(len(batch) / self._rows_per_second, size / self._bytes_per_second)
            self._free_at = max(self._free_at, time.monotonic() - 0.1) + cost


def dagster_bounds(env: EnvOptions) -> EpochBounds:
    """What ends the one epoch of a Dagster run: for a stream, catching up or the limits in `env.dagster`."""
    if env.mode is JobMode.BATCH:
        return UNBOUNDED
    return EpochBounds(env.dagster.max_seconds, env.dagster.max_rows, until_caught_up=True)
