"""A short queue between a reader's thread and its chain, so that reading and writing overlap."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import TracebackType

from seatunnel_core.api import Batch, Event
from seatunnel_core.runtime.work import CancelledError

_DEPTH = 4
_PATIENCE = 0.05


class Handoff:
    """Runs `produce` on a thread of its own, as its Collector. A full queue is the back-pressure."""

    def __init__(self, produce: Callable[[Handoff], None], cancelled: threading.Event) -> None:
        self._queue: queue.Queue[Batch | Event | BaseException | None] = queue.Queue(_DEPTH)
        self._cancelled = cancelled
        self._abandoned = False
        self._thread = threading.Thread(target=self._run, args=(produce,), daemon=True)
        self.collected = 0

    def __enter__(self) -> Iterator[Batch | Event]:
        self._thread.start()
        return self._elements()

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._abandoned = True
        self._thread.join()

    def collect(self, element: Batch | Event) -> None:
        self.collected += 1
        self._put(element)

    def raise_if_stopped(self) -> None:
        if self._abandoned or self._cancelled.is_set():
            raise CancelledError

    def _run(self, produce: Callable[[Handoff], None]) -> None:
        outcome = None
        try:
            produce(self)
        except BaseException as error:
            outcome = error
        with suppress(CancelledError):
            self._put(outcome)

    def _put(self, item: Batch | Event | BaseException | None) -> None:
        while True:
            self.raise_if_stopped()
            with suppress(queue.Full):
                return self._queue.put(item, timeout=_PATIENCE)

    def _elements(self) -> Iterator[Batch | Event]:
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
