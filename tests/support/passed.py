"""A pytest plugin by which a second run, with more installed, does only what the first had to skip."""

from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--list-passed", type=Path, metavar="FILE", help="Write down the tests that pass.")
    parser.addoption("--skip-passed", type=Path, metavar="FILE", help="Leave out the tests in such a list.")


def pytest_terminal_summary(terminalreporter, config):
    if path := config.getoption("--list-passed"):
        path.write_text("".join(f"{report.nodeid}\n" for report in terminalreporter.getreports("passed")))


@pytest.hookimpl(trylast=True)  # once xdist has put each test's group into its id
def pytest_collection_modifyitems(config, items):
    if path := config.getoption("--skip-passed"):
        passed = set(path.read_text().splitlines())
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
        items[:] = [item for item in items if item.nodeid not in passed]
