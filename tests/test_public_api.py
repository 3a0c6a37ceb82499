"""The manual's list of public names is the promise, so a name is added or removed there too."""

import ast
import inspect
import re
from importlib import import_module

import pytest

from docs.generate import DOCS

MODULES = [
    "seatunnel_core",
    "seatunnel_core.api",
    "seatunnel_core.spark",
    "seatunnel_core.testing",
    "seatunnel_dagster",
]
each_module = pytest.mark.parametrize("name", MODULES)


def load(name):
    if name == "seatunnel_core.spark":
        pytest.importorskip("pyspark")
    return import_module(name)


@each_module
def test_the_manual_lists_exactly_what_is_exported(name):
    rows = re.findall(r"^\| (.*?) \| (.*?) \|", (DOCS / "public-api.md").read_text(), re.MULTILINE)
    start = "[A-Z]" if name == "seatunnel_core.api" else f"`{name}`"
    listed = [word for head, names in rows if re.match(start, head) for word in re.findall(r"`(\w+)`", names)]
    assert sorted(listed) == sorted(load(name).__all__)


@each_module
def test_every_public_class_and_function_has_a_docstring_of_its_own(name):
    module = load(name)
    values = [getattr(module, member) for member in module.__all__]
    ours = [
        v
        for v in values
        if (inspect.isclass(v) or inspect.isfunction(v)) and v.__module__.startswith("seatunnel_")
    ]
    assert [v.__name__ for v in ours if not ast.get_docstring(ast.parse(inspect.getsource(v)).body[0])] == []
