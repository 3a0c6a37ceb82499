import itertools
import json

import pytest

from tests.connectors.elasticsearch.indexes import KEYED, ONCE, RETRIED, named
from tests.servers.web import Request
from tests.support.project import fixed_rows

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("elasticsearch")]


def test_changes_are_applied_by_key_and_other_fields_stay(index, project):
    index.create({}, *({"id": n, "name": "old", "other": n} for n in (1, 2, 3)))
    changes = [
        ("UPDATE_BEFORE", "1, old"),
        ("UPDATE_AFTER", "1, new"),
        ("DELETE", "2, null"),
        ("DELETE", "9, null"),
    ]
    changes += [("UPDATE_BEFORE", "3, old"), ("UPDATE_AFTER", "4, moved")]
    for env in ("read_limit.rows_per_second = 10", ""):  # a row at a time, then together
        project.run(named(*changes), index.block(KEYED), env=env)
        assert index.documents() == {
            "1": {"id": 1, "name": "new", "other": 1},
            "4": {"id": 4, "name": "moved"},
        }
    assert "cannot write the UPDATE_BEFORE" in project.error(named(*changes), index.block())


def test_an_update_removes_the_keys_that_a_map_has_lost(index, project):
    maps = ('1, { a = x, b = "2024-01-01" }', '1, { b = "no date" }')
    project.run(fixed_rows('id = int, m = "map<string, string>"', *maps), index.block(KEYED))
    assert index.documents() == {"1": {"id": 1, "m": {"b": "no date"}}}


def test_two_keys_never_share_an_id(index, project):
    source = fixed_rows("a = string, b = string", "x, y_z", "x_y, z")
    assert "column 'a', row 2" in project.error(source, index.block("primary_keys = [a, b]"))
    project.run(source, index.block('primary_keys = [a, b], key_delimiter = "/"', index=f"{index.name}_2"))
    assert set(index.server.documents(f"{index.name}_2")) == {"x/y_z", "x_y/z"}


@pytest.mark.parametrize("keys", [KEYED, ""])
def test_a_refused_document_is_a_bad_row(index, project, keys):
    index.create({"name": {"type": "integer"}})
    source = named('1, "1"', "2, private", '3, "3"', "4, private", '5, "5"')
    project.run(source, index.block(keys), env="bad_rows { path = rejected, max_count = 2 }")
    assert sorted(index.ids()) == [1, 3, 5]
    error = project.error(source, index.block(keys))
    assert "column 'name', row 2" in error and "private" not in error


def test_a_data_stream_gets_each_good_row_once(index, server, project):
    mappings = {"properties": {"n": {"type": "byte"}}}
    index.make_stream(mappings=mappings)
    numbers = [300, 1, 2, 300, 300, 3, 4, 5, 300, 6, 7, 300]
    source = fixed_rows('"@timestamp" = date, n = int', *(f'"2024-01-01", {n}' for n in numbers))
    project.run(source, index.block("max_batch_size = 5"), env="bad_rows { path = rejected }")
    assert sorted(document["n"] for document in index.documents().values()) == [1, 2, 3, 4, 5, 6, 7]
    assert "Remove primary_keys" in project.error(source, index.block("primary_keys = [n]"))


def test_throttled_items_go_again_in_order(index, server, project):
    def throttling(times):
        def answer(request):
            if "_bulk" not in request.path or next(requests) >= times:
                return server.send(request)
            rest = request.body.split(b"\n", 2)[2]
            items = (
                json.loads(server.send(Request("POST", request.path, rest, request.headers))[1])["items"]
                if rest
                else []
            )
            refused = {"update": {"status": 429, "error": {"type": "es_rejected_execution_exception"}}}
            return 200, json.dumps({"errors": True, "items": [refused, *items]}).encode(), {}

        requests = itertools.count()
        return server.behind(answer)

    with throttling(2) as url:
        project.run(named("1, first", "2, other", "1, last"), index.block(KEYED, hosts=[url]), env=ONCE)
    assert index.names() == {"1": "last", "2": "other"}
    with throttling(99) as url:
        assert "turned 1 row(s) away" in project.error(
            named("3, a"), index.block(KEYED, hosts=[url]), env=RETRIED
        )


def test_a_lost_reply_repeats_no_row_that_has_no_key(index, server, project):
    requests = itertools.count()

    def lose_the_first(request):
        reply = server.send(request)
        return None if "_bulk" in request.path and not next(requests) else reply

    with server.behind(lose_the_first) as url:
        project.run(named("1, a", "1, a"), index.block(hosts=[url]), env=ONCE)
    assert (index.ids(), next(requests)) == ([1, 1], 2)


def test_rows_name_their_index_and_its_template_gives_the_mapping(index, server, project):
    template = {
        "index_patterns": [f"{index.name}-*"],
        "template": {"mappings": {"properties": {"name": {"type": "keyword"}}}},
    }
    server.rest("PUT", f"/_index_template/{index.name}", template)
    sink = index.block(index=index.name + "-${name}")
    project.run(named("1, a", "2, b"), sink)
    found = server.rest("GET", f"/{index.name}-*")
    assert {name: one["mappings"]["properties"]["name"] for name, one in found.items()} == {
        f"{index.name}-{n}": {"type": "keyword"} for n in "ab"
    }
    assert "column 'name', row 1" in project.error(named('1, "*"'), sink)
