import datetime as dt
import socket
import uuid
from decimal import Decimal

import pytest

from tests.servers.base import need

try:
    import bson
except ModuleNotFoundError:
    need(False, "PyMongo", "make setup")

from tests.support.project import parquet_sink

pytestmark = pytest.mark.server

ID = bson.ObjectId("65f000000000000000000001")
UUID = uuid.UUID("9b2e6c1a-7f43-4c8e-9d21-0a5b3c7e8f10")
WHEN = dt.datetime(2026, 3, 1, 12, 30, 0, 123000)
EVERY_TYPE = {
    "_id": (ID, str(ID)),
    "double": (0.1, 0.1),
    "string": ("é\x00😀", "é\x00😀"),
    "object": ({"a": [1, ID], "b": None}, f'{{"a":[1,{{"$oid":"{ID}"}}],"b":null}}'),
    "array": ([1.0, float("nan"), "x"], '[1.0,{"$numberDouble":"NaN"},"x"]'),
    "bytes": (b"\x00\xff", b"\x00\xff"),
    "uuid": (bson.Binary.from_uuid(UUID), str(UUID)),
    "binary": (bson.Binary(b"a", 128), '{"$binary":{"base64":"YQ==","subType":"80"}}'),
    "bool": (True, True),
    "date": (WHEN, WHEN.replace(tzinfo=dt.UTC)),
    "far": (bson.DatetimeMS(2**60), f'{{"$date":{{"$numberLong":"{2**60}"}}}}'),
    "regex": (bson.Regex("^a", "i"), '{"$regularExpression":{"pattern":"^a","options":"i"}}'),
    "code": (bson.Code("f()"), '{"$code":"f()"}'),
    "int": (-(2**31), -(2**31)),
    "timestamp": (bson.Timestamp(5, 6), '{"$timestamp":{"t":5,"i":6}}'),
    "long": (bson.Int64(2**63 - 1), 2**63 - 1),
    "decimal": (bson.Decimal128("12.50"), Decimal("12.50")),
    "min": (bson.MinKey(), '{"$minKey":1}'),
    "alike": ([{"$oid": str(ID)}, ID, "$oid"], f'[{{"\\u0024oid":"{ID}"}},{{"$oid":"{ID}"}},"$oid"]'),
    "ref": (bson.DBRef("c", 1), '{"$ref":"c","$id":1}'),
}
MIXED_IDS = [
    *(bson.MinKey(), None, float("nan"), -1.5, *range(100), bson.Int64(2**60), bson.Decimal128("0.25")),
    *(*map(str, range(100)), "$id", *({"a": n} for n in range(50)), b"x", True, WHEN, bson.MaxKey()),
    *(bson.ObjectId() for _ in range(100)),
]


def test_every_type_has_its_mapping(mongo, rows):
    mongo.db.t.insert_one({name: value for name, (value, _) in EVERY_TYPE.items()})
    assert rows(mongo.source()) == [{name: read for name, (_, read) in EVERY_TYPE.items()}]


@pytest.mark.parametrize("env", ["", "engine = processes, parallelism = 1"])
def test_a_copy_has_the_same_bytes(mongo, project, env):
    mongo.db.t.insert_one({name: value for name, (value, _) in EVERY_TYPE.items()})
    project.run(mongo.source(), mongo.sink(), env=env)
    assert list(mongo.db.copy.find_raw_batches()) == list(mongo.db.t.find_raw_batches())


@pytest.mark.parametrize("collation", [None, {"locale": "en", "numericOrdering": True}])
def test_splits_cover_ids_of_mixed_types_once(mongo, rows, received, collation):
    mongo.db.create_collection("t", collation=collation)
    mongo.db.t.insert_many({"_id": one, "n": n} for n, one in enumerate(MIXED_IDS))
    read = rows(mongo.source("partition.split-size = 500"), env="parallelism = 2")
    assert sorted(row["n"] for row in read) == list(range(len(MIXED_IDS)))
    assert len({row["_id"] for row in read}) == len(MIXED_IDS) and len(received) > 10


@pytest.mark.parametrize("env", ["", "job.resume = true"])
def test_what_the_sample_misses_is_not_lost(mongo, project, env):
    documents = [{"_id": n, "price": n, "big": bson.Int64(2**60), "code": "a"} for n in range(1500)]
    documents.append({"_id": 1500, "price": 0.5, "big": 0.5, "code": 7, "late": "here"})
    mongo.db.t.insert_many(documents)
    project.run(mongo.source("fetch.size = 500"), parquet_sink(), env=env)
    read = project.parquet()
    assert len(read) == 1501
    assert (read[1], read[-1]) == ((1, 1.0, str(2**60), "a", None), (1500, 0.5, "0.5", "7", "here"))


def test_a_job_may_name_a_field_that_the_sample_lacks(mongo, project):
    mongo.db.t.insert_many([*({"_id": n} for n in range(1100)), {"_id": 1100, "late": 1}])
    project.run(mongo.source(), parquet_sink(), 'Sql { query = "select late from t where late = 1" }')
    assert project.parquet() == [(1,)]


def test_a_schema_gives_nested_types_and_names_the_document_that_does_not_fit(mongo, rows, project):
    fields = 'n = int, day = date, tags = "array<string>", at = { x = double }, m = "map<string, bigint>"'
    good = {
        "_id": 1,
        "n": 2.0,
        "day": dt.datetime(2026, 1, 2),
        "tags": [ID, 3],
        "at": {"x": 1},
        "m": {"k": 1},
    }
    mongo.db.t.insert_many([good, {"_id": 2}])
    source = mongo.source(f"schema.fields {{ {fields} }}")
    assert rows(source) == [
        {"n": 2, "day": dt.date(2026, 1, 2), "tags": [str(ID), "3"], "at": {"x": 1.0}, "m": [("k", 1)]},
        dict.fromkeys(["n", "day", "tags", "at", "m"]),
    ]
    for name, value in [("n", 2.5), ("n", True), ("day", WHEN), ("tags", "a"), ("at", {"x": 2**60 + 1})]:
        mongo.db.t.replace_one({"_id": 2}, {name: value})
        assert f"column {name!r}, the document with _id 2: the value is not" in project.error(
            source, parquet_sink()
        )


def test_text_that_is_not_utf8_is_a_bad_row(mongo, project):
    from bson.raw_bson import RawBSONDocument

    mongo.db.t.insert_one(RawBSONDocument(bson.encode({"_id": 4, "a": "xy"}).replace(b"xy", b"\xff\xfe")))
    assert "column 'a', the document with _id 4: the text is not valid" in project.error(
        mongo.source(), parquet_sink()
    )


def test_a_query_a_projection_a_view_and_whole_documents(mongo, rows):
    mongo.db.t.insert_many({"_id": n, "name": name, "at": WHEN} for n, name in enumerate(["ab", "ac", "b"]))
    query = (
        """match.query = \"\"\"{name: {$regex: '^a', $ne: "ac"}, at: {$gt: ISODate("2026-01-01")}}\"\"\""""
    )
    assert rows(mongo.source(f'{query}, match.projection = "{{at: 0}}"')) == [{"_id": 0, "name": "ab"}]
    mongo.db.create_collection("v", viewOn="t", pipeline=[{"$count": "n"}])
    assert rows(mongo.source(collection="v"), env="parallelism = 2") == [{"n": 3}]
    flat = 'flat.sync-string = true, schema.fields { data = string }, matchQuery = "{name: /^B/i}"'
    assert rows(mongo.source(flat)) == [
        {"data": '{"_id":2,"name":"b","at":{"$date":"2026-03-01T12:30:00.123Z"}}'}
    ]


def test_each_fault_gives_one_clear_error(mongo, project):
    def error(source):
        text = project.error(
            source, parquet_sink(), env="job.retry.times = 1, job.retry.interval.seconds = 0"
        )
        assert mongo.server.password not in text
        return text

    mongo.db.orders.insert_one({})
    assert "Did you mean 'orders'?" in error(mongo.source(collection="order"))
    assert "refuses the login" in error(mongo.source().replace("tester", "nobody"))
    assert "is not a document such as" in error(mongo.source('match.query = "{a:"'))
    assert "unknown operator: $nope" in error(mongo.source('match.query = "{a: {$nope: 1}}"', "orders"))
    assert "requires authentication" in error(mongo.source().replace(f"tester:{mongo.server.password}@", ""))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"{silent.getsockname()[1]}/?serverSelectionTimeoutMS=100&connectTimeoutMS=100"
        assert "cannot be reached" in error(mongo.source().replace(f"{mongo.server.port}/", address))
