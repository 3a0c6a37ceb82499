"""The Mask transform: hashes, redacts or drops columns, and fails where it might miss one."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import SecretStr

from seatunnel_core.api import (
    Batch,
    Column,
    ConfigError,
    Event,
    Options,
    SchemaChange,
    Table,
    TableId,
    option,
)
from seatunnel_core.api.values.text import render_text
from seatunnel_core.kit.arrays import unchunked
from seatunnel_core.kit.json_text import render_json
from seatunnel_core.kit.messages import suggest
from seatunnel_core.kit.sql.table_names import KnownTables, NamesTables
from seatunnel_core.transforms.projection import ByTable, Field, ProjectingTransform, Projection, copy_of
from seatunnel_core.transforms.sql.database import plain_errors, shared_cursor
from seatunnel_core.transforms.validator import ORIGINAL_DATA, is_error_table

_Action: TypeAlias = Literal["hash", "redact", "drop"]
_ACTIONS: tuple[_Action, ...] = ("hash", "redact", "drop")
"""From the one that hides least."""
_REDACTED = "***"
_HASH_LENGTH = 64
_HASH_QUERY = "SELECT sha256(salted) FROM input"
_KEYS_OF_HASHES = ("PRIMARY_KEY", "UNIQUE_KEY", "INDEX_KEY")


class MaskOptions(Options):
    """The options of the Mask transform."""

    hash: list[str] = option([], doc="Columns whose values become a salted SHA-256, as 64 hex digits.")
    redact: list[str] = option([], doc=f"Columns whose text becomes `{_REDACTED}`. Other types become NULL.")
    drop: list[str] = option([], doc="Columns to remove.")
    salt: SecretStr | None = option(None, doc="The secret that `hash` needs.")


@dataclass(frozen=True)
class _Rule:
    """One entry of an option: `column` or `table.column`, in any case, with `*` for any text."""

    action: _Action
    text: str

    def column_patterns(self, table: str) -> list[str]:
        """What it asks of a column of this table. A column's own name may have dots, so there are several."""
        parts = self.text.split(".")
        cuts = [cut for cut in range(1, len(parts)) if _fits_table(parts[:cut], table)]
        return [".".join(parts[cut:]) for cut in (0, *cuts)]

    def matching(self, table: str, columns: Iterable[str]) -> list[str]:
        """Those of a table's columns that it names."""
        patterns = self.column_patterns(table)
        return [name for name in columns if any(_fits(pattern, name) for pattern in patterns)]

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """The highest decides: a name over a pattern, then one with a table, then the strictest."""
        return "*" not in self.text, "." in self.text, _ACTIONS.index(self.action)


def _fits(pattern: str, name: str) -> bool:
    regex = ".*".join(map(re.escape, pattern.split("*")))
    return re.fullmatch(regex, name, re.IGNORECASE | re.DOTALL) is not None


def _fits_table(patterns: Sequence[str], table: str) -> bool:
    """Whether the parts that both have agree, from the end: `public.staff` fits `staff`, and the reverse."""
    return all(map(_fits, reversed(patterns), reversed(table.split("."))))


class MaskTransform(ProjectingTransform[MaskOptions], NamesTables):
    """Hides the values of columns, in every table that has them."""

    masks_columns = True

    def check_config(self) -> None:
        self._rules = [_Rule(action, text) for action in _ACTIONS for text in getattr(self.options, action)]
        self._fullest_names: KnownTables = {}
        self._planned: dict[TableId, Table] = {}
        if not self._rules:
            raise ConfigError("it masks nothing. List columns in hash, redact or drop.")
        actions: dict[str, _Action] = {}
        for rule in self._rules:
            if (other := actions.setdefault(rule.text.lower(), rule.action)) != rule.action:
                message = f"{rule.text!r} is in both {other} and {rule.action}. Keep it in one."
                raise ConfigError(message, option=rule.action)
        if self.options.hash and not self._salt.strip():
            raise ConfigError(
                "hash needs a salt that is not empty, or anyone could find a value by hashing guesses. "
                "Add `salt = ${SALT}`, and give that variable a long random value.",
                option="salt",
            )

    def prepare(self) -> None:
        # Not in `check_config`: a job may be loaded where its secrets are not.
        if self.options.hash and re.search(r"\$\{[A-Za-z_][\w.-]*\}", self._salt):
            raise ConfigError("the variable in salt has no value. Give it one.", option="salt")

    def get_secrets_tag(self) -> str:
        # So short that it tells two salts apart, and is of no use for finding one.
        return hashlib.sha256(self._salt.encode()).hexdigest()[:5] if self.options.hash else ""

    @property
    def _salt(self) -> str:
        return self.options.salt.get_secret_value() if self.options.salt else ""

    def match_tables(self, tables: KnownTables, *, complete: bool) -> None:
        self._fullest_names = tables

    def _name_of(self, table: Table) -> str:
        return self._fullest_names.get(table.id, str(table.id))

    def check_tables(self, tables: Sequence[Table]) -> None:
        self._planned = {table.id: table for table in tables}
        for rule in self._rules:
            if not any(rule.matching(self._name_of(table), table.names) for table in tables):
                self._refuse_unmatched(rule, tables)

    def _refuse_unmatched(self, rule: _Rule, tables: Sequence[Table]) -> None:
        """Refuse a rule that names no column, unless it may be for a table whose columns are not known."""
        *parts, column = rule.text.split(".")
        named = [table for table in tables if _fits_table(parts, self._name_of(table))]
        if not all(table.columns for table in named):
            return
        if named:
            hint = suggest(column, (name for table in named for name in table.names))
        else:
            hint = f" The tables are: {', '.join(str(table.id) for table in tables) or 'none'}."
        raise ConfigError(
            f"no table has a column that {rule.text!r} matches.{hint or ' Correct it, or remove it.'}",
            option=rule.action,
        )

    def _actions(self, table: Table) -> dict[str, _Action]:
        """What is done to each masked column of the table."""
        actions: dict[str, _Action] = {}
        for rule in sorted(self._rules, key=lambda rule: rule.rank):
            actions |= dict.fromkeys(rule.matching(self._name_of(table), table.names), rule.action)
        return actions

    def get_masked_columns(self, table: Table) -> Collection[str]:
        return self._actions(table).keys()

    def get_fields(self, table: Table) -> Sequence[Field]:
        actions = self._actions(table)
        _check_table(table, actions)
        fields = []
        for column in table.columns:
            if column.name not in actions:
                fields.append(copy_of(column.name))
            elif actions[column.name] != "drop":
                fields.append(Field(column.name, (column.name,), _masked(column, actions[column.name]).type))
        return fields

    @cached_property
    def projection(self) -> ByTable[Projection]:
        return ByTable(self._project)

    def _project(self, table: Table) -> Projection:
        projection = Projection(table, self.get_fields(table))
        actions = self._actions(table)
        columns = tuple(
            _masked(table.column(column.name), actions[column.name]) if column.name in actions else column
            for column in projection.table.columns
        )
        keys = []
        for key in projection.table.keys:
            done = {actions[name] for name in key.columns if name in actions}
            if not done or (done == {"hash"} and key.kind in _KEYS_OF_HASHES):
                keys.append(key)
        projection.table = replace(projection.table, columns=columns, keys=tuple(keys))
        return projection

    @cached_property
    def _remembered_actions(self) -> ByTable[dict[str, _Action]]:
        return ByTable(self._actions)

    def compute(self, batch: Batch) -> Mapping[str, pa.Array]:
        computed = {}
        for name, action in self._remembered_actions(batch.table).items():
            if action == "hash":
                computed[name] = _hashed(batch.data[name], self._salt)
            elif action == "redact":
                computed[name] = _redacted(batch.data[name])
        return computed

    def apply_event(self, event: Event) -> Sequence[Event]:
        if isinstance(event, SchemaChange):
            self._check_renames(event)
            self._check_replacements(event.table)
        return super().apply_event(event)

    def _check_renames(self, event: SchemaChange) -> None:
        """Refuse a new name under which a column would be treated otherwise than the sinks have it."""
        table = event.table
        before = self._actions(Table(table.id, tuple(Column(old, pa.null()) for old in event.renamed)))
        now = self._actions(table)
        for old, new in event.renamed.items():
            if before.get(old) != now.get(new):
                raise ConfigError(
                    f"the column {old!r} of table {table.id} is now {new!r}, which is not masked alike.",
                    option=before.get(old) or now[new],
                )

    def _check_replacements(self, table: Table) -> None:
        """Refuse a new column in the place of a masked one. A source may not know a rename for what it is."""
        planned = self._planned.get(table.id, table)
        before, now = self._actions(planned), self._actions(table)
        plain = [name for name in table.names if name not in now and name not in planned.names]
        if plain and len(now) < len(before):
            gone = next(name for name in before if name not in now)
            raise ConfigError(
                f"table {table.id} has lost the column {gone!r}, whose values may now be in {plain[0]!r}.",
                option=before[gone],
            )


def _check_table(table: Table, actions: Mapping[str, _Action]) -> None:
    for name in table.key():
        if (action := actions.get(name, "hash")) != "hash":
            raise ConfigError(
                f"the column {name!r} is in the primary key of table {table.id}, whose rows could not be "
                "told apart without it. Put it in hash.",
                option=action,
            )
    if all(actions.get(name) == "drop" for name in table.names):
        raise ConfigError(
            f"it would drop every column of table {table.id}. Leave that table out.", option="drop"
        )
    if is_error_table(table) and ORIGINAL_DATA not in actions:
        raise ConfigError(
            f"the error table {table.id} has whole rows from before the Mask. Put the Mask before the "
            f"DataValidator, or add {ORIGINAL_DATA} to drop."
        )


def _is_text(data_type: pa.DataType) -> bool:
    return data_type in (pa.string(), pa.large_string())


def _masked(column: Column, action: _Action) -> Column:
    """What is still true of a column once it is hashed or redacted."""
    if action == "hash":
        return Column(column.name, pa.string(), column.nullable, _HASH_LENGTH, comment=column.comment)
    nullable = column.nullable or not _is_text(column.type)
    return Column(column.name, column.type, nullable, comment=column.comment)


def _redacted(values: pa.Array) -> pa.Array:
    nothing = pa.nulls(len(values), values.type)
    if not _is_text(values.type):
        return nothing
    return pc.if_else(values.is_valid(), pa.scalar(_REDACTED, values.type), nothing)


def _hashed(values: pa.Array, salt: str) -> pa.StringArray:
    """SHA-256 of the salt and then each value. Users keep these, so the recipe must never change."""
    # The salt goes in as data, since the text of a query can show in an error.
    prefix, separator = (pa.scalar(text.encode(), pa.large_binary()) for text in (salt, ""))
    salted = pc.binary_join_element_wise(prefix, _spelled(values).cast(pa.large_binary()), separator)
    with plain_errors(), shared_cursor(_HASH_QUERY) as cursor:
        cursor.register("input", pa.table({"salted": salted}))
        return unchunked(cursor.sql(_HASH_QUERY).to_arrow_table().column(0)).cast(pa.string())


def _spelled(values: pa.Array) -> pa.Array:
    """Values as text or bytes, alike for equal values whatever the width, the scale or the unit of a type."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _spelled(values.dictionary_decode())
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return values
    if pa.types.is_nested(kind):
        return pc.if_else(values.is_valid(), render_json(values), None)
    text = render_text(values)
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return pc.replace_substring_regex(text, r"\.0+$|(\.\d*[1-9])0+$", r"\1")
    return text
