"""A job under its lease: recovery, and the operator's repairs."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Self

from seatunnel_core.api import SeaTunnelError, TableId, Transaction
from seatunnel_core.kit.staging import CommitLostError
from seatunnel_core.plan.plan import Plan
from seatunnel_core.runtime.coordinator import publish
from seatunnel_core.runtime.coordinator.lease import HeldLease, RunIdentity
from seatunnel_core.runtime.coordinator.positions import adopt_positions, select_positions
from seatunnel_core.runtime.coordinator.publish import transaction_for
from seatunnel_core.runtime.coordinator.table_positions import rewind
from seatunnel_core.runtime.distributed.shared_folders import remove_probes
from seatunnel_core.runtime.log import best_effort, log
from seatunnel_core.runtime.subtask.spills import discard_spills
from seatunnel_core.state.ledger import LeaseLostError, Ledger
from seatunnel_core.state.records import Checkpoint, Decision
from seatunnel_core.state.store import StateError


class Session(ExitStack):
    """A job while this process holds its lease. Entering takes the lease, and leaving releases it."""

    def __init__(self, plan: Plan, ledger: Ledger, identity: RunIdentity) -> None:
        super().__init__()
        self.plan = plan
        self.ledger = ledger
        self.identity = identity

    def __enter__(self) -> Self:
        self.held = HeldLease(self.ledger, self.identity, self.plan.env)
        self.lease = self.held.lease
        self.callback(self.held.release)
        return self

    def check_lease(self) -> None:
        """Raise LeaseLostError if another run has taken the job over."""
        self.ledger.renew(self.lease, self.plan.env.lease_timeout)

    def finish(self, on_published: Callable[[Checkpoint], None] | None = None) -> Decision | None:
        """Publish the commit that is decided, a moment ago or by a run that died. Returns it, if there is
        one.

        This is step 5. `on_published` may add to the checkpoint before it is stored.
        """
        self.check_lease()  # first: a decision that is gone may have been abandoned, not finished
        if (decision := self.ledger.read().decision) is None:
            return None
        try:
            save_progress = partial(self.ledger.save, self.lease, decision)
            publish.publish(self.plan, self.lease.state_id, decision, save_progress)
            publish.acknowledge(self.plan, decision)
            if on_published:
                on_published(decision.checkpoint)
            self.ledger.complete(self.lease, decision)
        except LeaseLostError:
            raise
        except CommitLostError:
            self.ledger.abandon(self.lease)
            if on_published:  # the run that decided it, which must not report it
                raise
            log.info(
                "epoch %d was lost before it was published, so its rows are read again", decision.report.epoch
            )
            return None
        except SeaTunnelError as error:
            error.message += (
                f"\nEpoch {decision.report.epoch} is decided, and the next run will finish it. If that can "
                f"never work, drop it with `seatunnel state recover --abandon {self.plan.command_arguments}`."
            )
            raise
        return decision

    def discard_staged(self) -> None:
        """Remove what this run and older ones staged, unless a savepoint or a decision needs it.

        Either may be a later run's, which has resumed this one's load.
        """
        with best_effort("discard staged data"):
            state = self.ledger.read()
            if not (state.savepoint or state.decision):
                self._sweep()

    def drop_savepoint(self) -> None:
        """Forget an unfinished load, so that `discard_staged` takes its rows."""
        self.ledger.keep_savepoint(self.lease, None)

    def _sweep(self) -> None:
        for sink in self.plan.committing:
            transaction = transaction_for(sink, self.lease.state_id, self.lease.token, 0, first_load=False)
            with best_effort("discard staged data"), sink.blamed():
                sink.plugin.discard_staged(transaction)
        for step in self.plan.blocking_steps:
            discard_spills(
                step, transaction_for(step, self.lease.state_id, self.lease.token, 0, first_load=False)
            )
        remove_probes(self.plan, self.job_transaction(epoch=0))

    def job_transaction(self, epoch: int) -> Transaction:
        """The transaction that names the job's own files, which belong to no step."""
        return Transaction(self.lease.state_id, self.lease.token, epoch, first_load=False)

    def abandon(self) -> Decision | None:
        """Drop the waiting decision. The earlier position stands, so its rows are read again."""
        decision = self.ledger.read().decision
        self.ledger.abandon(self.lease)
        return decision

    def keep_position(self) -> None:
        """Go on from the positions, though the datasets have changed or, if they have not, the targets."""
        self.ledger.save(self.lease, adopt_positions(self.plan, self.ledger.read().checkpoint))

    def set_cursor(self, value: str) -> list[TableId]:
        """Have the next run read the tables that were asked for from this value on. Returns those tables."""
        self.finish()
        self.plan.resolve_tables(connect=True)
        checkpoint = select_positions(self.plan, self.ledger.read().checkpoint)
        tables = rewind(self.plan, checkpoint, value)
        self.ledger.save(self.lease, checkpoint)
        self.discard_staged()
        return tables

    def reset(self) -> None:
        """Forget the positions, and start a new life of the job. Refuses while a commit is pending."""
        if decision := self.ledger.read().decision:
            raise StateError(
                f"epoch {decision.report.epoch} is decided but not fully published. First finish it with "
                f"`seatunnel state recover {self.plan.command_arguments}`, or drop it by adding --abandon."
            )
        self.drop_savepoint()
        self.discard_staged()
        for source in self.plan.sources:
            with source.blamed():
                source.plugin.reset(self.lease.state_id)
        self.ledger.reset(self.lease)
