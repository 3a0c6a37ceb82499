"""The Elasticsearch source and sink are tested on OpenSearch, but for `test_elasticsearch_itself.py`."""

import itertools
import json

from seatunnel_core.testing import Subject
from tests.servers.stores.opensearch import OpenSearch
from tests.support.project import fixed_rows

ONCE = "job.retry.times = 0"
RETRIED = "job.retry.times = 1, job.retry.interval.seconds = 0"
KEYED = "primary_keys = [id]"
NUMBERS = itertools.count()


def named(*rows, options=""):
    return fixed_rows("id = bigint, name = string", *rows, options=options)


class Index(Subject):
    secret = OpenSearch.password
    starts_missing = True

    def __init__(self, server):
        self.server, self.name = server, f"i{next(NUMBERS)}x"
        self.login = {
            "hosts": [server.url],
            "index": self.name,
            "username": "default",
            "password": self.secret,
        }
        self.login["retry_backoff_multiplier_ms"] = 0

    def sink(self, table):
        return {"plugin_name": "Elasticsearch", **self.login, "primary_keys": ["id"]}

    def source(self, table):
        return {"plugin_name": "OpenSearch", **self.login, "scroll_size": 70}

    keyed_sink = sink

    def sink_of_many(self):
        return self.sink(None) | {"index": self.name + "_${table_name}"}

    def ids_of(self, table):
        return [document["id"] for document in self.server.documents(f"{self.name}_{table.id.name}").values()]

    def ids(self):
        return [document["id"] for document in self.server.documents(f"{self.name}*").values()]

    def create(self, properties, *documents, **body):
        self.server.rest(
            "PUT",
            f"/{self.name}",
            {**body, "mappings": {"properties": properties, **body.get("mappings", {})}},
        )
        for number, document in enumerate(documents, 1):
            self.server.rest("PUT", f"/{self.name}/_doc/{number}", document)
        self.server.rest("POST", f"/{self.name}/_refresh")

    def make_stream(self, **template):
        body = {"index_patterns": [self.name], "data_stream": {}, "template": template}
        self.server.rest("PUT", f"/_index_template/{self.name}", body)

    def empty(self):
        for key in self.documents():
            self.server.rest("DELETE", f"/{self.name}/_doc/{key}?refresh")

    def documents(self):
        return self.server.documents(self.name)

    def names(self):
        return {key: document["name"] for key, document in self.documents().items()}

    def block(self, options="", **login):
        return f"Elasticsearch {{ {json.dumps(self.login | login)[1:-1]}, {options} }}"


def stages(server):
    return server.rest("GET", "/seatunnel-*?expand_wildcards=all")


def check_reading_and_overwriting(index, server, project):
    index.create({}, {"id": 1})
    changes = [{"id": 2}]

    def change_a_row(request):
        if "_bulk" in request.path and changes:
            server.rest("PUT", f"/{index.name}/_doc/1", changes.pop())
        return server.send(request)

    with server.behind(change_a_row) as url:
        project.run(
            index.block(hosts=[url]), index.block("data_save_mode = DROP_DATA", hosts=[url]), env=RETRIED
        )
    assert index.ids() == [2]
