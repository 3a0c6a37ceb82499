import datetime as dt
import time

import pytest

from seatunnel_core.runs.state import current_lag
from tests.connectors.lake.lakes import Delta, Iceberg
from tests.servers.mongodb import MongoDb
from tests.support.project import sqlite_sink, wait_until

pytestmark = pytest.mark.server("mongodb")

MIRROR = sqlite_sink("table_mode = mirror")


def copied(project, table="t", columns="*"):
    return project.sql(f"SELECT {columns} FROM {table} ORDER BY 1")


def test_a_mirror_follows_changes_and_new_fields(mongo, project):
    t = mongo.db.t
    t.insert_many({"_id": n, "v": n} for n in range(4))
    project.run(mongo.changes(), MIRROR)
    t.update_one({"_id": 0}, {"$set": {"v": 0.5, "tags": ["a"]}})
    t.replace_one({"_id": 1}, {})
    t.update_one({"_id": 2}, {"$inc": {"v": 1}})
    t.delete_one({"_id": 2})
    t.insert_one({"_id": 4, "v": 4})
    assert list(current_lag(project.plan(mongo.changes(), MIRROR)).values()) == [5]
    assert "(damage)" not in project.cli("verify", "-c", "job.conf").stdout
    project.run(mongo.changes(), MIRROR)
    assert copied(project) == [(0, 0.5, '["a"]'), (1, None, None), (3, 3, None), (4, 4, None)]
    assert list(current_lag(project.plan(mongo.changes(), MIRROR)).values()) == [0]

    assert project.cli("verify", "-c", "job.conf").returncode == 0
    t.update_one({"_id": 3}, {"$set": {"v": 7.0}})
    project.sql("DELETE FROM t WHERE _id = 4")
    found = project.cli("verify", "-c", "job.conf").stdout
    assert "1 missing (damage): _id = 4" in found and "1 differing (lag): _id = 3" in found
    assert "changes read up to" in project.cli("state", "show", "-c", "job.conf").stdout


@pytest.mark.parametrize("keeps_snapshot", [True, False])
def test_the_snapshot_meets_the_stream_under_writes(mongo, project, monkeypatch, keeps_snapshot):
    from seatunnel_connectors.mongodb.cdc import capture

    def busy(*arguments):
        for number, documents in enumerate(read_snapshot(*arguments)):
            if number == 1 and not keeps_snapshot:  # as after five minutes
                fault = {"failCommands": ["getMore"], "errorCode": 239}
                mongo.db.client.admin.command(
                    "configureFailPoint", "failCommand", mode={"times": 1}, data=fault
                )
            mongo.db.t.insert_many([{"_id": -number - 1, "v": 0}, {"_id": 1000 + number, "v": 0}])
            mongo.db.t.update_many({"_id": {"$in": [number, 49 - number]}}, {"$inc": {"v": 1}})
            mongo.db.t.delete_one({"_id": 30 + number})
            yield documents

    read_snapshot = capture.read_snapshot
    monkeypatch.setattr(capture, "read_snapshot", busy)
    mongo.db.t.insert_many({"_id": n, "v": 0} for n in range(50))
    source = mongo.changes("stop.mode = latest, batch.size = 10")
    project.run(source, MIRROR)
    assert (copied(project) == [(n, 0) for n in range(50)]) == keeps_snapshot
    project.run(source, MIRROR)
    assert copied(project) == [(one["_id"], one["v"]) for one in mongo.documents("t")]


def test_with_post_images_a_history_has_every_version(mongo, project):
    mongo.db.create_collection("t", changeStreamPreAndPostImages={"enabled": True}).insert_one(
        {"_id": 1, "v": 0}
    )
    rename = "FieldMapper { field_mapper { _id = id, v = v } }"
    sinks = sqlite_sink("table_mode = history") + "\n" + mongo.sink("table_mode = history")
    project.run(mongo.changes(), sinks, rename)
    for value in (1, 2):
        mongo.db.t.update_one({}, {"$set": {"v": value}})
    mongo.db.t.delete_one({})
    project.run(mongo.changes(), sinks, rename)
    assert copied(project, columns="v, _valid_to IS NOT NULL") == [(0, 1), (1, 1), (2, 1)]
    assert [(one["v"], bool(one["_valid_to"])) for one in mongo.documents(by="_valid_from")] == [
        (0, 1),
        (1, 1),
        (2, 1),
    ]


def test_a_stream_commits_whole_transactions_and_finds_new_collections(mongo, project):
    mongo.db.t_a.insert_one({"_id": 0})
    source = mongo.changes("poll.max.batch.size = 7", ["t_.*"])
    counts = set()
    with project.streaming(
        source, MIRROR, env="checkpoint.interval = 10, read_limit.rows_per_second = 300"
    ) as stream:
        wait_until(lambda: stream.done() or project.sql("SELECT 1 FROM sqlite_master WHERE name = 't_a'"))
        with mongo.db.client.start_session() as session, session.start_transaction():
            mongo.db.t_a.insert_many([{"_id": n} for n in range(1, 100)], session=session)
        wait_until(lambda: counts.add(len(copied(project, "t_a"))) or 100 in counts or stream.done())
        mongo.db.other.insert_one({})
        mongo.db.t_b.insert_one({"_id": "new"})
        wait_until(lambda: stream.done() or project.sql("SELECT 1 FROM sqlite_master WHERE name = 't_b'"))
    stream.result()
    assert counts <= {1, 100} and copied(project, "t_b") == [("new",)]
    assert not project.sql("SELECT 1 FROM sqlite_master WHERE name = 'other'")


@pytest.mark.parametrize("how", ["drop", "drop the database", "rename over", "another type of id"])
def test_a_collection_that_the_log_cannot_follow_is_copied_again(mongo, project, how):
    mongo.db.t.insert_many([{"_id": "a"}, {"_id": "b"}])
    sinks = MIRROR + "\n" + mongo.sink("table_mode = mirror").replace(mongo.db.name, f"{mongo.db.name}_copy")
    with project.streaming(mongo.changes(""), sinks) as stream:
        wait_until(lambda: stream.done() or project.sql("SELECT 1 FROM sqlite_master WHERE name = 't'"))
        if how == "drop":
            mongo.db.t.drop()
        elif how == "drop the database":
            mongo.db.client.drop_database(mongo.db.name)
        elif how == "rename over":
            mongo.db.fresh.insert_one({"_id": "a"})
            mongo.db.fresh.rename("t", dropTarget=True)
        mongo.db.t.insert_one({"_id": 1 if how == "another type of id" else "c"})
        mongo.db.t.delete_many({"_id": "a"})
        right = [('"b"',), ("1",)] if how == "another type of id" else [("c",)]
        wait_until(lambda: stream.done() or copied(project) == right)
    stream.result()
    assert list(mongo.db.client[f"{mongo.db.name}_copy"].copy.find().sort("_id")) == mongo.documents("t")


@pytest.mark.parametrize("how", ["drop", "rename"])
def test_a_collection_that_is_gone_leaves_the_others_going(mongo, project, caplog, how):
    source = mongo.changes(collections=["t", "u"])
    for name in "tu":
        mongo.db[name].insert_one({"_id": 1})
    project.run(source, MIRROR)
    mongo.db.t.drop() if how == "drop" else mongo.db.t.rename("elsewhere")
    for number in (2, 3):
        mongo.db.u.insert_one({"_id": number})
        project.run(source, MIRROR)
    assert (copied(project), copied(project, "u")) == ([(1,)], [(1,), (2,), (3,)])
    assert f"{mongo.db.name}.t is gone" in caplog.text


@pytest.mark.parametrize(
    "kind",
    ["postgres", *(pytest.param(k, marks=pytest.mark.exhaustive) for k in ("duckdb", "delta", "iceberg"))],
)
def test_a_mirror_stays_equal_while_fields_change_their_types(mongo, project, new_database, kind):
    from bson import Decimal128, Int64

    lakes = {"delta": Delta, "iceberg": Iceberg}
    sink = (
        lakes[kind](project.folder).sink("table_mode = mirror")
        if kind in lakes
        else new_database(kind).jdbc("table_mode = mirror")
    )
    first = {
        "price": Decimal128("1.5"),
        "at": dt.datetime(2024, 1, 1),
        "x": 2.0,
        "raw": b"\xff",
        "big": Int64(2**53 + 1),
        "n": 1,
    }
    mongo.db.t.insert_one(first)
    project.run(mongo.changes(), sink)
    for later in (
        {"price": Decimal128("1.25"), "n": 0.5},
        {"big": 0.5},
        {"at": "x", "x": "x", "raw": "x", "n": "x"},
    ):
        mongo.db.t.insert_one(later)
        project.run(mongo.changes(), sink)
    done = project.cli("verify", "-c", "job.conf")
    assert "equal, 4 rows" in done.stdout and done.returncode == 0, done.stdout + done.stderr


def test_collections_can_be_added_emptied_and_refreshed_alone(mongo, project):
    mongo.db.t.insert_one({"_id": 1})
    mongo.db.create_collection("u")
    project.run(mongo.changes(), MIRROR)
    project.run(mongo.changes(collections=["t", "u"]), MIRROR)
    mongo.db.u.insert_one({"_id": 2, "v": "x"})
    project.run(mongo.changes(collections=["t", "u"]), MIRROR)
    assert (copied(project), copied(project, "u")) == ([(1,)], [("2", "x")])
    project.sql("UPDATE u SET v = 'damaged'")
    assert project.cli("run", "-c", "job.conf", "--table", "u", "--full-refresh").returncode == 0
    assert copied(project, "u") == [("2", "x")]
    mongo.db.u.delete_many({})
    mongo.db.t.insert_one({"_id": 3})
    project.run(mongo.changes(collections=["u"]), MIRROR)
    assert (copied(project), copied(project, "u")) == ([(1,)], [])


def test_it_can_start_from_now_or_between_two_times(mongo, project, rows):
    mongo.db.t.insert_one({"_id": "early"})
    latest = mongo.changes("startup.mode = latest, stop.mode = latest, schema.fields { _id = string }")
    assert rows(latest) == []
    start = int(time.time()) + 1
    wait_until(lambda: time.time() > start)
    mongo.db.t.insert_one({"_id": "within"})
    assert rows(latest) == [{"_id": "within"}]
    wait_until(lambda: time.time() > start + 1)
    mongo.db.t.insert_one({"_id": "late"})
    times = f"startup {{ mode = timestamp, timestamp = {start}000 }}, stop {{ mode = timestamp, timestamp = {start + 1}000 }}"
    assert rows(mongo.changes(times), name="window") == [{"_id": "within"}]


def test_a_document_near_the_limit_arrives(mongo, project):
    mongo.db.create_collection("t", changeStreamPreAndPostImages={"enabled": True}).insert_one(
        {"_id": 1, "v": ""}
    )
    project.run(mongo.changes(), MIRROR)
    mongo.db.t.update_one({}, {"$set": {"v": "x" * (15 << 20)}})
    project.run(mongo.changes(), MIRROR)
    assert copied(project, columns="length(v)") == [(15 << 20,)]


def test_what_cannot_be_captured_is_refused(mongo, mongodb_alone, project):
    assert "there is no collection" in project.error(mongo.changes(), MIRROR)
    assert "has only the field `_id`" in project.error(mongo.changes("schema.fields { a = int }"), MIRROR)
    standalone = mongo.changes().replace(str(mongo.server.port), str(mongodb_alone.port))
    assert "--replSet" in project.error(standalone, MIRROR)


@pytest.mark.exhaustive
def test_a_position_that_the_oplog_has_lost_stops_the_job_until_a_refresh(project):
    from tests.connectors.mongodb.conftest import Mongo

    with MongoDb("--oplogSize", "1", "--syncdelay", "1").running() as server, server.client:
        mongo, oplog = Mongo(server), server.client.local["oplog.rs"]
        mongo.db.t.insert_one({"_id": 1})
        project.run(mongo.changes(), MIRROR)
        missed = mongo.db.command("insert", "t", documents=[{"_id": 2}])["operationTime"]
        wait_until(
            lambda: mongo.db.noise.insert_one({"v": "x" * 500_000}) and oplog.find_one()["ts"] > missed, 120
        )
        for _ in range(2):
            assert "the oplog no longer goes back to" in project.error(mongo.changes(), MIRROR)
        assert project.cli("run", "-c", "job.conf", "--full-refresh").returncode == 0
        assert copied(project) == [(1,), (2,)]
