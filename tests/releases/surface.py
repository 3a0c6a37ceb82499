"""Describes the public surface of whichever seatunnel-dagster it imports.

A surface maps each subject, such as a parameter or an option, to the facts that hold of it. A later
release may add subjects and facts. It may drop none, and may ask for nothing more: see `broken_promises`.

    python surface.py FOLDER_OF_EXAMPLE_JOBS
"""

import ast
import dataclasses
import enum
import functools
import inspect
import itertools
import json
import re
import sys
import tempfile
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path
from typing import get_args, get_type_hints

import dagster as dg
import pydantic
import typer

from seatunnel_core.api.options import bare_type, choices, is_options
from seatunnel_core.cli.app import app
from seatunnel_core.plan.building.per_table import PerTableOptions
from seatunnel_core.plan.building.wiring import WiringOptions
from seatunnel_core.plan.options.env import EnvOptions
from seatunnel_core.transforms.sql.zeta import expressions
from seatunnel_dagster import build_definitions

MODULES = (
    "seatunnel_core",
    "seatunnel_core.api",
    "seatunnel_core.spark",
    "seatunnel_core.testing",
    "seatunnel_dagster",
)
NOT_PUBLIC = (
    *("create_blocking_operator", "inspect_targets", "lineage", "get_row_filter", "starts_from_now"),
    *("accept_raw", "write_raw", "get_raw_encoding", "raw_tables", "needs_window", "replaces_by_key"),
    *(
        "path_options",
        "template_options",
        "options_to_overwrite",
        "is_folder",
        "local_path",
        "column_changes",
    ),
    *(
        "is_acknowledged",
        "is_filtered_out",
        "take_baselines",
        "baselines",
        "acknowledge",
        "prepare_acknowledgement",
        "bench",
        "model_config",
        "model_post_init",
    ),
)
REQUIRED = "required"
NOT_INSTALLED = "its driver is not installed"
INSIDE = " > "
"""Between a subject and a part of it."""


def describe(example_jobs):
    surface = {}
    for subject, facts in (*python_names(), *command_line(), *job_files(), *dagster_names(example_jobs)):
        surface.setdefault(subject, []).extend(facts)
    return {subject: sorted(set(facts)) for subject, facts in sorted(surface.items())}


def broken_promises(released, today):
    """A line for each thing that a program or job file could rely on in `released`, and cannot `today`."""
    broken = []
    for subject, facts in released.items():
        if NOT_INSTALLED in today.get(subject.partition(INSIDE)[0], ()):
            continue
        if subject not in today:
            broken.append(f"{subject} is gone")
        else:
            broken += [
                f"{subject} no longer has: {fact}"
                for fact in facts
                if fact not in (*today[subject], REQUIRED)
            ]
    for subject, facts in today.items():
        owner = subject.rpartition(INSIDE)[0]
        if REQUIRED in facts and owner in released and REQUIRED not in released.get(subject, ()):
            broken.append(f"{subject} is now required")
    return broken


# Python


def python_names():
    for module_name in MODULES:
        try:
            module = import_module(module_name)
            values = {name: getattr(module, name) for name in module.__all__}
        except ModuleNotFoundError:
            yield module_name, [NOT_INSTALLED]
            continue
        for name, value in values.items():
            subject = f"{module_name}{INSIDE}{name}"
            yield subject, []
            if inspect.isclass(value) and _is_ours(value):
                yield from _class(subject, value)
            elif inspect.isfunction(value):
                yield from _parameters(subject, value)


def _is_ours(value):
    return value.__module__.startswith("seatunnel_")


def _class(subject, cls):
    exported = import_module("seatunnel_core.api").__all__
    bases = [base for base in cls.__mro__[1:] if base.__name__ in exported or base.__module__ == "builtins"]
    yield subject, [f"is a {base.__name__}" for base in bases if base is not object]
    if issubclass(cls, enum.Enum):
        yield subject, [f"member {name} = {member.value!r}" for name, member in cls.__members__.items()]
        return
    if issubclass(cls, pydantic.BaseModel):
        for name, field in cls.model_fields.items():
            yield f"{subject}{INSIDE}{name}", [REQUIRED] if field.is_required() else _default(field.default)
    elif inspect.isfunction(cls.__init__) and (_is_ours(cls.__init__) or dataclasses.is_dataclass(cls)):
        yield f"{subject}{INSIDE}()", []
        yield from _parameters(f"{subject}{INSIDE}()", cls.__init__)

    owners = list(filter(_is_ours, cls.__mro__))
    provisional = {name for owner in owners for name in _provisional_names(owner)}
    for owner in owners:
        for name in {*vars(owner), *inspect.get_annotations(owner)} - provisional:
            if name.startswith("_") or name in NOT_PUBLIC:
                continue
            member = getattr(cls, name, None)
            yield f"{subject}{INSIDE}{name}", [REQUIRED] * getattr(member, "__isabstractmethod__", False)
            if inspect.isfunction(member) or inspect.ismethod(member):
                yield from _parameters(f"{subject}{INSIDE}{name}", member)


@functools.cache
def _provisional_names(cls):
    """The methods and fields whose docstrings say that they are no promise."""
    members = ast.parse(inspect.getsource(cls)).body[0].body
    names = set()
    for member, following in itertools.zip_longest(members, members[1:]):
        if isinstance(member, ast.FunctionDef) and (ast.get_docstring(member) or "").startswith(
            "Provisional"
        ):
            names.add(member.name)
        elif (
            isinstance(member, ast.AnnAssign)
            and following
            and ast.unparse(following)[1:].startswith("Provisional")
        ):
            names.add(member.target.id)
    return names


def _parameters(subject, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield subject, [f"takes {parameter.kind.description} arguments"]
            continue
        facts = [REQUIRED] if parameter.default is parameter.empty else _default(parameter.default)
        if parameter.kind is not parameter.KEYWORD_ONLY:
            facts.append(f"position {position}")
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            facts.append("keyword")
        yield f"{subject}{INSIDE}{parameter.name}", facts


def _default(value):
    """None means that the code decides, and an object's text may change."""
    if isinstance(value, enum.Enum):
        return [f"default {value.name}"]
    if isinstance(value, list) and value:
        return [f"default {json.dumps(value, default=str)}"]
    return [f"default {value}"] if isinstance(value, str | int | float) else []


# The command


def command_line(subject="seatunnel", command=None):
    command = command or typer.main.get_command(app)
    yield subject, []
    for position, parameter in enumerate(command.params):
        is_flag = parameter.opts[0].startswith("-")
        name = max(parameter.opts, key=len) if is_flag else f"argument {position}"
        facts = [REQUIRED] if parameter.required else _default(parameter.default)
        facts += [f"spelled {flag}" for flag in parameter.opts if is_flag and flag != name]
        facts += [f"choice {word}" for word in choices(get_type_hints(command.callback)[parameter.name])]
        yield f"{subject}{INSIDE}{name}", facts
    for name, inner in getattr(command, "commands", {}).items():
        yield from command_line(f"{subject}{INSIDE}{name}", inner)


# Job files


def job_files():
    yield from _options("env", EnvOptions)
    yield from _options("every plugin", WiringOptions)
    yield from _options("every transform", PerTableOptions)
    for point in distribution("seatunnel-dagster").entry_points:
        if point.group in ("seatunnel.sources", "seatunnel.transforms", "seatunnel.sinks"):
            subject = f"{point.group.removeprefix('seatunnel.').removesuffix('s')} {point.name}"
            try:
                yield from _options(subject, point.load().options_class)
            except ModuleNotFoundError:
                yield subject, [NOT_INSTALLED]
    yield "extras", distribution("seatunnel-dagster").metadata.get_all("Provides-Extra")
    yield "SQL functions", [*expressions.FUNCTIONS, *expressions.AGGREGATES]
    for package in ("seatunnel_core", "seatunnel_dagster"):
        for file in Path(import_module(package).__file__).parent.rglob("*.py"):
            yield "environment variables", re.findall(r'"(SEATUNNEL_[A-Z_]+)"', file.read_text("utf-8"))


def _options(subject, options, above=()):
    """A refused option may come to be accepted, and an accepted one may gain an effect."""
    yield subject, []
    for key in options.unsupported:
        yield f"{subject}{INSIDE}{key}", []
    for key in options.ignored:
        yield f"{subject}{INSIDE}{key}", ["accepted"]
    for key, target in options.aliases.items():
        yield f"{subject}{INSIDE}{key}", ["accepted", f"means {target}"]
    for key, field in options.fields_by_key().items():
        wanted = bare_type(field.annotation)
        member = next(
            (bare_type(inner) for inner in get_args(wanted) if is_options(inner) or choices(inner)), wanted
        )
        facts = [REQUIRED] if field.is_required() else _default(field.default)
        facts += ["accepted", "has an effect", *(f"choice {word}" for word in choices(member))]
        yield f"{subject}{INSIDE}{key}", facts
        if is_options(member) and member not in (*above, options):
            yield from _options(f"{subject}{INSIDE}{key}", member, (*above, options))


# Dagster


def dagster_names(example_jobs):
    yield from _definitions("examples", build_definitions(example_jobs))
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "spread.conf")
        job.write_text(
            "env { dagster.fan_out = true }\nsource { FakeSource { schema.fields { n = int } } }\n"
            "sink { LocalFile { path = out } }"
        )
        yield from _definitions("a fan-out", build_definitions(job))


def _definitions(subject, definitions):
    graph = definitions.resolve_asset_graph()
    yield f"{subject}{INSIDE}assets", [key.to_user_string() for key in graph.get_all_asset_keys()]
    yield f"{subject}{INSIDE}checks", [key.to_user_string() for key in graph.asset_check_keys]
    yield f"{subject}{INSIDE}schedules", [schedule.name for schedule in definitions.schedules or ()]
    yield f"{subject}{INSIDE}sensors", [sensor.name for sensor in definitions.sensors or ()]
    for job in definitions.resolve_all_job_defs():
        if not job.name.startswith("__"):
            ops = [node.name for node in job.all_node_defs if isinstance(node, dg.OpDefinition)]
            steps = [str(handle) for handle in job.graph.iterate_node_handles()]
            yield (
                f"{subject}{INSIDE}job {job.name}",
                [*(f"op {op}" for op in ops), *(f"step {s}" for s in steps)],
            )


if __name__ == "__main__":
    print(json.dumps(describe(sys.argv[1])))
