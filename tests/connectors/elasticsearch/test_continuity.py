"""Targets and states that were emptied, restored or lost."""

from functools import partial

import pytest

from tests.connectors.elasticsearch.indexes import KEYED
from tests.support.project import Project
from tests.support.stores import (
    Increments,
    check_emptied_landing,
    check_emptied_mirror,
    check_restored_and_lost_state,
    check_table_mode_mirror,
)

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("elasticsearch")]


@pytest.mark.exhaustive
def test_a_restored_or_lost_state_is_refused(index, project):
    check_restored_and_lost_state(project, index.block(), index.ids)


def test_a_landing_index_may_be_emptied(index, server, project, caplog):
    drop = partial(server.rest, "DELETE", f"/{index.name}")
    check_emptied_landing(project, index.block(), index.ids, index.empty, drop, caplog)


def test_a_mirror_may_not_be_emptied(index, project, monkeypatch):
    check_emptied_mirror(project, monkeypatch, index.block("primary_keys = [n]"), index.empty)


def test_a_mirror_follows_whole_reads_and_cursors(index, project):
    check_table_mode_mirror(project, index.block("table_mode = mirror"), index.ids)


@pytest.mark.parametrize(
    "overwrite",
    [
        "data_save_mode = DROP_DATA",
        "table_mode = mirror",
        "per_table = [{ table = numbers, table_mode = mirror }]",
    ],
)
def test_an_overwrite_cannot_be_resumed(index, project, overwrite):
    error = project.error("Numbers {}", index.block(overwrite), env="job.resume = true")
    assert "stages an overwrite in one index" in error


def test_a_restored_or_dropped_index_is_refused(index, server, project):
    job = Increments(project, index.block(KEYED))
    job.run()
    backup = server.rest("GET", f"/{index.name}/_mapping")[index.name]
    job.run()
    server.rest("DELETE", f"/{index.name}")
    job.is_refused("is gone")
    index.create({}, {"id": 0}, mappings=backup["mappings"])
    job.is_refused("target was restored")


@pytest.mark.exhaustive
def test_a_job_that_cannot_keep_a_marker_goes_without(index, server, project):
    def deny(request):
        is_denied = request.method == "PUT" and "_mapping" in request.path
        return (403, b"{}", {}) if is_denied else server.send(request)

    with server.behind(deny) as url:
        job = Increments(project, index.block(KEYED, hosts=[url]))
        job.run()
        job.run()
    jobs = [Increments(Project(project / name), index.block(KEYED), f"job.name = {name}") for name in "ab"]
    for job in jobs * 2:  # the marker is the first one's
        job.run()
