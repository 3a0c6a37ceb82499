"""Blocks for jobs, and the web APIs that the tests play."""

NUMBERS = "format = json, schema { fields { n = int } }"
DATA = f'{NUMBERS}, content_field = "$.data"'
BY_CURSOR = "pageing { page_type = Cursor, cursor_response_field = next }"


def http(server, options=NUMBERS, path="/items"):
    return f'Http {{ url = "{server.url}{path}", {options} }}'


def numbers(rows):
    return [row["n"] for row in rows]


def serve(web, *replies):
    """Answer with each in turn. A number stands for a page of that many rows, with a cursor and a link."""

    def answer(_):
        reply = replies[len(web.requests) - 1]
        if not isinstance(reply, int):
            return reply
        turn = len(web.requests)
        page = {"data": [{"n": 10 * turn + n} for n in range(reply)], "next": turn}
        return 200, {"Link": f"<?after={turn}>; rel=next"}, page

    web.answer = answer
