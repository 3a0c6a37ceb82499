"""Parquet -> RabbitMQ, Pulsar or RocketMQ -> Parquet, beside bare loops. Needs `make servers`."""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.support.measure import SEATUNNEL, Usage, Verdict, compare, duckdb, measure
from benchmarks.support.workload import COLUMNS, fingerprint, rows_query
from tests.servers.queues.pulsar import Pulsar
from tests.servers.queues.rabbitmq import RabbitMq
from tests.servers.queues.rocketmq import RocketMq

ROWS = {RabbitMq: 300_000, Pulsar: 300_000, RocketMq: 400_000}
ROUNDS = 2
FILES = {"plugin_name": "LocalFile", "file_format_type": "parquet"}
SCHEMA = {"schema": {"fields": {name: column[0] for name, column in COLUMNS.items()}}}


def run(folder: Path) -> Iterator[Verdict]:
    for kind, rows in ROWS.items():
        with kind().running() as broker:
            yield from both_ways(broker, rows, folder)


def both_ways(broker: Any, rows: int, folder: Path) -> Iterator[Verdict]:
    name = type(broker).__name__
    print(f"{name}, {rows:,} messages")
    for file in ("lines.parquet", "lines.json"):
        duckdb(f"COPY ({rows_query(rows)}) TO '{folder}/{file}'")
    filled: list[str] = []
    """What each sender has filled, for one receiver to read."""

    def new_sink() -> dict[str, Any]:
        filled.append(broker.place())
        return dict(broker.sink(filled[-1]))

    def job(source: dict[str, Any], sink: dict[str, Any]) -> Usage:
        shutil.rmtree(folder / ".seatunnel", ignore_errors=True)
        (folder / "job.json").write_text(json.dumps({"source": [source], "sink": [sink]}))
        return measure([SEATUNNEL, "run", "-c", folder / "job.json"])

    def receive() -> Usage:
        shutil.rmtree(folder / "ours", ignore_errors=True)
        return job(
            broker.source(filled.pop(0)) | SCHEMA, FILES | {"path": "ours", "compress_codec": "snappy"}
        )

    def loop(direction: str, block: dict[str, Any]) -> Usage:
        program = [sys.executable, "-m", "benchmarks.contenders.queue_loops"]
        return measure([*program, name, direction, folder, rows, json.dumps(block)])

    contenders = {
        "seatunnel, sending": lambda: job(FILES | {"path": "lines.parquet"}, new_sink()),
        "bare loop, sending": lambda: loop("send", new_sink()),
        "seatunnel, receiving": receive,
        "bare loop, receiving": lambda: loop("receive", broker.source(filled.pop(0))),
    }
    sending, bare_sending, receiving, bare_receiving = compare(contenders, ROUNDS).values()
    if fingerprint(f"'{folder}/ours/*.parquet'") != fingerprint(f"({rows_query(rows)})"):
        sys.exit("what came back differs from what was sent")
    yield Verdict(f"Parquet -> {name}, time over a bare loop's", sending.seconds / bare_sending.seconds, 1.5)
    yield Verdict(
        f"{name} -> Parquet, time over a bare loop's", receiving.seconds / bare_receiving.seconds, 1.5
    )
    yield Verdict(f"{name}, peak MB", max(sending.peak_mb, receiving.peak_mb), 500)
