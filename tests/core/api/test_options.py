from typing import ClassVar, Literal

import pytest
from pydantic import SecretStr, ValidationError

from seatunnel_core.api import ConfigError, Key, Options, RowKind, Table, TableId, option
from seatunnel_core.api.placeholders import fill_placeholders


class Sample(Options):
    aliases: ClassVar = {"old": "text"}
    ignored: ClassVar = ("spark.*",)
    unsupported: ClassVar = {"codec": "none"}

    count: int = option(5, key="row.num", doc="")
    text: str = option("", doc="")
    flag: bool = option(False, doc="")
    names: list[str] = option([], doc="")
    mode: Literal["csv", "json"] = option("csv", doc="")
    kind: RowKind = option(RowKind.INSERT, doc="")
    password: SecretStr | None = option(None, doc="")


@pytest.mark.parametrize(
    ("block", "attribute", "value"),
    [
        ({"row.num": "50"}, "count", 50),
        ({"row": {"num": 7}}, "count", 7),
        ({"row.num": 1, "row": {"num": 7}}, "count", 1),
        ({"row.num": None}, "count", 5),
        ({"text": {"a": [1, True]}}, "text", '{"a":[1,true]}'),
        ({"old": "a"}, "text", "a"),
        ({"text": "new", "old": "a"}, "text", "new"),
        ({"flag": "TRUE"}, "flag", True),
        ({"names": "a, b"}, "names", ["a", "b"]),
        ({"names": '["a,b", 1]'}, "names", ["a,b", "1"]),
        ({"mode": "JSON"}, "mode", "json"),
        ({"kind": "delete"}, "kind", RowKind.DELETE),
        ({"password": 1234}, "password", SecretStr("1234")),
    ],
)
def test_values_are_found_and_coerced(block, attribute, value):
    assert getattr(Sample.model_validate(block), attribute) == value


def test_true_is_not_a_number():
    with pytest.raises(ValidationError):
        Sample.model_validate({"row.num": True})


def test_only_unknown_options_are_noted():
    notes = []
    Sample.model_validate({"row.nun": 1, "spark.master": "x", "codec": "NONE"}, context=notes)
    assert [note for _, _, note in notes] == ["unknown option 'row.nun'. Did you mean 'row.num'?"]


def test_an_option_that_would_change_data_is_never_ignored():
    with pytest.raises(ConfigError, match="'codec' is not supported"):
        Sample.model_validate({"codec": "lzo"})


@pytest.mark.parametrize(
    ("value", "filled"),
    [
        ("${database_name}/${schema_name}/${table_name}", "db//t"),
        ("${schema_name:public}.${table_full_name}", "public.db.t"),
        ("${primary_key} ${unique_key} ${now}", "a,b ${unique_key} ${now}"),
        (["${primary_key}"], ["a", "b"]),
    ],
)
def test_placeholders(value, filled):
    assert fill_placeholders(value, Table(TableId.parse("db.t"), keys=(Key("pk", ("a", "b")),))) == filled
