"""Keeps the sources that cannot replay connected, each on a thread, for as long as it is open."""

from __future__ import annotations

import threading
from types import TracebackType
from typing import Self

from seatunnel_core.api import SeaTunnelError, TransientError
from seatunnel_core.api.source import Receiver
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.step import SourceStep
from seatunnel_core.runtime.retries import Retries


def receivers_of(plan: Plan) -> dict[SourceStep, Receiver]:
    """The receiver of each source that needs one."""
    return {source: receiver for source in plan.sources if (receiver := source.plugin.create_receiver())}


class Receivers:
    """Runs a job's receivers while it is entered.

    Leaving stops them, and raises the error of one that failed.
    """

    def __init__(self, plan: Plan) -> None:
        self._env = plan.env
        self._stop = threading.Event()
        self.failure: SeaTunnelError | None = None
        self._threads = [
            threading.Thread(target=self._run, args=pair, daemon=True) for pair in receivers_of(plan).items()
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()
        if self.failure and not error:
            raise self.failure

    def _run(self, source: SourceStep, receiver: Receiver) -> None:
        retries = Retries(self._env)
        try:
            while not self._stop.is_set():
                try:
                    with source.blamed():
                        receiver.run(self._stop)
                except TransientError as error:
                    self._stop.wait(retries.after(error))
        except SeaTunnelError as error:
            self.failure = error


def receive(plan: Plan, stop: threading.Event) -> None:
    """Run only the receivers, for runs in other processes to read from."""
    with Receivers(plan) as receivers:
        while not (receivers.failure or stop.wait(0.2)):
            pass
