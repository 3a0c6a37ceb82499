"""Hypothesis strategies for tables of every type."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
from hypothesis import strategies as st

TEXT = st.text() | st.sampled_from(["", " ", "NA", "null", "007", 'a,"b"\r\nc', "\ufeffx", "\\", "\0"])
INTS = st.integers(-(2**31), 2**31 - 1)


def decimals(precision, scale):
    return st.integers(1 - 10**precision, 10**precision - 1).map(lambda n: Decimal(f"{n}E-{scale}"))


FLAT = {
    "string": TEXT,
    "boolean": st.booleans(),
    "tinyint": st.integers(-128, 127),
    "int": INTS,
    "bigint": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(width=32, allow_nan=False),
    "double": st.floats(allow_nan=False),
    "decimal(10, 2)": decimals(10, 2),
    "decimal(38, 18)": decimals(38, 18),
    "decimal(60, 30)": decimals(60, 30),
    "date": st.dates(),
    "time": st.times(),
    "timestamp": st.datetimes(),
    "timestamp_tz": st.datetimes(timezones=st.just(dt.UTC)),
}
NESTED = {
    "bytes": st.binary(),
    "array<string>": st.lists(st.none() | TEXT, max_size=3),
    "map<int, array<date>>": st.dictionaries(INTS, st.none() | st.lists(st.dates(), max_size=2), max_size=3),
    "{a = decimal(10, 2), b = time}": st.fixed_dictionaries(
        {"a": st.none() | decimals(10, 2), "b": st.times()}
    ),
}


@st.composite
def tables(draw, kinds):
    """A table with a few of these types, and its `schema` option."""
    from seatunnel_core.api import parse_type

    chosen = draw(st.lists(st.sampled_from(list(kinds)), min_size=1, max_size=4))
    count = draw(st.integers(1, 6))
    columns = {
        f"c{n}": pa.array(draw(st.lists(st.none() | kinds[k], min_size=count, max_size=count)), parse_type(k))
        for n, k in enumerate(chosen)
    }
    fields = ", ".join(f'c{n} = "{kind}"' for n, kind in enumerate(chosen))
    return pa.table(columns), f"schema {{ fields {{ {fields} }} }}"
