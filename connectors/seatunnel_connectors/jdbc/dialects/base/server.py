"""What the databases that run as servers share: their URLs, and staging in tables of the target."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import pyarrow as pa

from seatunnel_connectors.jdbc.client import Connection, RefusalError
from seatunnel_connectors.jdbc.dialects.base.dialect import (
    EVERY_TABLE,
    INTERNAL_PREFIX,
    Dialect,
    StoredColumn,
    StoredTable,
)
from seatunnel_connectors.jdbc.dialects.base.staging import KIND, SEQUENCE, Stage, StageWriter, staged_name
from seatunnel_connectors.jdbc.options import JdbcSinkOptions
from seatunnel_core.api import (
    BadValueError,
    ConfigError,
    Dataset,
    Json,
    Key,
    SeaTunnelError,
    TableId,
    Transaction,
)
from seatunnel_core.kit.arrays import first_failure
from seatunnel_core.kit.messages import warn_about_job


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    database: str
    user: str | None
    password: str | None
    parameters: Mapping[str, str]
    """The Java driver's, by lower-case name. Those that we do not know change no data."""

    def is_on(self, parameter: str) -> bool:
        return self.parameters.get(parameter, "").lower() in ("true", "yes")

    def time_zone(self) -> str | None:
        """The zone that the URL asks for, by any of the Java drivers' spellings."""
        given = self.parameters
        named = (given.get(name) for name in ("servertimezone", "connectiontimezone", "timezone"))
        settings = f"{given.get('options', '')} {given.get('sessionvariables', '')}"
        setting = re.search(r"(?i)time_?zone\s*=\s*'?([^\s,;']+)", settings)
        return next(filter(None, named), setting[1] if setting else None)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def driver(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        command = f"pip install 'seatunnel-dagster[{extra}]'"
        raise ConfigError(f"the driver {module} is not installed. Run: {command}", option="url") from None


class StagingInTables(Dialect):
    @abstractmethod
    def copy_in(self, connection: Connection, stage: Stage, columns: Sequence[pa.Array]) -> None:
        """Append rows by the bulk path. Raises RefusalError if one would not be kept as it is."""

    @abstractmethod
    def list_internal(self, connection: Connection) -> list[TableId]:
        """The tables whose names start with INTERNAL_PREFIX, in every schema."""

    def flush(self, connection: Connection, stage: Stage) -> None:
        """Make all that this connection has staged durable."""

    def stage_shape(self, stage: Stage) -> StoredTable:
        values = (StoredColumn(staged_name(n), native) for n, native in enumerate(stage.native_types))
        columns = (
            StoredColumn(SEQUENCE, "BIGINT", stage.paged),
            StoredColumn(KIND, "SMALLINT DEFAULT 0"),
            *values,
        )
        return StoredTable(columns, (Key("", (SEQUENCE,)),) if stage.paged else ())

    def create_stage(self, connection: Connection, stage: Stage) -> None:
        for statement in self.create_table(stage.id, self.stage_shape(stage)):
            connection.execute(statement)

    def open_staging(self, transaction: Transaction) -> StageWriter:
        return _TableStageWriter(self)

    def attach_staging(self, connection: Connection, location: Json, stages: Sequence[TableId]) -> None:
        if missing := set(stages) - set(self.list_internal(connection)):
            raise SeaTunnelError(f"the staged rows in {missing.pop()} have vanished, and are not published.")

    def discard_staging(self, transaction: Transaction) -> None:
        with self.connect("commit") as connection:
            for table in self.list_internal(connection):
                if transaction.covers(table.name.removeprefix(INTERNAL_PREFIX)):
                    connection.execute(f"DROP TABLE {self.quote_table(table)}")


class _TableStageWriter(StageWriter):
    """Each batch commits by itself, so a stalled writer holds no lock."""

    def __init__(self, dialect: StagingInTables) -> None:
        self._dialect = dialect
        self._connection = dialect.connect("stage")
        self._last: Stage | None = None

    def create(self, stage: Stage) -> str:
        self._dialect.create_stage(self._connection, stage)
        self._last = stage
        return self._dialect.quote_table(stage.id)

    def add_flag(self, stage: Stage) -> None:
        flag = staged_name(len(stage.native_types) - 1)
        self._connection.execute(
            f"ALTER TABLE {self._dialect.quote_table(stage.id)} ADD {flag} SMALLINT DEFAULT 0"
        )

    def load(self, stage: Stage, columns: Sequence[pa.Array]) -> None:
        refusals: list[RefusalError] = []

        def attempt(rows: range, keep: bool = False) -> None:
            self._connection.begin()
            try:
                self._dialect.copy_in(self._connection, stage, [c[rows.start : rows.stop] for c in columns])
            except RefusalError as error:
                refusals.append(error)
                self._connection.rollback()
                raise
            (self._connection.commit if keep else self._connection.rollback)()

        try:
            attempt(range(len(columns[0])), keep=True)
        except RefusalError:
            row = first_failure(range(len(columns[0])), attempt, (RefusalError,))
            named = re.search(r"""(?i)column (?:\S*\.)?['"`]?(c\d+)\b""", refusals[-1].context)
            reason = f"{refusals[-1].message}. Correct the value, or give the column another type."
            raise BadValueError(reason, row, named[1] if named else None) from None

    def flush(self) -> None:
        if self._last:
            self._dialect.flush(self._connection, self._last)

    def close(self) -> None:
        self._connection.close()


class ServerDialect(StagingInTables):
    default_port: ClassVar[int]
    icon: ClassVar[str]

    @cached_property
    def address(self) -> Address:
        options = self.options
        try:
            # A variable with no value yet may stand for the port.
            url = urlsplit(re.sub(r":\$\{\w+\}(?=/|$)", "", options.url.removeprefix("jdbc:")))
            host, port = url.hostname, url.port or self.default_port
        except ValueError:
            host = None
        if not host or "," in host:
            example = f"jdbc:{self.kind}://localhost:{self.default_port}/shop"
            raise ConfigError(f"the url must name one host, as in {example}", option="url")
        given = {**dict(parse_qsl(url.query)), **options.properties}
        parameters = {name.lower(): value for name, value in given.items()}
        password = options.password.get_secret_value() if options.password else parameters.get("password")
        return Address(
            host,
            port,
            unquote(url.path[1:]),
            options.user or parameters.get("user") or (url.username and unquote(url.username)),
            password or (url.password and unquote(url.password)),
            parameters,
        )

    @property
    def url(self) -> str:
        return f"jdbc:{self.kind}://{self.address}/{quote(self.address.database, safe='')}"

    def at(self, url: str) -> Dialect:
        moved = super().at(url)
        if isinstance(moved, type(self)):
            there = moved.address
            moved.address = replace(self.address, host=there.host, port=there.port, database=there.database)
        return moved

    def check_url(self) -> None:
        zone = self.address.time_zone()
        if zone and not re.fullmatch(r"(?i)(etc/)?(utc|gmt|z)?([-+ ]?0?0(:?00)?)?", zone):
            message = (
                f"the time zone {zone!r} is not used: every session runs in UTC. So a time in a query is "
                "taken for UTC, and an instant that goes into a column with no zone becomes its UTC time. "
                "Convert such values in a query, and take the zone out of the url."
            )
            warn_about_job(ConfigError(message, option="url"))

    @property
    def staging_schema(self) -> str | None:
        return self.options.staging_schema if isinstance(self.options, JdbcSinkOptions) else None

    def check_filled(self) -> None:
        if "${" in self.options.url:
            raise ConfigError("a ${...} in the url has no value. Pass it with -i.", option="url")

    def dataset_at(self, *names: str | None) -> Dataset:
        key = tuple(name for name in names if name and EVERY_TABLE not in name) or (self.address.host,)
        path = "/".join(quote(name, safe="") for name in key)
        return Dataset(f"{self.kind}://{self.address}/{path}", key, (self.icon,), table_name=".".join(key))
