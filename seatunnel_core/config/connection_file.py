"""A project's `connections.conf`: finding it, parsing it once, and what each environment sees of it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from seatunnel_core.api.errors import ConfigError, Location, suggest
from seatunnel_core.config.hocon.files import Files
from seatunnel_core.config.hocon.syntax import Field, Object, Substitution, Text

FILE_NAME = "connections.conf"
ENVIRONMENT_VARIABLE = "SEATUNNEL_ENV"

_ENVIRONMENTS = "environments"
_HEIR = "inherits_state"
_SINK_SECTION = re.compile(rb'^\s*"?(sink|output)"?\s*[{=:]', re.MULTILINE)

_parsed: dict[Path, tuple[Files, ConnectionFile | None]] = {}


class ConnectionFile:
    """The file as it is written. Nothing in it is resolved, so it needs no secret."""

    def __init__(self, path: Path, root: Object, warnings: Sequence[str]) -> None:
        self.path = path
        self.warnings = tuple(warnings)
        self._shared = [field for field in root.fields if field.key not in (_ENVIRONMENTS, _HEIR)]
        _refuse_dotted_names(self._shared)
        self._environments: dict[str, list[Field]] = {}
        self._locations: dict[str, Location] = {}
        self._section = Location(str(path), 1)
        for section in (field for field in root.fields if field.key == _ENVIRONMENTS):
            self._section = section.location
            for environment in _block_of(section):
                self._add_environment(environment)
        heirs = [self._read_heir(field) for field in root.fields if field.key == _HEIR]
        self.heir = heirs[-1] if heirs else None
        """The environment that goes on from the state which jobs had before they used connections."""

    def check_environment(self, name: str | None) -> None:
        """Raise ConfigError unless the file has this environment, or has none and none is named.

        There is no default: a deployment that forgot the variable would load development's targets.
        """
        if name in self._environments or not (name or self._environments):
            return
        if not self._environments:
            message = (
                f"{ENVIRONMENT_VARIABLE} is {name!r}, but this file has no `{_ENVIRONMENTS}` block. "
                "Add one, or unset the variable."
            )
        elif name:
            hint = suggest(name, self._environments, "environments")
            message = f"{ENVIRONMENT_VARIABLE} is {name!r}, but there is no such environment.{hint}"
        else:
            message = (
                f"{ENVIRONMENT_VARIABLE} is not set. Set it to one of: {', '.join(self._environments)}. "
                "On your own machine, put it in the project's .env file."
            )
        raise ConfigError(message, location=self._section)

    def check_connection(self, name: str, environment: str | None, used_at: Location) -> None:
        """Raise ConfigError unless the environment has the whole of this connection."""
        for part in self._with_bases(name, environment):
            owners = [owner for owner, fields in self._environments.items() if part in _keys(fields)]
            if environment and owners and environment not in owners:
                message = (
                    f"the connection {part!r} has values for {', '.join(owners)}, but none for "
                    f"{environment}. Add them here, or `{part} {{}}` if it needs none."
                )
                raise ConfigError(message, location=self._locations[environment])
        if name not in (known := _keys(self.seen_by(environment).fields)):
            hint = suggest(name, known, "connections") or " Add it there."
            raise ConfigError(f"there is no connection {name!r} in {self.path}.{hint}", location=used_at)

    def seen_by(self, environment: str | None) -> Object:
        """The shared values together with those of one environment."""
        return Object((*self._shared, *self._environments.get(environment or "", ())))

    def _with_bases(self, name: str, environment: str | None) -> list[str]:
        """A connection, and those that it builds on, as in `lake = ${root} { ... }`."""
        names = [name]
        for known in names:  # it grows meanwhile
            pieces = (
                p for field in self.seen_by(environment).fields if field.key == known for p in field.value
            )
            bases = {piece.path[0] for piece in pieces if isinstance(piece, Substitution)}
            names += sorted(bases.difference(names))
        return names

    def _add_environment(self, environment: Field) -> None:
        # It becomes a part of the names of folders and of replication slots.
        if not re.fullmatch("[a-z0-9_]+", environment.key):
            message = f"{environment.key!r} cannot name an environment. Use small letters, digits and _."
            raise ConfigError(message, location=environment.location)
        fields = _block_of(environment)
        _refuse_dotted_names(fields)
        _refuse_overrides(self._shared, fields)
        self._environments.setdefault(environment.key, []).extend(fields)
        self._locations.setdefault(environment.key, environment.location)

    def _read_heir(self, field: Field) -> str:
        match field.value:
            case (Text(text=name),) if name in self._environments:
                return name
        raise ConfigError(f"{_HEIR} must be the name of one of the {_ENVIRONMENTS}.", location=field.location)


def locate_connection_file(job_file: Path) -> Path | None:
    """The nearest one in the job's folder or above it, as far up as the project's pyproject.toml."""
    for folder in Path(os.path.abspath(job_file)).parents:
        if is_connection_file(folder / FILE_NAME):
            return folder / FILE_NAME
        if os.path.isfile(folder / "pyproject.toml"):
            break
    return None


def find_connection_file(job_file: Path) -> ConnectionFile | None:
    """The connections that a job can use, if there are any. Raises ConfigError if their file is faulty."""
    path = locate_connection_file(job_file)
    return _load(path) if path else None


def is_connection_file(path: Path) -> bool:
    """Whether a file holds connections, even faulty ones. A job may have the same name."""
    if path.name != FILE_NAME or not os.path.isfile(path):
        return False
    try:
        return _load(Path(os.path.abspath(path))) is not None
    except ConfigError:
        return True


def _load(path: Path) -> ConnectionFile | None:
    """The file, or None if it is a job. It is parsed again only if it, or what it includes, has changed."""
    if (known := _parsed.get(path)) and known[0].are_unchanged():
        return known[1]
    files = Files()
    try:
        root = files.parse_text(files.read(path), Location(str(path)))
    except ConfigError:
        with suppress(OSError):
            if _SINK_SECTION.search(path.read_bytes()):
                return None
        raise
    keys = set(_keys(root.fields))
    is_job = bool(keys & {"source", "sink"}) or keys >= {"input", "output"}
    loaded = None if is_job else ConnectionFile(path, root, files.warnings)
    _parsed[path] = files, loaded
    return loaded


def _keys(fields: Sequence[Field]) -> list[str]:
    return [field.key for field in fields]


def _block_of(field: Field) -> tuple[Field, ...]:
    match field.value:
        case (Object(fields=fields),) if not field.appends:
            return fields
    message = f"{field.key} must be a plain block: {field.key} {{ ... }}."
    raise ConfigError(message, location=field.location)


def _members(field: Field) -> Iterator[Field]:
    for piece in field.value:
        if isinstance(piece, Object):
            yield from piece.fields


def _refuse_dotted_names(fields: Sequence[Field]) -> None:
    """A key with dots is one name, as everywhere in SeaTunnel, so no connection would get its value."""
    for field in fields:
        outer, dot, inner = field.key.partition(".")
        if dot:
            message = f"{field.key} does not reach into {outer}. Write `{outer} {{ {inner} ... }}`."
            raise ConfigError(message, location=field.location)


def _refuse_overrides(shared: Sequence[Field], own: Sequence[Field]) -> None:
    """A shared value that some environment replaces is one that another can fall back on by mistake."""
    for field in own:
        for other in (other for other in shared if other.key == field.key):
            if not all(any(isinstance(piece, Object) for piece in one.value) for one in (field, other)):
                message = (
                    f"{field.key} already has a value for every environment, at {other.location}. "
                    "Move that into the environments that it is for, so that none gets it by mistake."
                )
                raise ConfigError(message, location=field.location)
            _refuse_overrides([*_members(other)], [*_members(field)])
