"""Twelve paths, beside their limits and beside other tools. `--help` has the choices."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.contenders.base import Contender, Peer
from benchmarks.contenders.dlt import Dlt
from benchmarks.contenders.ingestr import Ingestr
from benchmarks.contenders.limit import Limit
from benchmarks.contenders.ours import Ours
from benchmarks.contenders.sling import Sling
from benchmarks.contenders.upstream import Upstream
from benchmarks.support import chart, isolation, results
from benchmarks.support.ground import Ground, Servers
from benchmarks.support.measure import FailedError, Verdict
from benchmarks.support.results import Result
from benchmarks.support.routes import ROUTES, Route

CONTENDERS = {
    "ours": Ours(),
    "limit": Limit(),
    "dlt": Dlt(),
    "ingestr": Ingestr(),
    "sling": Sling(),
    "upstream": Upstream(),
}
_FAR_BEHIND = 1.4
_CHART = Path(__file__).parents[1] / "docs/images/speed.svg"


def run(folder: Path) -> Iterator[Verdict]:
    """In a process of its own, which can enter a network namespace."""
    status = subprocess.run([sys.executable, "-m", __name__, f"--chart={_CHART}"]).returncode
    yield Verdict("exit status of the side-by-side run", status, 0)


def main() -> int:
    options = _options()
    chosen = [contender for name, contender in CONTENDERS.items() if name in options.contenders]
    if (peers := [c for c in chosen if isinstance(c, Peer)]) and not isolation.is_isolated():
        if not isolation.can_isolate():
            sys.exit("Peers need Linux's `unshare --net` and `ip`. Or pass: --contenders ours limit")
        _install(peers)
        os.execvp("unshare", isolation.isolated([sys.executable, *sys.orig_argv[1:]]))
    print(results.HEADER, flush=True)
    found: dict[Route, list[Result]] = {}
    with tempfile.TemporaryDirectory() as folder, Servers() as servers:
        whole, tenth = (Ground(Path(folder), servers, rows) for rows in (options.rows, options.rows // 10))
        for route in map(ROUTES.get, options.paths):
            found[route] = _race(route, chosen, whole, tenth, options)
            print(results.table(route, found[route]), flush=True)
            if options.chart:
                options.chart.write_text(chart.draw(found, options.rows), "utf-8")
    verdicts = [verdict for route, own in found.items() for verdict in results.verdicts(route, own)]
    print("", *verdicts, sep="\n")
    return not all(verdict.met for verdict in verdicts)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.side_by_side", description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--paths", nargs="+", choices=ROUTES, default=list(ROUTES))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--all-rows", action="store_true", help="for the slow peers too, not a tenth")
    parser.add_argument("--timeout", type=float, default=90, help="seconds for a run; half on a tenth")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw")
    return parser.parse_args()


def _install(peers: Sequence[Peer]) -> None:
    for peer in (peer for peer in peers if not peer.is_installed):
        print(f"installing {peer.title} in {peer.home}", file=sys.stderr)
        try:
            peer.install()
        except (OSError, subprocess.CalledProcessError) as error:
            print(error, file=sys.stderr)  # its rows will say so


def _race(
    route: Route, chosen: Sequence[Contender], whole: Ground, tenth: Ground, options: argparse.Namespace
) -> list[Result]:
    entries = [Result(c, route.name in c.slow_on and not options.all_rows, c.obstacle(route)) for c in chosen]
    for entry in entries:
        entry.is_tenth &= not entry.problem
        if isinstance(entry.contender, Peer) and not entry.contender.is_installed:
            entry.problem = "could not be installed"
    # Those who get a tenth are compared with our run on that tenth, and no time is extrapolated.
    if isinstance(chosen[0], Ours) and any(entry.is_tenth and not entry.problem for entry in entries):
        entries.append(Result(chosen[0], is_tenth=True))
    for _ in range(options.rounds):
        for entry in (entry for entry in entries if not (entry.problem or _is_far_behind(entry, entries))):
            ground, timeout = (tenth, options.timeout / 2) if entry.is_tenth else (whole, options.timeout)
            try:
                entry.runs.append(entry.contender.run(route, ground, timeout))
                entry.problem = ground.fault(route)
            except FailedError as error:
                entry.problem = str(error).partition("\n")[0]
                print(f"{entry.contender.title}, {route.title}: {error}", file=sys.stderr)
    return sorted(entries, key=lambda entry: (entry.is_tenth, not isinstance(entry.contender, Ours)))


def _is_far_behind(entry: Result, entries: Sequence[Result]) -> bool:
    """Whether it is a peer that further rounds could not bring level with us."""
    ours = (one for one in entries if isinstance(one.contender, Ours) and one.is_tenth == entry.is_tenth)
    if not (isinstance(entry.contender, Peer) and entry.runs):
        return False
    return any(one.runs and entry.usage.seconds > _FAR_BEHIND * one.usage.seconds for one in ours)


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    sys.exit(main())
