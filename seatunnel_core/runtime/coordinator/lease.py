"""Keeps a job to one run at a time. Safety rests on the token alone; the rest only saves waiting."""

from __future__ import annotations

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from seatunnel_core.kit.timing import waited_for_lock
from seatunnel_core.plan.options.env import EnvOptions
from seatunnel_core.runtime.log import best_effort, log
from seatunnel_core.state.ledger import LeaseLostError, Ledger
from seatunnel_core.state.records import Handover, Holder, Lease
from seatunnel_core.state.store import StateError

_SECONDS_BETWEEN_TRIES = 0.2


@dataclass(frozen=True)
class RunIdentity:
    """Who is running the job. An orchestrator knows more about that than the defaults do."""

    id: str = field(default_factory=lambda: os.urandom(8).hex())
    label: str = "a seatunnel run"
    retry_of: frozenset[str] = frozenset()
    """The failed runs that this one repeats. If one of them got as far as a decision, nothing is loaded."""
    has_ended: Callable[[str], bool] = lambda run_id: False
    is_stopping: Callable[[], bool] = lambda: False
    takes_over: bool = False
    """Whether it commits the epoch that the run's earlier processes have left open, if there is one."""

    @property
    def whole_run(self) -> str:
        """The id without the `/step` that it has where one run uses a job several times."""
        return self.id.partition("/")[0]


class HeldLease:
    """The lease while this process has it.

    Making one waits for it, and a thread renews it until `release`.
    """

    def __init__(self, ledger: Ledger, identity: RunIdentity, env: EnvOptions) -> None:
        self._ledger = ledger
        self._timeout = env.lease_timeout
        self._released = threading.Event()
        self._lost: LeaseLostError | None = None
        self.handover: Handover | None = None
        self.lease = self._acquire(identity, env.lease_wait)
        self._heartbeat = threading.Thread(target=self._beat, daemon=True)
        self._heartbeat.start()

    def raise_if_lost(self) -> None:
        """Raise LeaseLostError if a renewal has found that another run took over."""
        if self._lost:
            raise self._lost

    def release(self) -> None:
        """Stop renewing the lease, and free it."""
        self._released.set()
        self._heartbeat.join()
        with best_effort("release the lease"), suppress(LeaseLostError):
            self._ledger.release(self.lease)

    def _acquire(self, identity: RunIdentity, wait: float) -> Lease:
        started = psutil.Process().create_time()
        me = Holder(
            id=identity.id, label=identity.label, host=socket.gethostname(), pid=os.getpid(), started=started
        )
        if identity.takes_over and (handed := self._ledger.take_over(me, self._timeout)):
            lease, self.handover = handed
            return lease
        deadline = time.monotonic() + wait
        announced = False
        while True:
            lease = self._ledger.acquire(me, self._timeout, lambda h: is_gone(h) or identity.has_ended(h.id))
            if lease.holder == me or lease.holder is None:
                return lease
            running = f"{self._ledger.job} is already running: {describe_holder(lease.holder)}"
            if time.monotonic() >= deadline or identity.is_stopping():
                raise StateError(f"{running}. Let it end, or raise env.lease.wait.seconds (now {wait:g}).")
            if not announced:
                announced = True
                log.info("%s. Waiting up to %g s for it", running, wait)
            time.sleep(_SECONDS_BETWEEN_TRIES)
            waited_for_lock(_SECONDS_BETWEEN_TRIES)

    def _beat(self) -> None:
        while not self._lost and not self._released.wait(self._timeout / 4):
            with best_effort("renew the lease"):
                try:
                    self._ledger.renew(self.lease, self._timeout)
                except LeaseLostError as error:
                    self._lost = error


def seconds_unattended(env: EnvOptions) -> float:
    """How long a run keeps the lease with no process at work, as when its next step is in a queue."""
    return 10 * env.lease_timeout


def describe_holder(holder: Holder) -> str:
    """The holder of a lease, in words for people."""
    return holder.label if holder.is_unattended else f"{holder.label} (process {holder.pid} on {holder.host})"


def is_live(lease: Lease) -> bool:
    """Whether a lease is held, has not expired, and its process is not known to have ended."""
    return lease.holder is not None and lease.expires >= time.time() and not is_gone(lease.holder)


def is_gone(holder: Holder) -> bool:
    """Whether the holder's process is known to have ended."""
    if holder.is_unattended or holder.host != socket.gethostname():
        return False
    try:
        process = psutil.Process(holder.pid)
        return bool(
            abs(process.create_time() - holder.started) > 2 or process.status() == psutil.STATUS_ZOMBIE
        )
    except psutil.NoSuchProcess:
        return True
    except psutil.Error:
        return False
