import shlex

import pytest
import yaml

from seatunnel_core import run_job
from tests.dagster_layer.reading import execute
from tests.recipes.following import SHOP, copied_amounts, correct_behind_the_cursor, save_files
from tests.test_tutorial import blocks_of

PAGE = "recipes/reloading.md"


@pytest.mark.slow
def test_the_recipe(project):
    save_files(project, PAGE)
    project.sql(SHOP)
    run_job(project / "shop.conf")
    correct_behind_the_cursor(project, 2)
    for (*_, script), amounts in zip(blocks_of(PAGE, "sh"), ([1, 2, 1], [2, 2, 1]), strict=True):
        for command in script.splitlines():
            assert project.cli(*shlex.split(command)[1:]).returncode == 0
        assert copied_amounts(project, "payment") == amounts

    correct_behind_the_cursor(project, 3)
    [(*_, config)] = blocks_of(PAGE, "yaml")
    assert execute(project, "shop", run_config=yaml.safe_load(config)).success
    assert (copied_amounts(project, "payment"), copied_amounts(project, "staff")) == ([3, 3, 1], [1, 1, 1])
