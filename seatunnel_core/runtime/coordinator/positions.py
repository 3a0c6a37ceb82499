"""A source's stored position: making it, choosing it, and guarding it against a job that has changed."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from seatunnel_core.api import ConfigError, SourceSplit
from seatunnel_core.api.table_id import UNNAMED
from seatunnel_core.kit.messages import counted
from seatunnel_core.plan.plan import Plan, sources_of
from seatunnel_core.plan.step import SourceStep, Step
from seatunnel_core.plan.table_modes import has_table_modes
from seatunnel_core.runtime.coordinator.table_positions import find_moved_table, table_positions, terms_of
from seatunnel_core.runtime.log import log
from seatunnel_core.runtime.splits import SplitCoordinator
from seatunnel_core.state.records import Checkpoint, FilterDigest, Position
from seatunnel_core.state.store import StateError


def position_of(
    plan: Plan,
    splits: SplitCoordinator,
    unfinished: Mapping[int, Sequence[SourceSplit]],
    earlier: Position | None,
    *,
    ended: bool,
) -> Position:
    """Where an incremental source stands that went on from `earlier`, given what its readers have left."""
    source = splits.step
    now = filter_of(plan, source)
    if earlier:
        # It is one value's own only if every run that it was reached by demanded that value.
        held = earlier.filter.equalities if earlier.filter else {}
        now.equalities = dict(now.equalities.items() & held.items())
    state, open_splits = splits.snapshot(unfinished, ended=ended)
    with source.blamed():
        return Position(
            version=source.plugin.state_version,
            datasets=plan.position_datasets[source.id],
            enumerator=state,
            splits=open_splits,
            filter=now,
            tables=(earlier.tables if earlier else {}) | terms_of(plan, source),
        )


def starting_checkpoint(plan: Plan, stored: Checkpoint) -> Checkpoint:
    """What a run goes on from. The stored one stays until a full refresh is decided, which may fail."""
    if plan.run.starts_over:
        return Checkpoint(columns=stored.columns)
    checkpoint = stored.model_copy(deep=True)
    for source in plan.sources if plan.run.full_refresh else ():
        if not table_positions(source):  # or else only its refreshed tables are forgotten
            checkpoint.sources.pop(source.id, None)
    return checkpoint


def check_positions(plan: Plan, checkpoint: Checkpoint) -> None:
    """Raise if a stored position was made for other datasets than the job now names.

    Where each table has its own, that is left to `check_table_positions`.
    """
    incremental = {source.id: source for source in plan.sources if source.plugin.is_incremental()}
    for source_id, position in checkpoint.sources.items():
        if source_id in plan.idle_ids("source"):
            continue
        source = incremental.get(source_id)
        now = plan.position_datasets.get(source_id)
        if not (source and (now == position.datasets or table_positions(source))):
            raise _saved_for_others(plan, source_id, position.datasets, now)
        check_version(source, position.version)


def check_table_positions(plan: Plan, checkpoint: Checkpoint) -> None:
    """Raise if a table's position was made for another table or target. The plan must have connected."""
    for source in plan.sources:
        position = checkpoint.sources.get(source.id)
        if position and (moved := find_moved_table(plan, source, position)):
            raise _saved_for_others(plan, source.id, *moved)


def _saved_for_others(
    plan: Plan, source: str, before: Sequence[str], now: Sequence[str] | None
) -> StateError:
    change = f"now names {', '.join(now)}" if now is not None else "no longer keeps a position for it"
    return StateError(
        f"the position of source {source} was saved for {', '.join(before) or 'no dataset'}, "
        f"but the job {change}. To go on from it, run `seatunnel state recover --keep-position "
        f"{plan.command_arguments}`. To read everything again, run "
        f"`seatunnel state reset {plan.command_arguments}`.{obstacle_to_rereading(plan)}"
    )


def obstacle_to_rereading(plan: Plan) -> str:
    """Sentences to append to advice, if a run with no position would not read everything. Else nothing."""
    for source in plan.sources:
        try:
            source.plugin.check_full_refresh()
        except ConfigError as error:
            return f" But mind {source.label}: {error.message}"
    return ""


def adopt_positions(plan: Plan, checkpoint: Checkpoint) -> Checkpoint:
    """The checkpoint, declared to be for the job as it is now or, if it was already, for its targets too.

    So whoever moves a target is still told if what arrived there is out of date.
    """
    sources = {
        source.id: position
        if position.datasets == plan.position_datasets[source.id]
        else position.model_copy(update={"datasets": plan.position_datasets[source.id], "tables": {}})
        for source in plan.sources
        if source.plugin.is_incremental() and (position := checkpoint.sources.get(source.id))
    }
    return checkpoint.model_copy(update={"sources": sources, "trusts_targets": sources == checkpoint.sources})


def digest(text: str) -> str:
    """A short hash of some text, for storing in its place."""
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:16]


def filter_of(plan: Plan, source: SourceStep) -> FilterDigest:
    """A digest of the source's own filter, and of those of the transforms after it."""
    own = source.plugin.get_row_filter()
    filters = [step.plugin.get_row_filter() for step in plan.steps if source in sources_of(step)]
    return FilterDigest(
        text=digest("\n".join(one.text for one in filters if one)),
        # Only its own: behind a transform's filter, another sink may have had the rows.
        equalities={column: digest(value) for column, value in (own.equalities if own else {}).items()},
    )


def select_positions(plan: Plan, checkpoint: Checkpoint) -> Checkpoint:
    """The checkpoint with each source at the position for its filter as it is now, and the others parked.

    A filter that shares no row with any earlier one, as `region = 'us'` after `region = 'eu'`, has none yet.
    """
    sources = dict(checkpoint.sources)
    parked = dict(checkpoint.parked)
    for source in plan.sources:
        if _has_one_position(plan, source) or not source.plugin.is_incremental():
            continue
        known = parked.pop(source.id, [])
        if source.id in sources:
            known = [sources.pop(source.id), *known]
        now = filter_of(plan, source)
        if fitting := next((position for position in known if _may_share_rows(position, now)), None):
            sources[source.id] = fitting
        if others := [position for position in known if position is not fitting]:
            parked[source.id] = others
    return checkpoint.model_copy(update={"sources": sources, "parked": parked})


def _has_one_position(plan: Plan, source: SourceStep) -> bool:
    """A table mode follows the filter as it is now, and has its tables read again when that changes."""
    sinks = [sink for sink in plan.sinks if source in sources_of(sink)]
    is_followed = table_positions(source) and all(map(has_table_modes, sinks))
    return plan.env.shared_position or bool(is_followed)


def _may_share_rows(position: Position, now: FilterDigest) -> bool:
    earlier = position.filter.equalities if position.filter else {}
    return all(now.equalities.get(column, value) == value for column, value in earlier.items())


def warn_of_changed_filters(plan: Plan, checkpoint: Checkpoint) -> None:
    """Warn of each source that goes on from a position which was reached with another filter."""
    for source in plan.sources:
        position = None if _has_one_position(plan, source) else checkpoint.sources.get(source.id)
        if position and position.filter and position.filter.text != filter_of(plan, source).text:
            log.warning(
                "%s goes on from a position that was reached with another filter, so rows that the earlier "
                "filter left out are not read. For a position of its own, give this run another name with "
                "-n. If the position is meant to be shared, set env.job.shared_position = true.",
                source.label,
            )


def check_version(step: Step[Any], stored: int) -> None:
    """Raise if what a plugin has stored is of a later format than it knows."""
    if stored > step.plugin.state_version:
        raise StateError(f"the state of {step.label} is from a later release of that plugin. Upgrade it.")


def measure_lag(plan: Plan, checkpoint: Checkpoint) -> dict[SourceStep, int | None]:
    """Ask each source how much it has waiting after the checkpoint."""
    checkpoint = select_positions(plan, checkpoint)
    lags = {}
    for source in plan.sources:
        position = checkpoint.sources.get(source.id)
        with source.blamed():
            if position:
                lags[source] = source.plugin.get_lag(position.enumerator, position.splits)
            else:
                lags[source] = source.plugin.get_lag(None, [])
    return lags


def describe_positions(plan: Plan, checkpoint: Checkpoint) -> dict[str, str]:
    """Each stored position, by source, in words for people.

    A source of several tables has a line for each, which starts with the table's id and ": ".
    """
    words = dict.fromkeys(checkpoint.sources, "no longer in the job")
    for source in plan.sources:
        if position := checkpoint.sources.get(source.id):
            with source.blamed():
                told = source.plugin.describe_position(position.enumerator, position.splits)
            words[source.id] = told if "\n" in told else told.removeprefix(f"{UNNAMED}: ")
    return words


def describe_lag(source: SourceStep, count: int) -> str:
    """How much a source has waiting, such as "1 file" or "3 files"."""
    return counted(count, source.plugin.lag_unit)
