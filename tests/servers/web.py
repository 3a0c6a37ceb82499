"""Servers that speak HTTP, and a proxy that gives them TLS, a login and faults."""

import base64
import http.client
import ssl
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.servers.bodies import read_body
from tests.servers.process import ServerProcess

LOGIN = "Basic " + base64.b64encode(f"default:{ServerProcess.password}".encode()).decode()


@dataclass
class Request:
    method: str
    path: str
    body: bytes
    headers: dict


class WebServer(ServerProcess):
    @property
    def url(self):
        return f"http://{self.host}:{self.port}"

    def send(self, request):
        """The status, the body and the headers."""
        with closing(http.client.HTTPConnection(self.host, self.port, timeout=120)) as connection:
            connection.request(request.method, request.path, request.body, request.headers)
            reply = connection.getresponse()
            return reply.status, reply.read(), dict(reply.headers)

    def call(self, method, path, body="", kind="application/json"):
        headers = {"Content-Type": kind, "Accept": kind, "Authorization": LOGIN}
        status, reply, _ = self.send(Request(method, path, body.encode(), headers))
        assert status < 300, reply
        return reply

    def is_ready(self):
        with suppress(OSError, AssertionError):
            self.probe()
            return True
        return False

    @contextmanager
    def behind(self, answer=None, certificate=None):
        """Yields a proxy's address. `answer(request)` stands in for `send`, and hangs up by returning None."""
        with ThreadingHTTPServer((self.host, 0), _Proxy) as proxy:
            proxy.answer = answer or self.send
            if certificate:
                context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
                context.load_cert_chain(certificate)
                proxy.socket = context.wrap_socket(proxy.socket, server_side=True)
            threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield f"http{'s' * bool(certificate)}://{self.host}:{proxy.server_port}"
            finally:
                proxy.shutdown()


class _Proxy(BaseHTTPRequestHandler):
    def do_GET(self):
        headers = {k: v for k, v in self.headers.items() if k != "Content-Length" and "-Encoding" not in k}
        request = Request(self.command, self.path, read_body(self), headers)
        reply = self.server.answer(request) if headers.get("Authorization") == LOGIN else (401, b"", {})
        if reply:
            status, body, headers = reply
            self.send_response(status)
            for name, value in headers.items():
                if name.lower() not in ("content-length", "transfer-encoding"):
                    self.send_header(name, value)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_PUT = do_DELETE = do_GET

    def log_message(self, *_):
        pass
