"""ClickHouse's HTTP interface in front of chDB, which cannot listen. Run by chDB's own Python: PORT PASSWORD."""

import base64
import re
import sys
import tempfile
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb

from tests.servers.bodies import read_body

PORT, PASSWORD = sys.argv[1:]
LOGIN = "Basic " + base64.b64encode(f"default:{PASSWORD}".encode()).decode()
NOT_SETTINGS = {"query", "database", "query_id", "wait_end_of_query", "client_protocol_version"}


def literal(text):
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"


def execute(parameters, body):
    text = parameters["query"].encode() + b"\n" + body if "query" in parameters else body
    with closing(chdb.connect("data")) as session:
        if "database" in parameters:
            session.query(f"USE `{parameters['database']}`")
        if settings := [f"{k} = {literal(v)}" for k, v in parameters.items() if k not in NOT_SETTINGS]:
            session.query(f"SET {', '.join(settings)}")
        if insert := re.match(rb"(INSERT INTO [^\n]*) FORMAT (Arrow\w*)\n", text):
            with tempfile.NamedTemporaryFile(dir=".") as file:
                file.write(memoryview(text)[insert.end() :])
                file.flush()
                session.query(f"{insert[1].decode()} FROM INFILE '{file.name}' FORMAT {insert[2].decode()}")
            return b""
        query, form = re.fullmatch(r"(.*?)(?:\sFORMAT (\w+))?\s*", text.decode(), re.DOTALL).groups()
        return session.query(query, form or "TabSeparated").bytes()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body, status, code = read_body(self), 200, None
        try:
            if self.headers["Authorization"] != LOGIN:
                raise RuntimeError("Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
            reply = execute(dict(parse_qsl(urlsplit(self.path).query)), body)
        except Exception as error:
            reply, status, code = str(error).encode(), 500, re.search(r"Code: (\d+)", str(error))
        self.send_response(status)
        if code:
            self.send_header("X-ClickHouse-Exception-Code", code[1])
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


with closing(chdb.connect("data")):  # the engine stops with its last session
    ThreadingHTTPServer(("127.0.0.1", int(PORT)), Handler).serve_forever()
