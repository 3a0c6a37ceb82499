"""Stands between a source's enumerator and its readers, and knows who holds which split."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from seatunnel_core.api import JobMode, Json, SeaTunnelError, SourceSplit
from seatunnel_core.plan.step import SourceStep
from seatunnel_core.state.records import Position

MOST_DEALT = 1_000_000


class SplitSupply(Protocol):
    """Where a subtask gets its splits."""

    step: SourceStep

    def deal(self) -> None:
        """Have every split assigned now, since the readers will not be able to ask."""

    def request(self, reader: int) -> None:
        """Ask for a split on behalf of a reader."""

    def deliver(self, reader: int) -> tuple[list[SourceSplit], bool]:
        """The splits newly assigned to a reader, and whether they are its last."""

    def hand_back(self, reader: int) -> None:
        """Take back a failed reader's splits, as they were when the epoch began."""


@dataclass
class _Share:
    """One reader's splits, at the positions from which this epoch would have to read them again."""

    delivered: list[SourceSplit] = field(default_factory=list)
    waiting: list[SourceSplit] = field(default_factory=list)
    no_more: bool = False


class SplitCoordinator:
    """Calls one source's enumerator, under a lock, and is its context. It is the readers' SplitSupply."""

    def __init__(
        self, step: SourceStep, position: Position | None, parallelism: int, *, is_resumed: bool = False
    ) -> None:
        self.step = step
        self.parallelism = parallelism
        self._lock = threading.RLock()
        self._shares = [_Share() for _ in range(self.parallelism)]
        self._handed_back: set[str] = set()
        with self._calling():
            if position is None:
                self._enumerator = step.plugin.create_enumerator(self)
            else:
                restore = step.plugin.resume_enumerator if is_resumed else step.plugin.restore_enumerator
                self._enumerator = restore(self, position.enumerator)
                self._enumerator.add_splits_back(position.splits)
            for reader in range(self.parallelism):
                self._enumerator.register_reader(reader)

    def assign_split(self, reader: int, split: SourceSplit) -> None:
        """Keep a split for a reader's next poll."""
        with self._lock:
            self._shares[reader].waiting.append(split)
            self._handed_back.discard(split.split_id)

    def signal_no_more_splits(self, reader: int) -> None:
        """Note that a reader gets no more splits."""
        with self._lock:
            self._shares[reader].no_more = True

    def discover(self) -> None:
        """Have the enumerator look for splits."""
        with self._calling():
            self._enumerator.run()

    def request(self, reader: int) -> None:
        """Pass a reader's request for a split to the enumerator."""
        with self._calling():
            self._enumerator.handle_split_request(reader)

    def deal(self) -> None:
        """Ask on behalf of each reader in turn, until none gets more."""
        had_at_request: dict[int, int] = {}
        with self._calling():
            shares = list(enumerate(self._shares))
            while due := [r for r, s in shares if not s.no_more and had_at_request.get(r) != len(s.waiting)]:
                for reader in due:
                    had_at_request[reader] = len(self._shares[reader].waiting)
                    self._enumerator.handle_split_request(reader)
                if sum(had_at_request.values()) > MOST_DEALT:
                    raise SeaTunnelError(f"it has over {MOST_DEALT:,} splits. Use the local engine.")
            if self.step.plugin.job.mode is JobMode.BATCH and not all(s.no_more for s in self._shares):
                raise SeaTunnelError("it cannot give out all its splits at once. Use the local engine.")

    def enumerator_state(self) -> Json:
        """The enumerator's state, without the splits that are assigned."""
        with self._calling():
            return self._enumerator.snapshot_state()

    def acknowledgement(self) -> Json:
        """What the source must tell its server after the commit."""
        with self._calling():
            return self._enumerator.prepare_acknowledgement()

    def deliver(self, reader: int) -> tuple[list[SourceSplit], bool]:
        """The splits newly assigned to a reader, and whether they are its last."""
        with self._lock:
            share = self._shares[reader]
            splits, share.waiting = share.waiting, []
            share.delivered += splits
            return splits, share.no_more

    def hand_back(self, reader: int) -> None:
        """Give a failed reader's splits back to the enumerator. All that it read in this epoch is void."""
        with self._calling():
            share, self._shares[reader] = self._shares[reader], _Share()
            splits = share.delivered + share.waiting
            self._handed_back.update(split.split_id for split in splits)
            self._enumerator.add_splits_back(splits)
            self._enumerator.register_reader(reader)

    def snapshot(
        self, unfinished: Mapping[int, Sequence[SourceSplit]], *, ended: bool
    ) -> tuple[Json, list[SourceSplit]]:
        """The enumerator's state and every open split. Call it only while no reader runs."""
        with self._calling():
            for reader, share in enumerate(self._shares):
                share.delivered = list(unfinished[reader])
            unread = self._handed_back | {split.split_id for share in self._shares for split in share.waiting}
            if ended and unread:
                raise SeaTunnelError(f"its readers ended without reading the split {min(unread)!r}.")
            splits = [split for share in self._shares for split in share.delivered + share.waiting]
            return self._enumerator.snapshot_state(), splits

    def notify_complete(self, epoch: int) -> None:
        """Tell the enumerator that an epoch is committed."""
        with self._calling():
            self._enumerator.notify_checkpoint_complete(epoch)

    def close(self) -> None:
        """Close the enumerator."""
        with self._calling():
            self._enumerator.close()

    @contextmanager
    def _calling(self) -> Iterator[None]:
        with self._lock, self.step.blamed():
            yield
