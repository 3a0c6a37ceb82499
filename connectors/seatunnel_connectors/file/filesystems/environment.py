"""Environment variables for a client that has no other way to be told, when two plugins may disagree."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class SharedEnvironment:
    """Sets environment variables for threads that may want different values.

    Those that want the same go on together. One that wants others waits for its turn.
    """

    def __init__(self) -> None:
        self._turn = threading.Condition()
        self._holders = 0
        self._values: Mapping[str, str] = {}
        self._before: dict[str, str | None] = {}

    @contextmanager
    def holding(self, values: Mapping[str, str]) -> Iterator[None]:
        """Keep the variables at these values while the block runs."""
        with self._turn:
            self._turn.wait_for(lambda: not self._holders or self._values == values)
            if self._values != values:  # they stay set afterwards: each change races with native threads
                self._change_to(values)
            self._holders += 1
        try:
            yield
        finally:
            with self._turn:
                self._holders -= 1
                self._turn.notify_all()

    def _change_to(self, values: Mapping[str, str]) -> None:
        for name, old in self._before.items():
            if old is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = old
        self._values, self._before = values, {name: os.environ.get(name) for name in values}
        os.environ.update(values)
