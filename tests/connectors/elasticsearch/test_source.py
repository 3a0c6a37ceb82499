import datetime as dt
import json
from decimal import Decimal

import pytest

from tests.connectors.elasticsearch.indexes import ONCE, RETRIED
from tests.support.project import fixed_rows

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("elasticsearch")]


def test_a_mapping_gives_the_columns_and_a_copy_keeps_the_documents(index, server, project, rows):
    types = {"n": "float", "at": "date", "place": "geo_point", "tags": "short"}
    user = {"name": "é", "roles": [1, 2]}
    index.create(
        {name: {"type": kind} for name, kind in types.items()},
        {
            "n": 0.123456789012,
            "at": "2024-01-01T09:00:00+09:00",
            "place": "1,2",
            "tags": [1, 2],
            "user": user,
        },
        {"at": 86400000, "place": {"lat": 1.5, "lon": 2}, "tags": 3},
        {"at": "2024-01-02"},
    )
    arrays = 'array_column { tags = "array<smallint>" }'
    assert "array_column" in project.error(index.block(), "Console {}")
    first, second, third = rows(index.block(arrays))
    assert first == {
        "n": 0.123456789012,
        "at": dt.datetime(2024, 1, 1),
        "place": '"1,2"',
        "tags": [1, 2],
        "user": '{"name":"é","roles":[1,2]}',
    }
    assert (second["at"], second["tags"], third["at"]) == (
        dt.datetime(1970, 1, 2),
        [3],
        dt.datetime(2024, 1, 2),
    )
    assert rows(index.block('source = [_id, "user.name"], query { term { tags = 1 } }')) == [
        {"_id": "1", "user.name": "é"}
    ]
    project.run(
        index.block("source = [_id, place, user]"),
        index.block("primary_keys = [_id]", index="${table_name}_copy"),
    )
    assert server.documents(f"{index.name}_copy")["1"] == {"place": "1,2", "user": user}
    assert server.rest("GET", f"/{index.name}_copy")[f"{index.name}_copy"]["mappings"]["properties"][
        "place"
    ] == {"type": "geo_point"}


def test_long_numbers_and_dates_of_digits_are_read_as_they_are(index, server, rows):
    index.create({"n": {"type": "double"}, "day": {"type": "date", "format": "yyyyMMdd||epoch_millis"}})
    server.call(
        "PUT",
        f"/{index.name}/_doc/1?refresh",
        '{"n":\n 12345678901234567890.123456789, "day": "20240102"}',
    )
    assert rows(index.block('schema { fields { n = "decimal(38, 9)" } }')) == [
        {"n": Decimal("12345678901234567890.123456789")}
    ]
    assert rows(index.block("source = [day]")) == [{"day": dt.datetime(2024, 1, 2)}]
    assert rows(index.block("source = [_id]")) == [{"_id": "1"}]


def test_a_count_is_read_in_its_fields_own_unit(index, server, project, rows):
    fields = {"at": {"type": "date", "format": "epoch_second"}, "year": {"type": "date"}}
    index.create(fields, {"at": 86400, "year": "2024"})
    assert rows(index.block("schema { fields { at = timestamp } }")) == [{"at": dt.datetime(1970, 1, 2)}]
    assert "column 'year', document '1'" in project.error(index.block(), "Console {}")
    server.rest("PUT", f"/{index.name}_2", {"mappings": {"properties": {"at": {"type": "date"}}}})
    server.rest("PUT", f"/{index.name}_2/_doc/1?refresh", {"at": 86400})
    both = f"{index.name}*"
    assert rows(index.block("source = [at]", index=both)) == [{"at": "86400"}] * 2
    assert "column 'at'" in project.error(
        index.block("schema { fields { at = timestamp } }", index=both), "Console {}"
    )


def test_a_row_that_a_sink_refuses_is_named_by_its_document(index, project):
    project.run(fixed_rows("id = string, n = int", "a, 1", "b, 9"), index.block("primary_keys = [id]"))
    rule = "Assert { rules { field_rules = [{ field_name = n, field_value = [{ rule_type = MAX, rule_value = 5 }] }] } }"
    assert "the rule MAX 5: document 'b'." in project.error(index.block(), rule)


def test_members_with_dotted_names_belong_to_their_object(index, rows):
    index.create({}, {"user.name": "a"}, {"user": {"age": 1}, "user.name": "b"}, {"user": {"name": "c"}})
    expected = [{"name": "a"}, {"age": 1, "name": "b"}, {"name": "c"}]
    for options in ("", "source = [user]"):
        assert [json.loads(row["user"]) for row in rows(index.block(options))] == expected
    declared = index.block("schema { fields { user { name = string } } }")
    assert [row["user"]["name"] for row in rows(declared)] == ["a", "b", "c"]


def test_an_array_becomes_text_only_if_the_job_says_so(index, project, rows):
    index.create({"tags": {"type": "keyword"}}, {"tags": "a"}, {"tags": ["b", "c"]})
    assert "document '2': the value is an array" in project.error(index.block(), "Console {}")
    assert rows(index.block("schema { fields { tags = string } }")) == [
        {"tags": "a"},
        {"tags": '["b","c"]'},
    ]


def test_a_field_that_the_documents_leave_out_is_refused(index, project, rows):
    index.create({}, {"id": 1, "user": {"pin": 2}}, mappings={"_source": {"excludes": ["*.pin"]}})
    assert "leaves 'user.pin' out" in project.error(index.block(), "Console {}")
    assert rows(index.block("source = [id]")) == [{"id": 1}]


def test_a_field_that_the_mapping_lacks_is_reported(index, project):
    index.create({"id": {"type": "long"}}, {"id": 1}, {"id": 2, "late": 1}, mappings={"dynamic": False})
    assert "column 'late', document '2'" in project.error(index.block(), "Console {}")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda reply, last: None, "cannot reach"),
        (lambda reply, last: (404, b"{}", {}), "Raise scroll_time"),
        (lambda reply, last: (200, reply[1].replace(b'"failed":0', b'"failed":1'), {}), "some shards"),
        (
            lambda reply, last: (200, reply[1].partition(b',"hits":[')[0] + b"}}", {}),
            "ended after 2 of 3",
        ),
        (lambda reply, last: last, "goes on past its 3 hits"),
    ],
)
def test_a_faulty_page_drops_no_row(index, server, project, fault, message):
    index.create({}, *({"id": n} for n in range(3)))
    replies, faults = [], [1]

    def answer(request):
        replies.append(server.send(request))
        if request.method == "POST" and "/scroll" in request.path and faults:
            faults.pop()
            return fault(replies[-1], replies[-2])
        return replies[-1]

    with server.behind(answer) as url:
        parts = (
            index.block("scroll_size = 2", hosts=[url]),
            "LocalFile { path = out, file_format_type = parquet }",
        )
        assert message in project.error(*parts, env=ONCE)
        if "past" not in message:
            faults.append(1)
            project.run(*parts, env=RETRIED)
            assert (project.parquet(), faults) == ([(0,), (1,), (2,)], [])


def test_a_shard_that_really_fails_is_an_error(index, server, project):
    index.create({"n": {"type": "keyword"}}, {"n": "x"})
    server.rest("PUT", f"/{index.name}_2/_doc/1?refresh", {"n": 1})
    assert "some shards" in project.error(
        index.block("query { term { n = x } }", index=f"{index.name}*"), "Console {}", env=ONCE
    )
