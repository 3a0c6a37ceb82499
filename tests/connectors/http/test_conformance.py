import json

import pytest

from seatunnel_core.testing import ConformanceSuite, Subject


class Inbox(Subject):
    secret = "Bearer s3cret-token"

    def __init__(self, server):
        self.server = server
        server.answer = lambda request: b"" if request.method == "POST" else b"\n".join(self.bodies())

    def bodies(self):
        return [request.body for request in self.server.requests if request.method == "POST"]

    def sink(self, table):
        return {"plugin_name": "Http", "url": self.server.url, "headers": {"Authorization": self.secret}}

    def source(self, table):
        return self.sink(table) | {"format": "json", "enable_multi_lines": True, "schema": self.schema(table)}

    def ids(self):
        return [json.loads(body)["id"] for body in self.bodies()]


class TestConformance(ConformanceSuite):
    @pytest.fixture
    def subject(self, web):
        return Inbox(web)
