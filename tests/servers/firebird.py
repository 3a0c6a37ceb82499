"""A Firebird server of the tests' own, and its databases."""

import os
import shutil
import signal
import socket
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.connectors.jdbc.databases import Database
from tests.servers.base import INSTALLED, need
from tests.servers.process import ServerProcess

PROGRAM = INSTALLED / "firebird/usr/sbin/firebird"


class Firebird(ServerProcess):
    user = "SYSDBA"
    crash_signal = signal.SIGKILL

    def install(self):
        """The folder becomes the server's root, so that it reads no settings and no users of the system's."""
        (shared,) = Path("/usr/lib").glob("*/firebird/3.0")
        for name in ("firebird.msg", "plugins", "plugins.conf"):
            (self.folder / name).symlink_to(shared / name)
        shutil.copytree(shared / "intl", self.folder / "intl")  # through links it finds no WIN1252
        security = self.folder / "security.fdb"
        settings = {
            "RemoteBindAddress": self.host,
            "RemoteServicePort": self.port,
            "SecurityDatabase": security,
        }
        (self.folder / "firebird.conf").write_text("".join(f"{k} = {v}\n" for k, v in settings.items()))
        own = dict.fromkeys(("FIREBIRD", "FIREBIRD_LOCK", "FIREBIRD_TMP"), str(self.folder))
        self.run_as = {"env": os.environ | own}
        (self.folder / "setup.sql").write_text(
            f"CREATE DATABASE '{security}'; CREATE USER {self.user} PASSWORD '{self.password}'; COMMIT;"
            "CREATE DATABASE 'empty.fdb' PAGE_SIZE 8192 DEFAULT CHARACTER SET UTF8; COMMIT;\n"
        )
        self.run("isql-fb", "-bail", "-quiet", "-user", self.user, "-input", "setup.sql")
        self.run("gfix", "-user", self.user, "-write", "async", "empty.fdb")

    def command(self):
        return [PROGRAM]

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0

    def create_database(self):
        return str(shutil.copy(self.folder / "empty.fdb", self.folder / f"db{next(self._numbers)}.fdb"))

    def connect(self, database):
        from firebird.driver import connect

        address = f"{self.host}/{self.port}:{database}"
        return connect(address, user=self.user, password=self.password, charset="UTF8")

    def sql(self, script, database):
        """Runs statements, each in a transaction of its own, and returns the rows of the last."""
        with closing(self.connect(database)) as connection:
            for statement in script.split(";"):
                with connection.cursor() as cursor:
                    cursor.execute(statement)
                    rows = cursor.fetchall() if cursor.description else []
                connection.commit()
        return rows


class FirebirdDatabase(Database):
    def __init__(self, server):
        super().__init__("firebirdsql", server)

    def all_tables(self):
        listed = self.sql("SELECT trim(rdb$relation_name) FROM rdb$relations WHERE rdb$system_flag = 0")
        return {name for (name,) in listed}

    def rows(self, table="t", columns="*"):
        return self.sql(f"SELECT {columns} FROM {table} ORDER BY 1")

    def names(self, table):
        fields = f"rdb$relation_fields WHERE rdb$relation_name = '{table}' ORDER BY rdb$field_position"
        return [name for (name,) in self.sql(f"SELECT trim(rdb$field_name) FROM {fields}")]


@pytest.fixture(scope="session")
def firebird():
    need(find_spec("sqlalchemy_firebird"), "sqlalchemy-firebird", "make setup")
    need(PROGRAM.exists() and shutil.which("isql-fb"), "Firebird", "make servers")
    with Firebird().running() as server:
        yield server
