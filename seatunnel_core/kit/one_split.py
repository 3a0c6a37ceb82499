"""The enumerator of a source whose rows must all keep their order."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from seatunnel_core.api import EnumeratorContext, Json, SourceSplit, SourceSplitEnumerator


class OneSplit(SourceSplitEnumerator):
    """Gives reader 0 the split that holds the whole position. `first` makes it for a job that has none."""

    def __init__(self, context: EnumeratorContext, first: Callable[[], SourceSplit]) -> None:
        self._context = context
        self._first = first
        self._has_begun = False

    def run(self) -> None:
        if not self._has_begun:
            self.add_splits_back([self._first()])

    def register_reader(self, reader: int) -> None:
        self._context.signal_no_more_splits(reader)  # it is assigned before a reader polls

    def add_splits_back(self, splits: Sequence[SourceSplit]) -> None:
        for split in splits:
            self._has_begun = True
            self._context.assign_split(0, split)

    def snapshot_state(self) -> Json:
        return {}
