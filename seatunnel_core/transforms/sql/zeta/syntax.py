"""Zeta's grammar, as a dialect of sqlglot."""

from __future__ import annotations

from typing import ClassVar

import pyarrow as pa
import sqlglot
from sqlglot import TokenType, exp

from seatunnel_core.api import ConfigError, parse_type
from seatunnel_core.transforms.sql.query import refusal

_SPECIAL_FORMS = ("CAST", "TRY_CAST", "EXTRACT", "TRIM", "CASE")
_TYPE_NAMES = {"text": "string", "varchar": "string", "char": "string", "datetime": "timestamp"}
_TYPE_NAMES |= {"binary": "bytes", "varbinary": "bytes"}


class Zeta(sqlglot.Dialect):
    NULL_ORDERING = "nulls_are_last"
    NORMALIZE_FUNCTIONS = False

    class Tokenizer(sqlglot.Tokenizer):
        IDENTIFIERS: ClassVar = ['"', "`"]
        HEX_STRINGS: ClassVar = [("0x", ""), ("0X", "")]  # or else 0x1F is a zero that is named x1F
        KEYWORDS: ClassVar = {**sqlglot.Tokenizer.KEYWORDS, "BYTES": TokenType.VARBINARY}

    class Parser(sqlglot.Parser):
        """Leaves every call as it is written: sqlglot would give it another database's meaning."""

        FUNCTIONS: ClassVar = {}
        FUNCTION_PARSERS: ClassVar = {
            name: parse for name, parse in sqlglot.Parser.FUNCTION_PARSERS.items() if name in _SPECIAL_FORMS
        }
        NO_PAREN_FUNCTION_PARSERS: ClassVar = {
            name: parse
            for name, parse in sqlglot.Parser.NO_PAREN_FUNCTION_PARSERS.items()
            if name in _SPECIAL_FORMS
        }

    class Generator(sqlglot.Generator):
        TYPE_MAPPING: ClassVar = {exp.DType.TEXT: "STRING", exp.DType.VARBINARY: "BYTES"}


def text_of(node: exp.Expr) -> str:
    return node.sql(dialect=Zeta, comments=False)


def unsupported(node: exp.Expr) -> ConfigError:
    return refusal(f"{text_of(node)[:80]} is not supported. Rewrite it, or set engine = duckdb.")


def cast_target(node: exp.DataType) -> pa.DataType:
    name, sizes = node.this.name.lower(), [size.name for size in node.expressions]
    if name == "decimal":
        name = "decimal({}, {})".format(*(sizes or ["38", "18"]), "0")
    try:
        target = parse_type(_TYPE_NAMES.get(name, name))
    except ValueError:
        raise refusal(f"there is no CAST to {text_of(node)}. Choose a type such as STRING or INT.") from None
    if pa.types.is_decimal256(target):
        raise refusal("a query computes with 38 digits at most. CAST to a smaller DECIMAL.")
    return target
