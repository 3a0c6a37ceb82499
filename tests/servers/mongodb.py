"""Real MongoDB servers that ask for a password: a replica set of one member, and a standalone one."""

import signal
from contextlib import suppress
from importlib.util import find_spec

import pytest

from tests.servers.base import INSTALLED, need
from tests.servers.process import ServerProcess
from tests.support.project import wait_until


class MongoDb(ServerProcess):
    program = INSTALLED / "mongodb/bin/mongod"
    crash_signal = signal.SIGKILL

    def __init__(self, *more_options, is_replica_set=True, cache_gb=0.25):
        need(self.program.exists(), "MongoDB", "make servers")
        need(find_spec("pymongo"), "PyMongo", "make setup")
        super().__init__()
        self.is_replica_set, self.cache_gb, self.client = is_replica_set, cache_gb, None
        self.more_options = more_options
        self.uri = f"mongodb://tester:{self.password}@{self.host}:{self.port}/"

    def install(self):
        (self.folder / "key").write_text("theKeyOfTheMembers")
        (self.folder / "key").chmod(0o600)

    def command(self):
        options = f"--dbpath . --bind_ip {self.host} --port {self.port} --nounixsocket --auth --quiet"
        options += (
            f" --wiredTigerCacheSizeGB {self.cache_gb} --setParameter diagnosticDataCollectionEnabled=false"
        )
        options += " --setParameter enableTestCommands=1 --setParameter scramSHA256IterationCount=5000"
        options += " --replSet rs0 --keyFile key" * self.is_replica_set
        return [self.program, *options.split(), *self.more_options]

    def _connect(self, **login):
        from pymongo import MongoClient

        return MongoClient(self.host, self.port, directConnection=True, serverSelectionTimeoutMS=100, **login)

    def _hello(self):
        from pymongo.errors import PyMongoError

        with suppress(PyMongoError), self._connect() as client:
            return client.admin.command("hello")
        return {}

    def is_ready(self):
        return bool(self._hello())

    def start(self):
        from pymongo import MongoClient

        super().start()
        if self.client:
            self.client.close()
        elif self.is_replica_set:
            with self._connect() as client:
                members = [{"_id": 0, "host": f"{self.host}:{self.port}"}]
                client.admin.command("replSetInitiate", {"_id": "rs0", "members": members})
        wait_until(lambda: self._hello().get("isWritablePrimary"), 60)
        if not self.client:
            with self._connect() as client:
                client.admin.command("createUser", "tester", pwd=self.password, roles=["root"])
        self.client = MongoClient(self.uri, datetime_conversion="DATETIME_AUTO", journal=True)

    def new_database(self):
        return self.client[f"db{next(self._numbers)}"]


@pytest.fixture(scope="session")
def mongodb():
    with MongoDb().running() as server, server.client:
        yield server


@pytest.fixture(scope="session")
def mongodb_alone():
    with MongoDb(is_replica_set=False).running() as server, server.client:
        yield server
