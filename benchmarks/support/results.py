"""What the contenders did on a path, as Markdown and as verdicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from benchmarks.contenders.base import Contender
from benchmarks.contenders.limit import Limit
from benchmarks.contenders.ours import Ours
from benchmarks.support.measure import Usage, Verdict, typical
from benchmarks.support.routes import Route

PEAK_MB = 500
HEADER = """\
| Path | Contender | Seconds | Times ours | CPU seconds | Server's CPU seconds | Peak MB |
|---|---|--:|--:|--:|--:|--:|"""


@dataclass
class Result:
    contender: Contender
    is_tenth: bool
    problem: str | None = None
    runs: list[Usage] = field(default_factory=list)

    @property
    def usage(self) -> Usage:
        return typical(self.runs)

    def name(self, route: Route) -> str:
        return route.limit if isinstance(self.contender, Limit) else self.contender.title


def _find(results: Sequence[Result], kind: type, is_tenth: bool) -> Usage | None:
    alike = (r for r in results if isinstance(r.contender, kind) and r.is_tenth == is_tenth)
    return next((result.usage for result in alike if not result.problem), None)


def table(route: Route, results: Sequence[Result]) -> str:
    lines: list[str] = []
    for result in results:
        notes = ["a tenth of the rows" * result.is_tenth, result.problem and f"**{result.problem}**"]
        name = ", ".join(filter(None, [result.name(route), *notes]))
        if not result.runs:
            cells = [name, "", "", "", "", ""]
        else:
            usage, ours = result.usage, _find(results, Ours, result.is_tenth)
            cells = [
                name,
                f"{usage.seconds:.2f}",
                f"{usage.seconds / ours.seconds:.2f}" if ours else "",
                f"{usage.cpu_seconds:.2f}",
                f"{usage.server_cpu_seconds:.2f}" if usage.server_cpu_seconds else "",
                f"{usage.peak_mb:.0f}",
            ]
        lines.append(f"| {'' if lines else route.title} | {' | '.join(cells)} |")
    return "\n".join(lines)


def verdicts(route: Route, results: Sequence[Result]) -> Iterator[Verdict]:
    for result in results:
        contender, ours = result.contender, _find(results, Ours, result.is_tenth)
        if result.problem and isinstance(contender, Ours | Limit):
            yield Verdict(f"{route.title}, {result.name(route)}, failures", 1, 0)
        elif result.problem or not ours:
            continue
        elif not isinstance(contender, Ours):
            what = f"{route.title}, time over that of {result.name(route)}"
            allowed = route.ratio if isinstance(contender, Limit) else 1
            yield Verdict(what, ours.seconds / result.usage.seconds, allowed)
        elif not result.is_tenth:
            yield Verdict(f"{route.title}, peak MB", ours.peak_mb, PEAK_MB)
