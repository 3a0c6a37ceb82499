"""What a statement in the binlog does to the captured tables. In doubt, a table is copied again."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from seatunnel_core.api import TableId

_TOKEN = re.compile(
    r"""(?s)/\*M?!\d*|\*/|/\*.*?\*/|(?:--\s|\#)[^\n]*|"""  # the text of a /*! comment */ counts
    r"""(`(?:[^`]|``)*`|"(?:[^"\\]|\\.|"")*"|'(?:[^'\\]|\\.|'')*'|[\w$]+|\S)"""
)
_NO_COLUMN = {"INDEX", "KEY", "UNIQUE", "FULLTEXT", "SPATIAL", "CONSTRAINT", "FOREIGN", "CHECK", "PARTITION"}
_HARMLESS = {"ALGORITHM", "LOCK", "ALTER", "COMMENT", "ENGINE", "FORCE", "AUTO_INCREMENT", "ROW_FORMAT"}
_HARMLESS |= {"ENABLE", "DISABLE", "DEFAULT", "CHARACTER", "CHARSET", "COLLATE"}
_FILLS = {"DEFAULT", "NOT", "AS", "AUTO_INCREMENT", "SERIAL", "KEY"}
_LEAVES_ROWS = {"GRANT", "REVOKE", "ANALYZE", "OPTIMIZE", "FLUSH", "SAVEPOINT", "RELEASE", "XA"}


@dataclass
class Effect:
    """What one statement does to tables and their columns."""

    truncated: TableId | None = None
    altered: TableId | None = None
    dropped: set[str] = field(default_factory=set)
    renamed: dict[str, str] = field(default_factory=dict)
    """By the old names of columns, in lower case. New columns and types show in the next table map."""
    redefined: set[str] = field(default_factory=set)
    """The columns, in lower case, that may have another type now."""
    doubtful: set[TableId] = field(default_factory=set)
    """Tables whose rows may have changed in any way. One with no name stands for its whole database."""


class _Words:
    """The tokens of a statement that are still to be read."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = list(tokens)

    @property
    def first(self) -> str:
        return self.tokens[0].upper() if self.tokens else ""

    def skip(self, *phrases: str) -> bool:
        """Passes over those that are there, in this order."""
        before = len(self.tokens)
        for words in map(str.split, phrases):
            if [token.upper() for token in self.tokens[: len(words)]] == words:
                del self.tokens[: len(words)]
        return len(self.tokens) < before

    def name(self) -> str:
        token = self.tokens.pop(0) if self.tokens else ""
        return token[1:-1].replace(2 * token[0], token[0]) if token[:1] in ("`", '"') else token

    def table(self, database: str) -> TableId:
        first = self.name()
        return TableId(self.name(), first) if self.skip(".") else TableId(first, database)

    def tables(self, database: str) -> Iterator[TableId]:
        """Every name that is left, in case it is a table's."""
        while self.tokens:
            if (table := self.table(database)).name:
                yield table

    def clauses(self) -> Iterator[_Words]:
        """Split at commas, and without what is in brackets."""
        clause = list[str]()
        depth = 0
        for token in [*self.tokens, ","]:
            if token == "," and not depth:
                yield _Words(clause)
                clause = []
            elif not depth:
                clause.append(token)
            if token == "(":
                depth += 1
            elif token == ")":
                depth -= 1


def effect_of(sql: str, database: str, *, is_strict: bool) -> Effect:
    """Work out what a statement does, in a session whose current database is `database`.

    `is_strict` says whether the session's `sql_mode` refuses a value where it would have to change it.
    """
    words = _Words([token for token in _TOKEN.findall(sql) if token])
    if words.skip("TRUNCATE"):
        words.skip("TABLE")
        return Effect(truncated=words.table(database))
    if words.skip("DROP DATABASE", "DROP SCHEMA", "CREATE OR REPLACE DATABASE"):
        words.skip("IF EXISTS")
        return Effect(doubtful={TableId("", words.name())})
    if words.skip("CREATE TABLE", "CREATE OR REPLACE TABLE"):
        return Effect() if words.skip("IF NOT EXISTS") else Effect(doubtful={words.table(database)})
    if words.skip("ALTER TABLE", "ALTER ONLINE TABLE"):
        words.skip("IF EXISTS")
        table = words.table(database)
        effect = Effect(altered=table)
        for clause in words.clauses():
            mentioned = _Words(clause.tokens if clause.first in ("RENAME", "EXCHANGE", "CONVERT") else ())
            if clause.first == "REORGANIZE":  # it drops the rows of a value that a LIST no longer has
                keeps_rows = not re.search(r"(?i)\bVALUES\s+IN\b", sql)
            else:
                keeps_rows = _note(clause, effect, is_strict)
            if not keeps_rows:
                effect.doubtful |= {table, *mentioned.tables(database)}
        return effect
    is_about_tables = words.skip("DROP TABLE", "DROP TABLES", "ALTER IGNORE")
    if not is_about_tables and words.first in {*_LEAVES_ROWS, "CREATE", "DROP", "ALTER"}:
        return Effect()
    return Effect(doubtful=set(words.tables(database)))


def _note(clause: _Words, effect: Effect, is_strict: bool) -> bool:
    """Notes a column that is dropped, renamed or redefined. False if the clause may change rows."""
    if clause.skip("ADD"):
        if not clause.skip("COLUMN") and clause.first in _NO_COLUMN:
            return True
        clause.skip("IF NOT EXISTS")
        if clause.first in ("(", "PRIMARY", "SYSTEM"):
            return False
        definition = " ".join(clause.tokens[1:]).upper().replace("DEFAULT NULL", "NULL").split()
        # Under older defaults, a bare TIMESTAMP is the time of day.
        return not _FILLS & set(definition) and ("TIMESTAMP" not in definition or "NULL" in definition)
    if clause.skip("DROP"):
        if not clause.skip("COLUMN") and clause.first in {*_NO_COLUMN, "PRIMARY", "SYSTEM"}:
            return clause.first not in ("PARTITION", "PRIMARY", "SYSTEM")
        clause.skip("IF EXISTS")
        effect.dropped.add(clause.name().lower())
        return True
    if clause.skip("RENAME COLUMN", "CHANGE"):
        clause.skip("COLUMN", "IF EXISTS")
        old = clause.name()
        clause.skip("TO")
        new = clause.name()
        effect.renamed[old.lower()] = new
    elif clause.skip("MODIFY"):
        clause.skip("COLUMN", "IF EXISTS")
        new = clause.name()
    else:
        return clause.first in _HARMLESS or clause.skip("RENAME INDEX", "RENAME KEY")
    if words := {token.upper() for token in clause.tokens}:
        effect.redefined.add(new.lower())
    fills_nulls = "NOT" in words and (not is_strict or "TIMESTAMP" in words)
    return not fills_nulls and "AS" not in words
