"""SeaTunnel's SQL job format, as the sections of an ordinary job. No error here quotes an option's value."""

from __future__ import annotations

import re
from dataclasses import dataclass

from seatunnel_core.api.errors import ConfigError, Location, suggest
from seatunnel_core.config.description import ROLES, Role
from seatunnel_core.config.hocon.files import Files
from seatunnel_core.config.hocon.syntax import Array, Field, Object, Text, Value
from seatunnel_core.config.sql_jobs.statements import Token, query_text, split_statements, tables_read

_FORMS = "Use CREATE TABLE t WITH (...), CREATE TABLE t AS SELECT ..., or INSERT INTO t SELECT ..."


@dataclass(frozen=True)
class _Table:
    """A table that a statement has created, with its plugin's options."""

    role: Role
    name: Token
    fields: tuple[Field, ...]


def parse_sql(text: str, file: str, files: Files) -> Object:
    """Parse a SQL job file into the sections that a HOCON one would have."""
    configs, statements = split_statements(text, file)
    fields: list[Field] = []
    for config in configs:
        body = config.text[config.text.index("\n") : config.text.rindex("*/")]
        fields += files.parse_text(body, config.location).fields
    for field in (field for field in fields if field.key in ROLES):
        message = f"a SQL job declares each {field.key} with a statement. Remove this section."
        raise ConfigError(message, location=field.location)
    job = _Job(files)
    # A table may be declared below the statement that uses it.
    for statement in sorted(statements, key=lambda statement: not _is_declaration(statement)):
        job.add(statement)
    if not job.plugins["sink"]:
        message = "the job writes nothing. Add INSERT INTO a table with 'type' = 'sink'."
        raise ConfigError(message, location=Location(file))
    for role, plugins in job.plugins.items():
        fields.append(Field(role, (Array(tuple((plugin,) for plugin in plugins)),), Location(file)))
    return Object(tuple(fields))


def _is_declaration(statement: list[Token]) -> bool:
    return [token.upper for token in statement[:2] + statement[3:4]] == ["CREATE", "TABLE", "WITH"]


class _Job:
    """The plugins that the statements so far make up."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._tables: dict[str, _Table] = {}
        self._unnamed = 0
        self.plugins: dict[Role, list[Object]] = {role: [] for role in ROLES}

    def add(self, statement: list[Token]) -> None:
        words = [token.upper for token in statement]
        match words if len(statement) > 3 and statement[2].is_name else []:
            case ["CREATE", "TABLE", _, "WITH", *_]:
                self._declare(statement[2], statement[4:])
            case ["CREATE", "TABLE", _, "AS", _, *_]:
                self._transform(statement[2].value, statement[4:])
                self._register(_Table("transform", statement[2], ()))
            case ["INSERT", "INTO", _, "SELECT" | "WITH", *_] | ["INSERT", "INTO", _, "(", "SELECT", *_]:
                self._insert(statement[2], statement[3:])
            case ["INSERT", "INTO", _, "(", *_]:
                raise _error("INSERT takes no list of columns. Name them in the SELECT.", statement[3])
            case ["CREATE", "TABLE", _, "(", *_]:
                raise _error("a table takes no list of columns. Give a source a 'schema'.", statement[3])
            case _:
                raise _error(f"a job cannot hold this statement. {_FORMS}", statement[0])

    def _declare(self, name: Token, tokens: list[Token]) -> None:
        options = _read_options(name, tokens)
        connector, kind = options.pop("connector", None), options.pop("type", None)
        if connector is None:
            raise _error(f"the table {name.value!r} names no connector. Add 'connector' = '...'.", name)
        if kind is None or kind.value.lower() not in ("source", "sink"):
            raise _error(
                f"the table {name.value!r} needs 'type' = 'source' or 'type' = 'sink'.", kind or name
            )
        fields = (
            _setting("plugin_name", connector.value, name),
            *(Field(key, self._value(token), token.location) for key, token in options.items()),
        )
        self._register(_Table("source" if kind.value.lower() == "source" else "sink", name, fields))
        if kind.value.lower() == "source":
            self.plugins["source"].append(Object((*fields, _setting("plugin_output", name.value, name))))

    def _value(self, token: Token) -> Value:
        text = token.value.strip()
        if text[:1] + text[-1:] not in ("{}", "[]"):
            return (Text(token.value, quoted=True),)
        text = re.sub(r"(?m)^[^\S\n]*--.*", "", token.value)
        return self._files.parse_text(f"value = {text}", token.location).fields[0].value

    def _register(self, table: _Table) -> None:
        if (other := self._tables.setdefault(table.name.value, table)) is not table:
            line = other.name.location.line
            raise _error(f"the table {table.name.value!r} is also on line {line}. Rename one.", table.name)

    def _insert(self, name: Token, query: list[Token]) -> None:
        sink = self._find(name, written=True)
        if len(query) == 2 and query[1].is_name:
            rows = self._find(query[1], written=False).name.value
        else:
            rows = self._transform(None, query)
        self.plugins["sink"].append(Object((*sink.fields, _inputs([rows], name))))

    def _transform(self, output: str | None, query: list[Token]) -> str:
        names = [self._find(name, written=False).name.value for name in tables_read(query)]
        if not names:
            raise _error("this query reads no table. Add FROM.", query[0])
        if output is None:
            self._unnamed += 1
            output = f"{names[0]}__temp{self._unnamed}"
        settings = {"plugin_name": "Sql", "query": query_text(query), "plugin_output": output}
        fields = (_setting(key, value, query[0]) for key, value in settings.items())
        self.plugins["transform"].append(Object((*fields, _inputs(names, query[0]))))
        return output

    def _find(self, name: Token, *, written: bool) -> _Table:
        alike = (table for known, table in self._tables.items() if known.lower() == name.value.lower())
        if (table := self._tables.get(name.value) or next(alike, None)) is None:
            hint = suggest(name.value, self._tables) or " Create it first."
            raise _error(f"there is no table {name.value!r}.{hint}", name)
        if (table.role == "sink") != written:
            use = "written. Insert into a sink" if written else "read. Select from a source"
            raise _error(f"the table {name.value!r} is a {table.role}, and cannot be {use}.", name)
        return table


def _read_options(table: Token, tokens: list[Token]) -> dict[str, Token]:
    """Parse `('key' = 'value', ...)` into the token of each key's value."""
    options: dict[str, Token] = {}
    rest, before = tokens[::-1], "("

    def take(*wanted: str) -> Token:
        if rest and (rest[-1].text in wanted if wanted else rest[-1].kind != "mark"):
            return rest.pop()
        message = "write the options as ('key' = 'value', 'key' = 'value'), with '' for a quote in a value."
        raise _error(message, rest[-1] if rest else (tokens or [table])[-1])

    take(before)
    while before != ")":
        key = take()
        take("=")
        if key.value in options:
            raise _error(f"the option {key.value!r} is given twice. Remove one.", key)
        options[key.value] = take()
        before = take(",", ")").text
    if rest:
        raise _error("the statement should have ended here. Add a ';'.", tokens[-len(rest) - 1])
    return options


def _setting(key: str, value: str, token: Token) -> Field:
    return Field(key, (Text(value, quoted=True),), token.location)


def _inputs(names: list[str], token: Token) -> Field:
    items = tuple((Text(name, quoted=True),) for name in dict.fromkeys(names))
    return Field("plugin_input", (Array(items),), token.location)


def _error(message: str, token: Token) -> ConfigError:
    return ConfigError(message, location=token.location)
