"""The servers of one soak worker, and what one story has on them."""

import random
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.connectors.jdbc.databases import Database, DuckDbDatabase, SqliteDatabase
from tests.servers.mysql import MariaDb
from tests.servers.postgres import Postgres
from tests.soak import systems
from tests.support.project import Project
from tests.support.proxy import proxy_to

FILES = {"sqlite": SqliteDatabase, "duckdb": DuckDbDatabase}


class Servers(ExitStack):
    """Each starts when it is first asked for. They are a worker's own, since it crashes them."""

    def __init__(self):
        super().__init__()
        self._running = {}

    def get(self, kind):
        if kind not in self._running:
            self._running[kind] = self.enter_context(self._start(kind))
        return self._running[kind]

    def _start(self, kind):
        if kind in systems.KINDS:
            return systems.load(kind).running()
        if kind == "kafka":
            from tests.servers.kafka_broker import running_broker

            return running_broker(Path(self.enter_context(tempfile.TemporaryDirectory())))
        if kind == "plain_mariadb":  # with no binary log, which would rule out a swap
            return MariaDb(capture=False).running()
        return {"postgres": Postgres, "mariadb": MariaDb}[kind](capture=True).running()


class World(ExitStack):
    """A job reaches each database server through a proxy, and the story's own clients do not."""

    def __init__(self, seed, servers):
        super().__init__()
        self.random, self.servers, self.proxies = random.Random(seed), servers, {}
        self.project = Project(Path(self.enter_context(tempfile.TemporaryDirectory())))
        self.duckdbs = []
        self._files = iter(("a.db", "b.db"))

    def server_of(self, kind):
        return None if kind in FILES else self.servers.get(kind)

    def new_database(self, kind):
        if kind in FILES:
            db = FILES[kind](self.project, next(self._files))
            self.duckdbs += [db] * (kind == "duckdb")
            return db
        server = self.servers.get(kind)
        if server not in self.proxies:
            self.proxies[server] = self.enter_context(proxy_to(server))
        db = Database(kind.removeprefix("plain_"), server)
        if db.kind == "mariadb":
            db.sql("ALTER DATABASE CHARACTER SET utf8mb4")
        self.callback(db.server.sql, f"DROP DATABASE {db.name}" + " WITH (FORCE)" * (kind == "postgres"))
        return db

    def jdbc(self, db, options):
        options += ", connection_check_timeout_sec = 2"
        if db.kind in FILES:
            return db.jdbc(options)
        return db.jdbc(
            options, url=db.url.replace(f":{db.server.port}/", f":{self.proxies[db.server].port}/")
        )
