import json

import pytest

from seatunnel_connectors.http.source import HttpSource
from tests.connectors.http.apis import NUMBERS, http, numbers
from tests.support.project import parquet_sink


@pytest.mark.parametrize("refusal", [(400, {}, b""), (302, {"Location": "/login"}, b"")])
def test_a_failed_post_fails_the_job_and_names_its_row(project, web, refusal):
    web.answer = lambda request: refusal if b"3" in request.body else b""
    assert "table numbers, row 4 of those that reached sink Http: " in project.error(
        "Numbers {}", http(web, ""), env="bad_rows.path = bad"
    )
    assert [json.loads(request.body)["n"] for request in web.requests] == [0, 1, 2, 3]


def test_posts_of_several_rows(project, web):
    project.run("Numbers { rows = 5 }", http(web, "array_mode = true, batch_size = 3", "/${table_name}"))
    assert [(r.path, numbers(json.loads(r.body))) for r in web.requests] == [
        ("/numbers", [0, 1, 2]),
        ("/numbers", [3, 4]),
    ]


def test_a_reader_can_be_closed_while_it_is_stuck_in_a_request(project, web, monkeypatch):
    readers, create_reader = [], HttpSource.create_reader

    def remember(source, context):
        readers.append(create_reader(source, context))
        return readers[-1]

    def close_the_reader_meanwhile(_):
        readers[0].close()
        return [{"n": 1}]

    monkeypatch.setattr(HttpSource, "create_reader", remember)
    web.answer = close_the_reader_meanwhile
    project.run(http(web, f"{NUMBERS}, retry = 1"), parquet_sink())
    assert project.parquet() == [(1,)]
