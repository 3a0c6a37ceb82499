"""Proves that each target goes on from the job's last commit. See "Continuity" in docs/guarantees.md.

The comparisons go by epochs, which rise only when a commit is decided. So a refusal lasts, however often
the job is run.
"""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping

from seatunnel_core.api import Guarantee, RowKind, TableId, Transaction
from seatunnel_core.api.continuity import Contents, Marker, TargetStatus
from seatunnel_core.kit import TableMode
from seatunnel_core.plan.plan import Plan, is_incremental, sources_of, starts_tables_alone
from seatunnel_core.plan.rules.checks import overwrites
from seatunnel_core.plan.step import SinkStep
from seatunnel_core.runtime.coordinator.positions import obstacle_to_rereading
from seatunnel_core.runtime.coordinator.session import Session
from seatunnel_core.runtime.log import log
from seatunnel_core.state.records import Checkpoint, LoadedTable, SinkState
from seatunnel_core.state.store import StateError

_LANDING_ADVICE = "If a consumer takes the rows away, set env.job.landing = true."


def check_continuity(
    session: Session, checkpoint: Checkpoint, sink: SinkStep, transaction: Transaction, *, at_gate: bool
) -> Targets:
    """Raise unless the sink's targets go on from the checkpoint. Returns them as they were found."""
    plan = session.plan
    state = checkpoint.sinks.get(sink.id) or SinkState()
    targets = Targets(plan, sink, transaction)
    if plan.run.starts_over or checkpoint.trusts_targets or not is_incremental(sink):
        return targets
    # A sink that does not stage has by then added this epoch's rows, or deleted the last one.
    shows_own_rows = at_gate and sink.plugin.get_capabilities().guarantee is not Guarantee.EXACTLY_ONCE
    try:
        targets.check_state_is_current()
        if (state.loaded or not session.lease.is_reset) and not shows_own_rows:
            targets.check_no_other_life(state.other_lives)
        targets.check_loaded(state.tables, may_be_empty=shows_own_rows)
    except StateError:
        session.check_lease()  # the commit that we do not know may be that of a run that has taken over
        raise
    return targets


def _is_replaced(known: LoadedTable, status: TargetStatus) -> bool:
    """Whether it is another table beside the same markers. After a restore of both, the markers tell."""
    if not (known.identity and status.identity):
        return False
    (table, markers), (table_now, markers_now) = known.identity, status.identity
    return markers_now == markers and table_now != table


class Targets:
    """One sink's targets, as the sink finds them at the moment when this is made."""

    def __init__(self, plan: Plan, sink: SinkStep, transaction: Transaction) -> None:
        self._plan = plan
        self._sink = sink
        self._transaction = transaction
        with sink.blamed():
            self._statuses: Mapping[TableId, TargetStatus] = sink.plugin.inspect_targets(transaction)
            self._modes = {table.id: sink.plugin.get_table_mode(table) for table in sink.input_tables}

    def own_markers(self) -> list[Marker]:
        """The markers that this life of the job's state has left."""
        return [marker for status in self._statuses.values() for marker in self._own(status)]

    def check_state_is_current(self) -> None:
        """Raise if a target holds a commit that the state has never decided."""
        for status in self._statuses.values():
            if (epoch := self._epoch_of(status)) >= self._transaction.epoch:
                raise self._refusal(
                    f"{status.name} holds epoch {epoch} of this job, but the job's state ends at epoch "
                    f"{self._transaction.epoch - 1}, as after the state was restored from a backup. "
                    "Going on would repeat rows. Put the current state back",
                    "go on and accept the repeats",
                )

    def other_lives(self) -> list[str]:
        """The scopes under which this job has loaded the targets with another state, reset or lost."""
        scopes = {marker.scope for status in self._statuses.values() for marker in status.markers or ()}
        return sorted(scopes - {self._transaction.scope})

    def check_no_other_life(self, known: Collection[str]) -> None:
        """Raise if this job has filled a target with a state that this one has not heard of."""
        for table, status in self._statuses.items():
            if self._is_reloaded(table) and (self._plan.run.full_refresh or self._modes.get(table)):
                continue
            scopes = {marker.scope for marker in status.markers or ()} - {self._transaction.scope, *known}
            if scopes and status.contents is Contents.ROWS and not self._can_load_again(status):
                raise self._refusal(
                    f"{status.name} holds rows that this job has loaded with another state, as when the "
                    "state is lost, replaced, or looked for in another place. Going on would repeat or miss "
                    "rows. Put that state back, or point SEATUNNEL_STATE_DIR at it",
                    "go on and keep the rows that are there",
                )

    def check_loaded(self, loaded: dict[str, LoadedTable], *, may_be_empty: bool) -> None:
        """Raise if a target has lost what was committed. What is only warned of is taken out of `loaded`."""
        for table, status in self._statuses.items():
            if (known := loaded.get(str(table))) is None:
                continue
            epoch = self._epoch_of(status)
            is_reloaded = self._is_reloaded(table)
            if is_reloaded and not status.shares_markers:
                continue
            if status.markers and epoch < known.epoch:  # with none of its own, those of an earlier life
                raise self._gap(
                    f"{status.name} ends at epoch {epoch} of this job, which has committed epoch "
                    f"{known.epoch} to it, as after the target was restored from a backup"
                )
            if self._plan.env.landing or is_reloaded:
                continue
            if status.contents is Contents.MISSING:
                loss, is_fatal = "is gone", self._is_whole(status)
            elif status.markers is not None and not epoch and known.epoch:
                loss, is_fatal = "has no marker of those commits any more", self._is_whole(status)
            elif status.lacks_last_commit and known.epoch:
                loss = "has lost rows of the last commit, as after a restore or another job's overwrite"
                is_fatal = self._is_whole(status)
            elif _is_replaced(known, status):
                loss, is_fatal = "has been made anew, as when it is restored alone", self._is_whole(status)
            elif status.contents is Contents.EMPTY and known.has_rows and not may_be_empty:
                loss, is_fatal = "has been emptied", self._is_mirror(status)
            else:
                continue
            fault = f"this job has committed rows to {status.name}, which {loss}"
            if is_fatal:
                refusal = self._gap(fault)
                if starts_tables_alone(self._sink):
                    flag = shlex.join(["--table", str(table)])
                    refusal.message += f" To load this table alone, add {flag} to the full refresh."
                refusal.message += f" {_LANDING_ADVICE}"
                raise refusal
            log.warning(
                "%s: %s. It gets only new rows. To load all again, run %s %s",
                *(self._sink.label, fault, self._full_refresh(), _LANDING_ADVICE),
            )
            del loaded[str(table)]

    def needs_a_last_look(self) -> bool:
        """Whether only a look after the commit can tell all that the targets must show from then on."""
        statuses = self._statuses.values()
        starts = self._transaction.first_load or self._transaction.starting
        is_created = starts or any(s.contents is Contents.MISSING for s in statuses)
        return bool(statuses and (is_created or any(map(self._is_whole, statuses))))

    def after_commit(self, loaded: Mapping[str, LoadedTable], written: set[str]) -> dict[str, LoadedTable]:
        """What the targets must show once this transaction has published rows of the `written` tables."""
        expected = dict(loaded)
        for table, status in self._statuses.items():
            identity = None if self._transaction.starts(table) else status.identity  # which may replace it
            if str(table) in written:
                epoch = 0 if status.markers is None else self._transaction.epoch
                expected[str(table)] = LoadedTable(epoch=epoch, identity=identity)
            elif known := loaded.get(str(table)):  # it may be emptied, since a truncate has no rows
                expected[str(table)] = LoadedTable(epoch=known.epoch, identity=identity)
        return expected

    def as_loaded(self) -> dict[str, LoadedTable]:
        """What the targets show now, for later runs to hold them to."""
        return {
            str(table): LoadedTable(
                epoch=0 if status.lacks_last_commit else self._epoch_of(status),
                has_rows=status.contents is Contents.ROWS and self._is_whole(status),
                identity=status.identity,
            )
            for table, status in self._statuses.items()
            if status.contents is not Contents.MISSING
        }

    def _is_reloaded(self, table: TableId) -> bool:
        """Whether the epoch makes the target anew, so that nothing that it has lost matters."""
        transaction = self._transaction
        if self._plan.run.full_refresh and transaction.starts(table):
            return True
        if mode := self._modes.get(table):
            return mode is TableMode.mirror and str(table) in transaction.whole
        return str(table) in transaction.starting and overwrites(self._sink)

    def _own(self, status: TargetStatus) -> list[Marker]:
        return [marker for marker in status.markers or () if marker.scope == self._transaction.scope]

    def _epoch_of(self, status: TargetStatus) -> int:
        return max((marker.epoch for marker in self._own(status)), default=0)

    def _is_whole(self, status: TargetStatus) -> bool:
        is_meant = status.is_keyed or overwrites(self._sink) or self._is_mirror(status)
        return is_meant and is_incremental(self._sink)

    def _is_mirror(self, status: TargetStatus) -> bool:
        return (status.is_keyed or status.applies_deletes) and self._carries_changes()

    def _carries_changes(self) -> bool:
        return any(RowKind.DELETE in source.plugin.get_row_kinds() for source in sources_of(self._sink))

    def _can_load_again(self, status: TargetStatus) -> bool:
        """Whether reading from this state's position leaves the target right.

        An overwrite may not: the source need no longer have what was loaded before.
        """
        starts_late = any(source.plugin.starts_from_now() for source in sources_of(self._sink))
        is_replaced = overwrites(self._sink) and self._transaction.first_load
        return status.is_keyed and not (starts_late or is_replaced or self._carries_changes())

    def _gap(self, fault: str) -> StateError:
        return self._refusal(
            f"{fault}. Going on would leave a gap. Put the current target back", "go on and accept the gap"
        )

    def _refusal(self, fault: str, going_on: str) -> StateError:
        error = StateError(
            f"{fault}. To load all that the source has, over what the sinks hold where they can be "
            f"overwritten, run {self._full_refresh()} To {going_on}, run "
            f"`seatunnel state recover --keep-position {self._plan.command_arguments}`."
        )
        self._sink.attribute(error)
        return error

    def _full_refresh(self) -> str:
        """The end of a sentence that advises one."""
        command = f"seatunnel run --full-refresh {self._plan.command_arguments}"
        return f"`{command}`.{obstacle_to_rereading(self._plan)}"
