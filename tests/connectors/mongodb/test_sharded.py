"""A real cluster of two shards behind a router."""

import subprocess
from contextlib import ExitStack

import pytest

from tests.servers.base import free_port, need
from tests.servers.mongodb import MongoDb

pytestmark = [pytest.mark.server, pytest.mark.exhaustive, pytest.mark.timeout(300)]


@pytest.fixture
def router(tmp_path):
    need(MongoDb.program.exists(), "MongoDB", "make servers")
    from pymongo import MongoClient

    def start(program, *options):
        port = free_port()
        local = [
            "--bind_ip",
            "127.0.0.1",
            "--port",
            str(port),
            "--nounixsocket",
            "--logpath",
            tmp_path / f"{port}.log",
        ]
        process = stack.enter_context(
            subprocess.Popen([MongoDb.program.with_name(program), *local, *options])
        )
        stack.callback(process.kill)
        return stack.enter_context(MongoClient("127.0.0.1", port, directConnection=True)), f"127.0.0.1:{port}"

    def replica_set(name, role):
        (tmp_path / name).mkdir()
        client, address = start(
            "mongod", role, "--replSet", name, "--dbpath", tmp_path / name, "--wiredTigerCacheSizeGB", "0.25"
        )
        client.admin.command("replSetInitiate", {"_id": name, "members": [{"_id": 0, "host": address}]})
        return f"{name}/{address}"

    with ExitStack() as stack:
        client, address = start("mongos", "--configdb", replica_set("settings", "--configsvr"))
        for name in "ab":
            client.admin.command("addShard", replica_set(name, "--shardsvr"))
        yield client, f"mongodb://{address}/"


def test_a_sharded_collection_is_mirrored_into_another(router, project):
    client, uri = router
    for name in ("shop.t", "copy.t"):
        client.admin.command("shardCollection", name, key={"_id": "hashed"})
    client.shop.t.insert_many({"_id": n, "v": n} for n in range(100))
    client.shop.gone.insert_one({"_id": 1})
    source = f'MongoDB-CDC {{ hosts = "{uri}", collection = ["shop.gone", "shop.t"], stop.mode = latest }}'
    sink = f'MongoDB {{ uri = "{uri}", database = copy, table_mode = mirror }}'
    project.run(source, sink)
    client.shop.gone.drop()
    client.shop.t.update_many({"v": {"$lt": 20}}, {"$inc": {"v": 1000}})
    client.shop.t.delete_many({"v": {"$gt": 90, "$lt": 100}})
    project.run(source, sink)
    assert list(client.copy.t.find().sort("_id")) == list(client.shop.t.find().sort("_id"))
    assert client.copy.command("collStats", "t")["sharded"]
    done = project.cli("run", "-c", "job.conf", "--full-refresh", "--table", "t")
    assert "is sharded, and cannot be replaced" in done.stderr
