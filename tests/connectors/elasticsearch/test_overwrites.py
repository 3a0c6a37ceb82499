"""An overwrite shows whole and at the commit, or not at all."""

import itertools
import json

import pytest

from seatunnel_core import SeaTunnelError, run_job
from tests.connectors.elasticsearch.indexes import (
    KEYED,
    ONCE,
    RETRIED,
    check_reading_and_overwriting,
    named,
    stages,
)
from tests.support.project import FAILING_ASSERT

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("elasticsearch")]


def test_an_overwrite_shows_at_the_commit_and_keeps_the_mapping(index, server, project):
    mapping = {"id": {"type": "byte"}, "name": {"type": "keyword"}}
    index.create(
        mapping,
        {"id": 1, "name": "old"},
        aliases={f"to_{index.name}": {}},
        settings={"number_of_shards": 2, "number_of_replicas": 0},
    )
    sink = index.block(f"{KEYED}, data_save_mode = DROP_DATA")
    assert "column 'id', row 2" in project.error(named("2, new", "300, new"), sink)
    assert "MAX_ROW" in project.error(named("2, new"), f"{sink}\n{FAILING_ASSERT}")
    assert (index.names(), stages(server)) == ({"1": "old"}, {})
    for number in (2, 3):
        project.run(named(f"{number}, new"), sink)
    assert list(server.documents(f"to_{index.name}")) == ["3"]
    found = server.rest("GET", f"/{index.name}*")[index.name]
    assert found["mappings"]["properties"] == mapping
    assert [found["settings"]["index"][f"number_of_{kind}"] for kind in ("shards", "replicas")] == [
        "2",
        "0",
    ]
    assert "is an alias" in project.error(
        named("4, a"), index.block("data_save_mode = DROP_DATA", index=f"to_{index.name}")
    )
    project.run(named("300, new"), index.block(f"{KEYED}, schema_save_mode = RECREATE_SCHEMA"))
    project.run(named("301, added"), index.block(KEYED))
    assert (sorted(index.ids()), stages(server)) == ([300, 301], {})
    project.run(index.block("query { term { id = 0 } }"), sink)
    assert index.ids() == []


def test_an_overwrite_whose_stage_is_deleted_midway_keeps_the_old_rows(index, server, project):
    index.create({}, {"id": 1, "name": "old"})

    def delete_the_stage(request):
        if b"second" in request.body:
            server.rest("DELETE", f"/{json.loads(request.body.splitlines()[0])['create']['_index']}")
        return server.send(request)

    with server.behind(delete_the_stage) as url:
        sink = index.block("data_save_mode = DROP_DATA, max_batch_size = 1", hosts=[url])
        assert "was deleted" in project.error(named("2, first", "3, second"), sink, env=ONCE)
    assert (index.names(), stages(server)) == ({"1": "old"}, {})


@pytest.mark.parametrize(("keys", "before"), [(KEYED, "_flush"), ("", "_flush"), ("", "_count")])
def test_a_stage_that_has_lost_a_row_replaces_nothing(index, server, project, keys, before):
    index.create({}, {"id": 1, "name": "old"})

    def lose_a_row(request):
        reply = server.send(request)
        if before in request.path and (found := stages(server)):  # either side of the decision
            [stage] = found
            server.rest("PUT", f"/{stage}/_settings", {"index.blocks.write": False})
            server.rest("POST", f"/{stage}/_refresh")
            for key in list(server.documents(stage))[1:]:
                server.rest("DELETE", f"/{stage}/_doc/{key}")
        return reply

    with server.behind(lose_a_row) as url:
        sink = index.block(f"data_save_mode = DROP_DATA, {keys}", hosts=[url])
        assert "holds 1" in project.error(named("2, a", "3, b"), sink, env=ONCE)
    for stage in stages(server):
        server.rest("DELETE", f"/{stage}")
    assert index.names() == {"1": "old"}


def test_a_subtask_that_starts_again_repeats_no_row_of_an_overwrite(index, server, project):
    requests = itertools.count()
    with server.behind(
        lambda r: None if "_bulk" in r.path and next(requests) == 1 else server.send(r)
    ) as url:
        sink = index.block("data_save_mode = DROP_DATA, max_batch_size = 1, retry = 1", hosts=[url])
        project.run(named("1, a", "2, b"), sink, env=RETRIED)
    assert sorted(index.ids()) == [1, 2]


def test_two_overwrites_at_once_leave_one_load(index, server, project):
    sink, rivals = "data_save_mode = DROP_DATA", ["rival"]

    def let_the_rival_in(request):
        if "_clone" in request.path and rivals:
            project.run(named("2, b"), index.block(sink), name=rivals.pop())
        return server.send(request)

    with server.behind(let_the_rival_in) as url:
        project.run(named("1, a"), index.block(sink, hosts=[url]), env=RETRIED)
    assert (index.ids(), rivals, stages(server)) == ([1], [], {})


@pytest.mark.exhaustive
def test_a_job_that_reads_and_overwrites_an_index_keeps_a_rivals_rows(index, server, project):
    check_reading_and_overwriting(index, server, project)


def test_a_serverless_cluster_refuses_an_overwrite_before_the_load(index, server, project):
    def serverless(request):
        assert "_bulk" not in request.path
        return (410, b"{}", {}) if "/_cluster" in request.path else server.send(request)

    with server.behind(serverless) as url:
        sink = index.block("data_save_mode = DROP_DATA", hosts=[url])
        assert "A serverless cluster" in project.error(named("1, a"), sink)


def test_an_interrupted_overwrite_is_finished_or_found_to_be_lost(index, server, project):
    index.create({}, {"id": 1, "name": "old"})
    is_down = True

    def lose_the_clone(request):
        return None if is_down and "_clone" in request.path else server.send(request)

    with server.behind(lose_the_clone) as url:
        job = project.job(
            named("2, new"), index.block(f"{KEYED}, data_save_mode = DROP_DATA", hosts=[url]), env=ONCE
        )
        with pytest.raises(SeaTunnelError, match="cannot reach"):
            run_job(job)
        is_down = False
        assert project.cli("state", "recover", "-c", job).returncode == 0
        assert index.names() == {"2": "new"}
        is_down = True
        with pytest.raises(SeaTunnelError, match="cannot reach"):
            run_job(job)
        server.rest("DELETE", f"/{next(iter(stages(server)))}")
        with pytest.raises(SeaTunnelError, match="have vanished"):
            run_job(job)
