"""Follows the Dagster pages as a reader would."""

import re
import subprocess

import dagster as dg
import pytest

from seatunnel_dagster import build_definitions
from tests.dagster_layer.reading import counts
from tests.support.dagster_dev import environment_in, running_ui
from tests.support.project import ROOT, parquet_sink, wait_until

BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


def blocks_of(page, language=None):
    found = BLOCK.findall((ROOT / "docs" / page).read_text())
    return [block for block in found if language in (None, block[1])]


def shell(script, folder, home):
    command = ["bash", "-ec", script]
    return subprocess.run(command, cwd=folder, env=environment_in(home), capture_output=True, text=True)


def follow(project, blocks):
    """Runs the first block, which makes the project `shop`, and then the others in it. Returns its folder."""
    (*_, first), *steps = blocks
    shop = project / "shop"
    done = shell(first, project.folder, shop)
    for file, language, text in steps:
        assert done.returncode == 0, done.stderr
        if file:
            project.write(f"shop/{file}", text)
        elif language == "sh":
            done = shell(text, shop, shop)
        else:
            assert done.stdout.endswith(text)
    return shop


@pytest.mark.timeout(600)
@pytest.mark.packaging
def test_the_tutorial(project):
    *blocks, (*_, last) = blocks_of("tutorial.md")
    shop = follow(project, blocks)
    with running_ui(shop, last):
        wait_until(lambda: project.parquet("shop/data/lake/clicks") == [("/basket",)], 150)


@pytest.mark.packaging
def test_the_check_for_ci(project):
    [(*_, command)] = blocks_of("deploying.md", "sh")
    project.cli("init", ".")
    assert shell(f"{command}dg check defs", project.folder, project.folder).returncode == 0
    project.write("jobs/typo.conf", "source {\n  Jbdc {}\n}\nsink { Console {} }")
    done = shell(command, project.folder, project.folder)
    assert done.returncode == 1 and "typo.conf:2" in done.stdout + done.stderr


def test_the_python_snippets(project, monkeypatch, capsys):
    def run(text):
        names = {}
        exec(text, names)
        return names

    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("STATE_URL", "")
    monkeypatch.setenv("SHOP_PASSWORD", "open-sesame")
    source = 'Numbers { rows = 3, password = "${password:none}" }'
    project.job(source, parquet_sink("../data/lake/orders", "data_save_mode = DROP_DATA"), name="jobs/orders")
    downstream, decorator, resource, translator, op = (
        run(text) for *_, text in blocks_of("dagster-python.md", "python")
    )

    result = dg.materialize([*build_definitions("jobs").assets, downstream["order_count"]])
    assert result.output_for_node("order_count") == 3
    for names in (decorator, resource):
        result = names["defs"].resolve_implicit_global_asset_job_def().execute_in_process()
        assert counts(result) == {"data/lake/orders": 3}
    result = dg.materialize(build_definitions("jobs", translator=translator["Prefixed"]()).assets)
    assert counts(result) == {"raw/data/lake/orders": 3}
    assert op["nightly"].execute_in_process().success
    assert "{'data/lake/orders': 3}" in capsys.readouterr().out
