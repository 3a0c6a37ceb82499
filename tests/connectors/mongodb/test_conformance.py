"""The suite, on a replica set and on a server that has no transactions."""

import pytest

from seatunnel_core import testing

pytestmark = pytest.mark.server("mongodb")


class Collection(testing.Subject):
    starts_missing = True
    # The samples of these have microseconds, or 38 digits. `test_sink.py` has values that BSON can hold.
    lacks = ("timestamp", "timestamp_tz", "decimal(38, 10)")

    def __init__(self, mongo):
        self.mongo, self.secret = mongo, mongo.server.password

    def sink_of_many(self):
        return {"plugin_name": "MongoDB", "uri": self.mongo.server.uri, "database": self.mongo.db.name}

    def sink(self, table):
        return self.sink_of_many() | {"collection": "t"}

    def keyed_sink(self, table):
        return self.sink(table) | {"primary_keys": ["id"], "upsert-enable": True}

    def source(self, table):
        return self.sink(table) | {"schema": self.schema(table)}

    def stream(self, table):
        if not self.mongo.server.is_replica_set:
            return None
        fields = {"_id": "string", **self.schema(table)["fields"]}
        block = {"plugin_name": "MongoDB-CDC", "hosts": self.mongo.server.uri, "schema": {"fields": fields}}
        return block | {"collection": [f"{self.mongo.db.name}.t"]}

    def ids(self, name="t"):
        return [document["id"] for document in self.mongo.db[name].find()]

    def ids_of(self, table):
        return self.ids(table.id.name)


class TestMongoDb(testing.ConformanceSuite):
    @pytest.fixture
    def subject(self, any_mongo):
        return Collection(any_mongo)
