"""CSV → SQL → Parquet as a Dagster run, beside the command."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.contenders.ours import Ours
from benchmarks.scale import ROWS
from benchmarks.support.ground import Ground, Servers
from benchmarks.support.measure import Usage, Verdict, compare, measure
from benchmarks.support.routes import ROUTES, Route

_DEFINITIONS = 'from seatunnel_dagster import build_definitions\n\ndefs = build_definitions("{job}")\n'
_IN_PROCESS = """
import dagster as dg

defs = dg.Definitions.merge(defs, dg.Definitions(executor=dg.in_process_executor))
"""
_EMPTY = """
import dagster as dg

defs = dg.Definitions([dg.asset(name="empty")(lambda: None)], jobs=[dg.define_asset_job("items")])
"""


def dagster_command(job: Path, home: Path) -> list[object]:
    """From a cold start, with an instance on disk: it loads the definitions and records the run."""
    (definitions := job.with_name("definitions.py")).write_text(_DEFINITIONS.format(job=job))
    home.mkdir(exist_ok=True)
    (home / "dagster.yaml").write_text("telemetry:\n  enabled: false\n")
    launch = [Path(sys.executable).with_name("dagster"), "job", "execute", "-f", definitions, "-j", "items"]
    return ["env", f"DAGSTER_HOME={home}", "DAGSTER_DISABLE_TELEMETRY=true", *launch]


class _UnderDagster(Ours):
    def command(self, route: Route, ground: Ground) -> list[object]:
        super().command(route, ground)
        return dagster_command(ground.work / "job.conf", ground.work.with_name("dagster"))


class _InOneProcess(_UnderDagster):
    def command(self, route: Route, ground: Ground) -> list[object]:
        command = super().command(route, ground)
        with (ground.work / "definitions.py").open("a") as definitions:
            definitions.write(_IN_PROCESS)
        return command


def _empty_asset(folder: Path) -> Usage:
    """What Dagster takes by itself."""
    command = dagster_command(folder / "none.conf", folder / "empty")
    (folder / "definitions.py").write_text(_EMPTY)
    return measure(command)


def run(folder: Path) -> Iterator[Verdict]:
    route, ground = ROUTES["csv-sql-parquet"], Ground(folder, Servers(), ROWS)
    contenders = {
        "the command": Ours(),
        "dagster job execute": _UnderDagster(),
        "in one process": _InOneProcess(),
    }
    runs = {name: partial(contender.checked, route, ground) for name, contender in contenders.items()}
    runs["an empty asset"] = partial(_empty_asset, folder)
    alone, under, in_process, _ = compare(runs, rounds=3).values()
    yield Verdict("seconds that a Dagster run adds", under.seconds - alone.seconds, 5)
    yield Verdict("with the in-process executor", in_process.seconds - alone.seconds, 3)
