"""`job.retry.*`: how often, and how soon, a transient fault is tried again."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

from seatunnel_core.api import SeaTunnelError, TransientError
from seatunnel_core.plan.options.env import EnvOptions
from seatunnel_core.runtime.log import log

_T = TypeVar("_T")
_FORGIVEN_AFTER = 600
_LONGEST_BACK_OFF = 60


class Retries:
    """Counts faults in a row. Progress, or ten quiet minutes, starts the count again."""

    def __init__(self, env: EnvOptions) -> None:
        self._env = env
        self._count = 0
        self._last = time.monotonic()

    def after(self, error: TransientError) -> float:
        """Seconds to wait before the next try. With no tries left, raises the error as a final one."""
        times, interval = self._env.retry_times, self._env.retry_interval
        self._count = 1 + (self._count if time.monotonic() - self._last < _FORGIVEN_AFTER else 0)
        self._last = time.monotonic()
        if self._count > times:
            final = SeaTunnelError(error.message, location=error.location)
            final.table = error.table
            raise final from None
        pause = max(interval, min(_LONGEST_BACK_OFF, interval * 1.5 ** min(self._count - 1, 50)))
        log.warning(
            "%s (try %d of %d in %.0f s)", str(error).partition("\n")[0], self._count + 1, times + 1, pause
        )
        return pause

    def call(self, attempt: Callable[[], _T]) -> _T:
        """Call `attempt` until it ends with no TransientError, or the tries are spent."""
        while True:
            try:
                return attempt()
            except TransientError as error:
                time.sleep(self.after(error))

    def reset(self) -> None:
        """Start the count again, since there has been progress."""
        self._count = 0
