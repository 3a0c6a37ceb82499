"""What a run carries from one epoch to the next."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from seatunnel_core.api import Transaction
from seatunnel_core.plan.plan import is_incremental
from seatunnel_core.plan.rules.resuming import keeps_savepoints
from seatunnel_core.plan.step import Step
from seatunnel_core.runtime.coordinator import publish
from seatunnel_core.runtime.coordinator.readers import Readers
from seatunnel_core.runtime.coordinator.session import Session
from seatunnel_core.runtime.coordinator.table_loads import with_table_loads
from seatunnel_core.runtime.log import best_effort
from seatunnel_core.state.records import Checkpoint, Report, Savepoint


class Run:
    """A job under its lease, with its sources open. `start` fills it in, and each `Epoch` moves it on."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.plan = session.plan
        self.readers = Readers(session.plan)
        self.checkpoint = Checkpoint()
        """What the next epoch goes on from."""
        self.next_epoch = session.lease.epoch + 1
        self.baselines: dict[str, dict[str, str]] = {}
        """By sink and table, a digest of each target that the job reads and then overwrites."""
        self.recovered: Report | None = None
        """The epoch of an earlier run that this one has finished."""
        self.has_committed = False
        self.resumed: Savepoint | None = None
        """What the next epoch has staged already, in earlier runs."""

    @property
    def token(self) -> int:
        """The token of the next epoch. One that is resumed keeps that which its staging is named by."""
        return self.resumed.token if self.resumed else self.session.lease.token

    def transaction(self, step: Step[Any]) -> Transaction:
        """The part that a sink, or a blocking step, has in the next epoch."""
        lease, state = self.session.lease, self.checkpoint.sinks.get(step.id)
        first_load = not (state and state.loaded and is_incremental(step))
        transaction = publish.transaction_for(step, lease.state_id, self.token, self.next_epoch, first_load)
        baselines = self.baselines.get(step.id, {}) if first_load else {}
        lineage, is_resumed = publish.lineage_of(self.plan, step), self.resumed is not None
        transaction = replace(transaction, lineage=lineage, baselines=baselines, is_resumed=is_resumed)
        if step not in self.plan.sinks:
            return transaction
        is_alone = list(self.plan.committing) == [step]
        if is_alone and not (self.plan.streaming or is_resumed or keeps_savepoints(self.plan)):
            transaction = replace(transaction, may_be_lost=True)
        return with_table_loads(self.plan, self.checkpoint, step, transaction)

    def follow_tables(self) -> None:
        """Bring the plan's tables up to date. Those of a change stream change as its epochs commit."""
        if any(list(source.plugin.get_tables()) != source.output_tables for source in self.plan.sources):
            self.plan.resolve_tables(connect=False)

    def close(self) -> None:
        """Close the sources, and leave the plan with the tables as they were committed."""
        if self.has_committed and self.checkpoint.sources:
            with best_effort("describe the tables as the run has left them"):
                self.follow_tables()
        self.readers.close()
