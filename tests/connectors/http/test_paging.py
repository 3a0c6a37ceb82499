"""The ways to page, and telling the end from a fault."""

import logging

import pytest

from seatunnel_core.kit.http.headers import next_link
from tests.connectors.http.apis import BY_CURSOR, DATA, NUMBERS, http, numbers, serve
from tests.support.project import parquet_sink


def three_pages(request):
    page = int(request.params.get("page") or request.params.get("cursor") or 1)
    following = {"next": page + 1, "link": f"?page={page + 1}"} if page < 3 else {"next": None}
    headers = {"Link": f'</items?page={page + 1}>; rel="next"'} if page < 3 else {}
    return 200, headers, {"data": [{"n": n} for n in range(5)][page * 2 - 2 : page * 2], **following}


@pytest.mark.parametrize(
    ("paging", "expected"),
    [
        ("batch_size = 2", range(5)),
        ("page_field = page", range(5)),
        ("batch_size = 3", range(5)),
        ("batch_size = 3, stop_at_short_page = true", range(2)),
        ("start_page_number = 2, total_page_size = 2", [2, 3]),
        ('page_type = Cursor, cursor_response_field = "$.next"', range(5)),
        ("page_type = NextLink", range(5)),
        ('page_type = NextLink, next_link_field = "$.link"', range(5)),
    ],
)
def test_paging(web, rows, paging, expected):
    web.answer = three_pages
    assert numbers(rows(http(web, f'{NUMBERS}, content_field = "$.data", pageing {{ {paging} }}'))) == list(
        expected
    )


@pytest.mark.parametrize(
    ("paging", "message"),
    [
        ("batch_size = 2, page_field = p", "page 2 repeats an earlier one"),
        ('page_type = Cursor, cursor_field = c, cursor_response_field = "$.next"', "Check cursor_field"),
        ("page_type = NextLink, max_pages = 2", "over 2 pages"),
    ],
)
def test_paging_that_would_never_end(project, web, paging, message):
    web.answer = three_pages
    assert message in project.error(
        http(web, f'{NUMBERS}, content_field = "$.data", pageing {{ {paging} }}'), parquet_sink()
    )
    assert project.parquet() == []


@pytest.mark.parametrize("last", [2, 5])
def test_a_server_that_ignores_the_page_number_repeats_no_row(project, web, last):
    web.answer = lambda _: {"request": len(web.requests), "data": [{"n": 1}]}
    source = http(web, f'{NUMBERS}, content_field = "$.data", pageing.total_page_size = {last}')
    assert "page 2 repeats an earlier one" in project.error(source, "Console {}")


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ("pageing.page_field = page", "batch_size"),
        ("pageing { page_type = Cursor, cursor_response_field = nxt }", "cursor_resp"),
        ("", "page_type = NextLink"),
    ],
)
def test_paging_that_may_end_too_soon_is_warned_of(web, rows, caplog, options, key):
    web.answer = three_pages
    assert len(rows(http(web, options))) == 1
    assert f"If there are more, set pageing.{key}" in caplog.text


@pytest.mark.parametrize(
    ("count", "past_the_end", "is_doubted"),
    [
        (5, {"data": []}, False),
        (4, (404, {}, b""), False),
        (5, (400, {}, b""), False),
        (4, (422, {}, b""), True),
        (5, {"data": [{"n": 4}]}, False),
        (2, {"data": [{"n": 0}, {"n": 1}]}, True),
        (5, {"data": None}, False),
        (5, (204, {}, b""), False),
    ],
)
def test_a_server_that_caps_its_pages_is_read_to_its_end(web, rows, caplog, count, past_the_end, is_doubted):
    def capped(request):
        page = [{"n": n} for n in range(count)][2 * int(request.params["page"]) - 2 :][:2]
        return {"data": page} if page else past_the_end

    web.answer = capped
    source = http(web, f'{NUMBERS}, content_field = "$.data[*]", pageing.batch_size = 100')
    assert numbers(rows(source)) == list(range(count))
    assert ("is taken as the last" in caplog.text) == is_doubted


def test_a_first_page_with_no_link_header_is_warned_of(web, rows, caplog):
    serve(web, {"data": [{"n": 1}], "next": "?page=2"})
    assert numbers(rows(http(web, f"{DATA}, pageing.page_type = NextLink"))) == [1]
    assert "If there are more, set pageing.next_link_field" in caplog.text


@pytest.mark.parametrize(
    ("replies", "ending"),
    [
        ((2, 2, 1, {"error": "slow down"}), "stop_at_short_page = true and pageing.batch_size = 2."),
        ((2, (503, {}, b"")), "set pageing.stop_at_short_page = true."),
        ((2, 1, b"<html>"), "stop_at_short_page = true and pageing.batch_size = 2."),
        ((2, 2, b"<html>"), "set enable_multi_lines."),
        ((3, (422, {}, b"")), "Check the request."),
        (((404, {}, b""),), "Check the url."),
    ],
)
def test_a_faulty_page_is_not_the_end(project, web, replies, ending):
    serve(web, *replies)
    assert project.error(http(web, f"{DATA}, retry = 1, pageing.batch_size = 3"), "Console {}").endswith(
        ending
    )


@pytest.mark.parametrize("last", [{"message": "no more"}, {"error": "no such page"}, b"<html>", b""])
def test_an_unreadable_page_after_the_first_short_one_is_the_end_with_a_warning(web, rows, caplog, last):
    serve(web, 2, 1, last)
    assert numbers(rows(http(web, f"{DATA}, retry = 1, pageing.batch_size = 2"))) == [10, 11, 20]
    assert "is taken" in caplog.text


def test_a_404_that_may_be_a_proxys_is_not_the_end_in_silence(project, web, rows, caplog):
    serve(web, 2, 2, (404, {}, b"<html>nginx</html>"))
    assert len(rows(http(web, f"{DATA}, pageing.batch_size = 2"))) == 4
    assert "since the next is not found" in caplog.text
    web.requests.clear()
    offsets = "pageing.page_type = Offset"
    assert "answered 404" in project.error(http(web, f"{DATA}, {offsets}"), "Console {}")


def test_no_such_page_after_a_full_one_is_the_end(web, rows):
    serve(web, 2, 2, (404, {}, {"detail": "Invalid page."}))
    assert numbers(rows(http(web, f"{DATA}, pageing.batch_size = 2"))) == [10, 11, 20, 21]


@pytest.mark.parametrize(
    ("replies", "options", "message"),
    [
        ([{"data": None, "errors": [{"message": "x"}]}], DATA, "an error in `errors`"),
        ([2, {"data": [], "success": False}], f"{DATA}, pageing.batch_size = 2", "an error in `success`"),
        ([{"error": "x"}], f'{NUMBERS}, content_field = "$..data[*]"', "an error in `error`"),
        ([{"status": "error"}], f'{NUMBERS}, json_field {{ n = "$.data.n" }}', "an error in `status`"),
        ([b'{"n": 1}\n{"error": "x"}'], f"{NUMBERS}, enable_multi_lines = true", "an error in `error`"),
        (
            [{"data": None, "msg": "expired"}],
            f'{NUMBERS}, json_field {{ n = "$.data[*].n" }}',
            "why in `msg`",
        ),
        ([b" "], DATA, "page 1 is empty"),
        ([(202, {}, {})], NUMBERS, "the status 202"),
        ([2, b""], "pageing.page_type = NextLink", "points to, is empty"),
        ([2, {"data": None}], f"{DATA}, {BY_CURSOR}", "points to, has null"),
    ],
)
def test_an_error_with_a_good_status_is_not_an_empty_list(project, web, replies, options, message):
    serve(web, *replies)
    assert message in project.error(http(web, options), "Console {}")


@pytest.mark.parametrize(
    ("replies", "options", "expected"),
    [
        ([(204, {}, b"")], DATA, []),
        ([{"data": None, "error": {"code": 0}, "message": "OK", "total": 0}], DATA, []),
        ([{"data": [], "message": "nothing found"}], DATA, []),
        ([{"errors": {"of": "today", "data": []}}], f'{NUMBERS}, content_field = "$.errors.data"', []),
        ([{"n": 1, "error": "a column of the server's"}], NUMBERS, [1]),
        ([1, {"data": None, "next": "on"}, 1, {"data": []}], f"{DATA}, {BY_CURSOR}", [10, 30]),
        ([1, {"data": None}], f'{NUMBERS}, content_field = "$..data[*]", {BY_CURSOR}', [10]),
        ([1, (204, {}, b"")], f"{DATA}, {BY_CURSOR}", [10]),
    ],
)
def test_fair_ways_to_send_no_rows(web, rows, replies, options, expected):
    serve(web, *replies)
    assert numbers(rows(http(web, options))) == expected


def test_rows_that_come_with_an_error_are_warned_of(web, rows, caplog):
    serve(web, {"data": [{"n": 1}], "errors": ["a field timed out"]})
    assert numbers(rows(http(web, DATA))) == [1]
    assert "its rows may be incomplete" in caplog.text


@pytest.mark.parametrize(
    ("header", "link"),
    [
        ('</b>; rel="next last"', "/b"),
        ("</b>;REL = Next", "/b"),
        ('</b>; title="page=2"; rel="next"', "/b"),
        ('</a>; rel=prev, </b;c?d=1,2>; rel="next"', "/b;c?d=1,2"),
        (r'</a>; title="\", </c>; rel=next"; rel=prev,</b>; hidden; rel=next', "/b"),
        ('</a>; rel=next; anchor="/other", </b>; rel=next', "/b"),
        ("/b; rel='next'", "/b"),
        ("</a>; rel=prev; rel=next, </c>; rel=next-archive", None),
    ],
)
def test_link_headers(header, link):
    assert next_link({"Link": header}) == link


def test_an_empty_page_is_no_error(web, rows):
    for reply, path in (({"data": []}, "$.data[*]"), ({"data": None}, "data.*"), ({"a": 1}, "$..data[*]")):
        web.answer = lambda _, reply=reply: reply
        assert rows(http(web, f'{NUMBERS}, content_field = "{path}"')) == []
        assert rows(http(web, f'{NUMBERS}, json_field {{ n = "{path}.n" }}')) == []


def by_offset(count, past_the_end=None):
    """A server of that many rows, which gives two at most."""

    def answer(request):
        page = [{"n": n} for n in range(count)][int(request.params["offset"]) :][:2]
        return {"data": page} if page or not past_the_end else past_the_end

    return answer


@pytest.mark.parametrize(
    ("paging", "past_the_end", "offsets", "expected"),
    [
        ("batch_size = 100", None, [0, 2, 4, 5], range(5)),
        ("batch_size = 2, stop_at_short_page = true", None, [0, 2, 4], range(5)),
        ("start_page_number = 1", (416, {}, b""), [1, 3, 5], range(1, 5)),
        ("total_page_size = 2", None, [0, 2], range(4)),
        ("total_page_size = 9", (400, {}, b""), [0, 2, 4, 5], range(5)),
    ],
)
def test_an_offset_advances_by_the_rows_that_came(web, rows, caplog, paging, past_the_end, offsets, expected):
    web.answer = by_offset(5, past_the_end)
    assert numbers(rows(http(web, f"{DATA}, pageing {{ page_type = Offset, {paging} }}"))) == list(expected)
    assert [int(request.params["offset"]) for request in web.requests] == offsets
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"data": [{"n": 0}, {"n": 1}]}, "page 2 repeats an earlier one"),
        ((400, {}, b""), "answered 400"),
        ({"error": "expired"}, "has nothing at $.data"),
        ((200, {}, b""), "page 2 is empty"),
        ({"data": {"n": 2}}, "is not a list of them"),
    ],
)
def test_an_offset_does_not_take_a_fault_for_the_end(project, web, second, message):
    web.answer = by_offset(2, second)
    assert message in project.error(http(web, f"{DATA}, pageing.page_type = Offset"), parquet_sink())
    assert project.parquet() == []


def pointing(*pages):
    """Replies with these rows and these cursors, which are links too."""
    return [{"data": [{"n": n} for n in values], "next": f"?after={cursor}"} for values, cursor in pages]


@pytest.mark.parametrize("paging", [BY_CURSOR, "pageing { page_type = NextLink, next_link_field = next }"])
@pytest.mark.parametrize(
    ("pages", "expected"),
    [
        ([([1], "a"), ([2], "b"), ([3], "b")], [1, 2, 3]),
        ([([1], "a"), ([2], "b"), ([2], "b")], [1, 2]),
        ([([1], "a"), ([], "a")], [1]),
        ([([1], "a"), ([2], "a"), ([2], "a")], [1, 2]),
    ],
)
def test_a_page_that_points_to_itself_is_the_last(web, rows, paging, pages, expected):
    serve(web, *pointing(*pages))
    assert numbers(rows(http(web, f"{DATA}, {paging}"))) == expected
    assert len(web.requests) == len(pages)


@pytest.mark.parametrize(
    ("pages", "message"),
    [
        ([([1], "a"), ([2], "b"), ([3], "a")], "page 3 repeats an earlier one"),
        ([([1], "a"), ([2], "b"), ([1], "b")], "page 3 repeats an earlier one"),
        ([([1], "a"), ([2], "a"), ([3], "a")], "other rows for the same cursor"),
    ],
)
def test_a_loop_of_cursors_is_not_an_end(project, web, pages, message):
    serve(web, *pointing(*pages))
    assert message in project.error(http(web, f"{DATA}, {BY_CURSOR}"), parquet_sink())
    assert project.parquet() == []


def test_a_broken_page_is_asked_for_again_and_is_never_the_end(project, web, rows, pauses):
    cut = b'{"data": [{"n"'
    serve(web, 1, cut, b"<html>", 1, 0, 1, cut, cut, cut)
    source = http(web, f"{DATA}, pageing.page_field = page")
    assert (numbers(rows(source)), pauses) == ([10, 40], [0.1, 0.2])
    assert "page 2 is not JSON" in project.error(source, parquet_sink())
    assert project.parquet() == []
