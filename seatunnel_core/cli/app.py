"""The subcommands and their arguments."""

from __future__ import annotations

import enum
import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from seatunnel_core.cli.terminal import reporting, say

if TYPE_CHECKING:
    from seatunnel_core.service import Plan

app = typer.Typer(
    help="Run SeaTunnel job files: source, transform, sink.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
state_app = typer.Typer(help="Look at or repair a job's positions and pending commits.", no_args_is_help=True)
app.add_typer(state_app, name="state")

Config = Annotated[Path, typer.Option("-c", "--config", metavar="FILE", help="The job file.")]
Variables = Annotated[
    list[str] | None, typer.Option("-i", "--variable", metavar="K=V", help="A job variable. Repeatable.")
]
Name = Annotated[str | None, typer.Option("-n", "--name", help="The job's name, which its state goes by.")]
Partition = Annotated[str | None, typer.Option(metavar="KEY", help="A partition, such as 2026-01-31.")]


Tables = Annotated[
    list[str] | None, typer.Option("--table", metavar="NAME", help="Only this table. Repeatable.")
]


class EngineName(enum.StrEnum):
    """The values of `--engine`."""

    local = "local"
    processes = "processes"
    spark = "spark"
    flink = "flink"


Engine = Annotated[EngineName | None, typer.Option(help="Where subtasks run, in the place of env.engine.")]
Master = Annotated[str | None, typer.Option(metavar="ADDRESS", help="The Spark or Flink cluster.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("seatunnel-dagster"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    config: Config,
    variable: Variables = None,
    name: Name = None,
    engine: Engine = None,
    master: Master = None,
    partition: Partition = None,
    full_refresh: Annotated[
        bool, typer.Option("--full-refresh", help="Read from the beginning, and replace what the sinks hold.")
    ] = False,
    table: Tables = None,
) -> None:
    """Run a job without Dagster. Data goes to stdout; progress and errors go to stderr."""
    with reporting():
        from seatunnel_core.cli.run import run_command

        run_command(_plan(config, variable, name, partition, full_refresh, engine, master), table or ())


@app.command()
def receive(config: Config, variable: Variables = None, name: Name = None) -> None:
    """Spool what a stream's Socket sources send, until stopped, for its Dagster runs to read."""
    with reporting():
        from seatunnel_core.cli.run import receive_command

        receive_command(_plan(config, variable, name))


@app.command()
def check(
    config: Config,
    variable: Variables = None,
    name: Name = None,
    engine: Engine = None,
    master: Master = None,
    partition: Partition = None,
    connect: Annotated[bool, typer.Option("--connect", help="Also read schemas and a few rows.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning about the file.")] = False,
) -> None:
    """Validate a job and print its plan. Never writes."""
    with reporting():
        from seatunnel_core.cli.check import check_command
        from seatunnel_core.service import FIRST_PARTITION

        plan = _plan(config, variable, name, partition or FIRST_PARTITION, engine=engine, master=master)
        check_command(plan, connect=connect)
        if strict and plan.warnings:
            say("error: with --strict, a warning is an error. Correct the job file.")
            raise typer.Exit(1)


@app.command()
def verify(
    config: Config,
    variable: Variables = None,
    name: Name = None,
    partition: Partition = None,
    table: Tables = None,
    repair: Annotated[bool, typer.Option("--repair", help="Mend the rows that are wrong.")] = False,
) -> None:
    """Compare a job's targets with what it would give now. Exits 1 unless they are equal."""
    with reporting():
        from seatunnel_core.cli.verify import verify_command

        if not verify_command(_plan(config, variable, name, partition), table or (), repair=repair):
            raise typer.Exit(1)


@app.command()
def shade(
    config: Config,
    variable: Variables = None,
    decrypt: Annotated[bool, typer.Option("--decrypt", help="Decode them instead.")] = False,
) -> None:
    """Print a job as JSON, with its credentials encoded as `shade.identifier` says."""
    with reporting():
        from seatunnel_core.cli.shade import shade_command

        shade_command(config, _variables(variable), decrypt=decrypt)


@app.command()
def plugins(name: Annotated[str | None, typer.Argument(help="Show this plugin's options.")] = None) -> None:
    """List the installed plugins, or one plugin's options."""
    with reporting():
        from seatunnel_core.cli.plugins import list_plugins, show_plugin

        if name:
            show_plugin(name)
        else:
            list_plugins()


@app.command()
def schema() -> None:
    """Print the JSON Schema of job files, for the installed plugins."""
    with reporting():
        from seatunnel_core.cli.schema import schema_command

        schema_command()


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put it.")]) -> None:
    """Make a Dagster project with a working job."""
    with reporting():
        from seatunnel_core.cli.init import init_command

        init_command(folder)


@app.command()
def new_connector(
    name: Annotated[str, typer.Argument(help="Its name in job files, such as Weather.")],
) -> None:
    """Make a package with a working source and sink, and their tests."""
    with reporting():
        from seatunnel_core.cli.init import new_connector_command

        new_connector_command(name)


@app.command()
def install_flink() -> None:
    """Install PyFlink for `--engine flink`, in an environment of its own inside this one."""
    with reporting():
        from seatunnel_core.engines import installation

        say(f"PyFlink is in {installation.install_flink()}")


@state_app.command()
def show(config: Config, variable: Variables = None, name: Name = None, partition: Partition = None) -> None:
    """Print the job's lease, positions and pending commit."""
    with reporting():
        from seatunnel_core.cli.state import show_state

        show_state(_plan(config, variable, name, partition))


@state_app.command()
def recover(
    config: Config,
    variable: Variables = None,
    name: Name = None,
    partition: Partition = None,
    abandon: Annotated[bool, typer.Option("--abandon", help="Drop the pending commit instead.")] = False,
    keep_position: Annotated[
        bool, typer.Option("--keep-position", help="Go on, though the datasets or the targets changed.")
    ] = False,
) -> None:
    """Finish a pending commit and clear away staging, without loading anything new."""
    with reporting():
        from seatunnel_core.cli.state import recover_state

        recover_state(_plan(config, variable, name, partition), abandon=abandon, keep_position=keep_position)


@state_app.command("set")
def set_cursor(
    config: Config,
    table: Annotated[list[str], typer.Option("--table", metavar="NAME", help="The table. Repeatable.")],
    cursor: Annotated[str, typer.Option(metavar="VALUE", help="The least value that the next run reads.")],
    variable: Variables = None,
    name: Name = None,
) -> None:
    """Move one table's cursor, so that the next run reads its rows from there on."""
    with reporting():
        from seatunnel_core.cli.state import set_state

        set_state(_plan(config, variable, name), table, cursor)


@state_app.command()
def reset(config: Config, variable: Variables = None, name: Name = None, partition: Partition = None) -> None:
    """Forget the job's positions, so that the next run starts from the beginning."""
    with reporting():
        from seatunnel_core.cli.state import reset_state

        reset_state(_plan(config, variable, name, partition))


def _variables(assignments: list[str] | None) -> dict[str, str]:
    from seatunnel_core.config.variables import parse_assignments

    try:
        return parse_assignments(assignments or [])
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="-i") from None


def _plan(
    config: Path,
    assignments: list[str] | None,
    name: str | None,
    partition: str | None = None,
    full_refresh: bool = False,
    engine: EngineName | None = None,
    master: str | None = None,
) -> Plan:
    from seatunnel_core.service import Settings, plan_job

    settings = Settings(partition, full_refresh, engine and engine.value, master)
    plan = plan_job(config, _variables(assignments), name, settings)
    gc.freeze()
    gc.enable()  # `main` turned it off for the start-up, which ends here
    return plan
