"""What a run may decide about its plan: which part of the job it loads."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from seatunnel_core.api import SeaTunnelError, TableId
from seatunnel_core.kit.messages import collect_warnings
from seatunnel_core.plan.step import Step


@dataclass(eq=False)
class RunScope:
    """How much of its job a run loads, and what it has found to warn of. It only ever narrows."""

    full_refresh: bool = False
    """Whether the next commit replaces what the sinks hold. It is cleared once that commit is decided."""
    asked: frozenset[tuple[str, TableId]] | None = None
    """The sources and tables behind the outputs that it was asked for. None if it was asked for all."""
    refreshed: frozenset[tuple[str, TableId]] | None = None
    """Those, and the ones that a full refresh cannot leave behind."""
    cursor: str | None = None
    """The value from which the tables that it was asked for are read again."""
    idle: set[Step[Any]] = field(default_factory=set)
    """The steps that the run goes without, since only some of the job's outputs are asked for."""
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """The sinks and tables that it was not asked for."""
    failed: dict[TableId, SeaTunnelError] = field(default_factory=dict)
    """The tables that it goes on without, each with its error."""
    warnings: list[str] = field(default_factory=list)
    """Those about the job file. With `env.strict` there must be none."""
    request_warnings: list[str] = field(default_factory=list)
    """Those about the way in which this run was asked for, which is no fault of the job file."""

    @property
    def starts_over(self) -> bool:
        """Whether it is a full refresh of the whole job, which keeps nothing of the checkpoint."""
        return self.full_refresh and self.refreshed is None

    def leave_out(self, step: Step[Any], tables: Iterable[TableId]) -> None:
        """Tell a step's plugin that the run goes without these tables too. Nothing else sets `left_out`."""
        step.plugin.left_out |= frozenset(tables)

    def consumers_of(self, step: Step[Any]) -> list[Step[Any]]:
        """The steps that read this one's rows in this run."""
        return [consumer for consumer in step.consumers if consumer not in self.idle]

    @contextmanager
    def consulting(self, step: Step[Any]) -> Iterator[None]:
        """Call a step's plugin: its errors get their line in the job file, and its warnings are kept."""
        with step.blamed(), collect_warnings() as faults:
            yield
        for fault in faults:
            step.attribute(fault)
            if str(fault) not in self.warnings:
                self.warnings.append(str(fault))
