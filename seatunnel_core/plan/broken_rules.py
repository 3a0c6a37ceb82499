"""The one error that tells of all the rules which an epoch has broken."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from seatunnel_core.api import DataError, Guarantee, TableId
from seatunnel_core.kit import Verdict
from seatunnel_core.kit.messages import readable
from seatunnel_core.kit.rules import Finding, JudgesRules
from seatunnel_core.plan.plan import Plan
from seatunnel_core.plan.step import SinkStep


def judging_sinks(plan: Plan) -> list[SinkStep]:
    """The sinks that judge their rules over a whole epoch."""
    return [sink for sink in plan.sinks if isinstance(sink.plugin, JudgesRules)]


def unstaged_sinks(plan: Plan) -> list[SinkStep]:
    """The sinks whose targets may get rows before the gate."""
    exact = Guarantee.EXACTLY_ONCE
    return [sink for sink in plan.sinks if sink.plugin.get_capabilities().guarantee is not exact]


class BrokenRulesError(DataError):
    """Has a line for each broken rule, and then what that means for the targets. It blames the first rule."""

    def __init__(self, plan: Plan, findings: Sequence[tuple[SinkStep, Finding]]) -> None:
        super().__init__("")
        self._plan = plan
        self._findings = findings
        self._tell(findings, "Nothing of this epoch" if plan.streaming else "Nothing")

    def __reduce__(self) -> tuple[object, ...]:
        """Another process gets a plain DataError, since a plan cannot be pickled."""
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return DataError, (self.message,), public

    def narrow_to(self, tables: Collection[TableId]) -> None:
        """Speak only of these tables, since the job goes on without them."""
        self._tell([pair for pair in self._findings if pair[1].table in tables], "Nothing of this table")

    def _tell(self, findings: Sequence[tuple[SinkStep, Finding]], nothing: str) -> None:
        broken = [(sink, finding) for sink, finding in findings if finding.fault]
        sink, first = broken[0]
        self.step, self.rule, self.option = sink.id, first.rule, first.option
        self.table = first.table if first.is_tables_own else None
        self.location = sink.block.options.locate([first.option or ""])
        lines = list(dict.fromkeys(_line(*pair) for pair in broken))
        lines[0] = lines[0].removeprefix(f"{self.location}: ")
        advice = "Correct the data at its source, or change the rule, and run the job again."
        self.message = self._plan.secrets.mask("\n".join([*lines, f"{self._outcome(nothing)} {advice}"]))
        self.args = (self.message,)
        self.verdicts = [
            Verdict(
                sink.id, str(found.table), found.rule, readable(found.fault), found.rows, tuple(found.places)
            )
            for sink, found in findings
        ]

    def _outcome(self, nothing: str) -> str:
        if not (unstaged := [sink.label for sink in unstaged_sinks(self._plan)]):
            return f"{nothing} was published, and the targets are as they were."
        verb = "writes" if len(unstaged) == 1 else "write"
        return (
            f"{nothing} was committed, but {' and '.join(unstaged)} {verb} at once, and may have written "
            "some rows. Any other target is as it was."
        )


def _line(sink: SinkStep, finding: Finding) -> str:
    places = list(finding.places)
    if places and (more := (finding.rows or 0) - len(places)) > 0:
        places.append(f"and {more:,} more")
    where = f": {'; '.join(places)}" if places else ""
    return f"{sink.block.options.locate([finding.option or ''])}: {sink.label}: {finding.fault}{where}."
