"""MariaDB and MySQL servers of the tests' own."""

import os
import shutil
import signal
from importlib.util import find_spec

import pytest

from tests.servers.base import INSTALLED, need
from tests.servers.process import ServerProcess


class MySql(ServerProcess):
    user = "tester"
    crash_signal = signal.SIGKILL
    program = shutil.which("mysqld", path=INSTALLED / "mysql/bin")
    own_flags = ("--mysqlx=OFF", "--performance-schema=OFF")

    def __init__(self, *, fsync=False, capture=False):
        super().__init__()
        # A server that starts clears its temporary folder, which crashes another that shares it.
        self.flags = ["--no-defaults", f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"]
        self.flags += ["--user=root"] if os.geteuid() == 0 else []
        self.fsync = fsync
        if not fsync:  # a file for each of a thousand small tables is slow to make and to remove
            self.own_flags += ("--innodb-file-per-table=OFF", "--innodb-doublewrite=0")
        logged = ("--log-bin=binlog", "--server-id=1", "--binlog-format=ROW", "--binlog-row-metadata=FULL")
        self.own_flags += (*logged, f"--sync-binlog={int(fsync)}") if capture else ("--skip-log-bin",)

    def install(self):
        self.run(self.program, *self.flags, "--initialize-insecure")

    def command(self):
        account = f"'{self.user}'@'{self.host}'"
        (self.folder / "init.sql").write_text(
            f"CREATE USER IF NOT EXISTS {account} IDENTIFIED BY '{self.password}';\n"
            f"GRANT ALL ON *.* TO {account} WITH GRANT OPTION;\n"
        )
        return [
            *(self.program, *self.flags, *self.own_flags, f"--init-file={self.folder}/init.sql"),
            *(f"--bind-address={self.host}", f"--port={self.port}", f"--socket={self.folder}/socket"),
            *("--skip-name-resolve", f"--innodb-flush-log-at-trx-commit={1 if self.fsync else 2}"),
            # A zone far from the usual ones shows if it leaks into the data.
            "--default-time-zone=+05:45",
        ]

    def is_ready(self):
        import pymysql

        try:
            return self.sql("SELECT 1")
        except pymysql.OperationalError:
            return False

    def connect(self, database=None):
        import pymysql

        return pymysql.connect(
            host=self.host,
            port=self.port,
            user=self.user,
            password=self.password,
            database=database,
            autocommit=True,
            ssl_disabled=True,
            client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS,
            init_command="SET time_zone = '+00:00', sql_mode = 'ANSI_QUOTES,STRICT_ALL_TABLES'",
        )

    def sql(self, script, database=None):
        """Runs statements, and returns the rows of the last."""
        with self.connect(database) as connection, connection.cursor() as cursor:
            cursor.execute(script)
            rows = cursor.fetchall()
            while cursor.nextset():
                rows = cursor.fetchall()
            return list(rows)


class MySql80(MySql):
    program = shutil.which("mysqld", path=INSTALLED / "mysql80/bin")


class MariaDb(MySql):
    program = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
    own_flags = ()

    def install(self):
        self.run(
            "mariadb-install-db", *self.flags, "--auth-root-authentication-method=normal", "--skip-test-db"
        )


def serve_mysql(kind, name, *, capture=True):
    need(find_spec("pymysql"), "PyMySQL", "make setup")
    need(kind.program, name, "make servers")
    with kind(capture=capture).running() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    yield from serve_mysql(MariaDb, "MariaDB")


@pytest.fixture(scope="session")
def mysql():
    yield from serve_mysql(MySql, "MySQL")


@pytest.fixture(scope="session")
def mysql80():
    yield from serve_mysql(MySql80, "MySQL 8.0")
