"""Rows that are cut out of blocks of packets are those that PyMySQL's own cursor reads."""

import random
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

from seatunnel_connectors.jdbc.dialects.mysql import results

FULL = (1 << 24) - 1
EOF = b"\5\0\0\1\xfe\0\0\2\0"


def packets(payloads, first=0):
    return [len(p).to_bytes(3, "little") + bytes([(first + n) % 256]) + p for n, p in enumerate(payloads)]


def odd_value(rng):
    size = rng.choice([0, 1, 2, 5, 9, 250, 251, 252, 300, rng.choice([20, 20, 20, 20, 20, 65_535, 65_536])])
    like_rows = b"".join(packets([b"\1a"] * 40, rng.randrange(256)))
    return rng.choice([None, rng.randbytes(size), bytes(size), b"\xfb", b"\xff", EOF, like_rows])


def streamed(link, query):
    batches = results.stream(link, query)
    return [row for columns in batches for row in zip(*map(pa.Array.to_pylist, columns), strict=True)]


@pytest.fixture
def link(my):
    with closing(my.server.connect(my.name)) as connection:
        connection.decoders, connection.use_unicode = {}, False
        yield connection


def test_packets_are_found_wherever_a_block_ends():
    rng = random.Random(1)
    sent = packets([odd_value(rng) or b"" for _ in range(300)], 200)
    bounds = np.cumsum([0, *map(len, sent)])
    data = np.frombuffer(b"".join(sent) + bytes(8), np.uint8)
    for size in (*range(12), *rng.sample(range(bounds[-1]), 40), bounds[-1]):
        headers, used = results.find_packets(data, size)
        assert [*headers, used] == list(bounds[bounds <= size])


@pytest.mark.parametrize("block", [16 << 10, 4 << 20])
def test_odd_values_arrive_as_by_the_drivers_cursor(link, monkeypatch, block):
    monkeypatch.setattr(results, "BATCH_BYTES", block)
    monkeypatch.setattr(results, "_MOST_CELLS", 500)
    rng = random.Random(block)
    cursor = link.cursor()
    cursor.execute("CREATE TABLE t (a LONGBLOB, b LONGBLOB, c LONGBLOB)")
    cursor.executemany(
        "INSERT INTO t VALUES (%s, %s, %s)", [[odd_value(rng) for _ in "abc"] for _ in range(700)]
    )
    for query in ("SELECT * FROM t", "SELECT a FROM t", "SELECT c FROM t LIMIT 0", "SELECT NULL, ''"):
        cursor.execute(query)
        assert streamed(link, query) == list(cursor.fetchall())


def test_the_driver_may_have_read_more_than_a_block_ahead(link, monkeypatch):
    """As it does on Python 3.14, or once clickhouse-connect has raised io.DEFAULT_BUFFER_SIZE."""
    monkeypatch.setattr(results, "BATCH_BYTES", 100)
    link._sock.settimeout(2)
    assert streamed(link, "SELECT REPEAT('x', 3000)") == [(b"x" * 3000,)]


def test_a_row_may_take_several_packets(link):
    # With the four bytes of its length, the second value fills a packet exactly.
    sizes = [1, FULL - 4, 2, FULL + 1, 3]
    query = " UNION ALL ".join(f"SELECT REPEAT(x'fe', {size})" for size in sizes)
    assert [(len(value), value.count(b"\xfe")) for (value,) in streamed(link, query)] == [
        (n, n) for n in sizes
    ]


def test_a_connection_that_ends_in_a_result_is_an_error(my, link):
    digits = " UNION ".join(f"SELECT {n}" for n in range(10))
    batches = results.stream(
        link, f"WITH d AS ({digits}) SELECT REPEAT('x', 9999) FROM d, d e, d f, d g, d h"
    )
    next(batches)
    my.sql(f"KILL {link.thread_id()}")
    with pytest.raises(link.OperationalError):
        list(batches)
