"""A short queue between a reader's thread and its chain, so that reading and writing overlap."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import copy_context
from types import TracebackType

from seatunnel_core.api.source import Element
from seatunnel_core.runtime.context import CancelledError

_DEPTH = 2
_PATIENCE = 0.05


class ReaderQueue:
    """Runs `produce` on a thread of its own, and yields what that puts. A full queue is the back-pressure."""

    def __init__(self, produce: Callable[[ReaderQueue], None], cancelled: threading.Event) -> None:
        self._queue: queue.Queue[Element | BaseException | None] = queue.Queue(_DEPTH)
        self._cancelled = cancelled
        self._abandoned = False
        # In this thread's context, so that the reader's waits for locks are on the subtask's stopwatch.
        self._thread = threading.Thread(target=copy_context().run, args=(self._run, produce), daemon=True)

    def __enter__(self) -> Iterator[Element]:
        self._thread.start()
        return self._elements()

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._abandoned = True
        self._thread.join()

    def raise_if_stopped(self) -> None:
        """Raise CancelledError if the epoch has failed, or the consumer has left."""
        if self._abandoned or self._cancelled.is_set():
            raise CancelledError

    def _run(self, produce: Callable[[ReaderQueue], None]) -> None:
        outcome = None
        try:
            produce(self)
        except BaseException as error:
            outcome = error
        with suppress(CancelledError):
            self.put(outcome)

    def put(self, item: Element | BaseException | None) -> None:
        """Add an element, an error or the end, waiting while the queue is full."""
        while True:
            self.raise_if_stopped()
            with suppress(queue.Full):
                return self._queue.put(item, timeout=_PATIENCE)

    def _elements(self) -> Iterator[Element]:
        while True:
            self.raise_if_stopped()
            try:
                item = self._queue.get(timeout=_PATIENCE)
            except queue.Empty:
                continue
            if item is None:
                return
            if isinstance(item, BaseException):
                raise item
            yield item
