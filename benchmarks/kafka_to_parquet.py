"""Kafka (JSON) -> Parquet, beside hand-written loops over confluent-kafka. Needs `make servers`."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.support.measure import SEATUNNEL, Verdict, compare, duckdb, measure
from benchmarks.support.workload import JOB_SCHEMA, fingerprint, rows_query
from tests.servers.kafka_broker import running_broker

ROWS, PARTITIONS = 2_000_000, 4
JOB = """
env {{ parallelism = 2 }}
source {{
  Kafka {{ bootstrap.servers = "{servers}", topic = lines, start_mode = earliest, {schema} }}
}}
sink {{
  LocalFile {{ path = ours, file_format_type = parquet, compress_codec = snappy, data_save_mode = DROP_DATA }}
}}
"""
# The fetch settings are the connector's: the defaults are slower.
CONSUMER = """
import confluent_kafka as ck
consumer = ck.Consumer({{
    "bootstrap.servers": "{servers}", "group.id": "bare", "enable.auto.commit": False,
    "fetch.wait.max.ms": 100, "fetch.queue.backoff.ms": 10,
}})
consumer.assign([ck.TopicPartition("lines", n, ck.OFFSET_BEGINNING) for n in range({partitions})])
count = 0
"""
# It takes each value and drops it.
BARE = """
while count < {rows}:
    for message in consumer.consume(10_000, 0.05):
        assert not message.error() and message.value()
        count += 1
consumer.close()
"""
# What a person would write in a few minutes. It has no commit, and checks no value.
BY_HAND = """
import glob, pyarrow as pa, pyarrow.json as pj, pyarrow.parquet as pq
schema = pq.read_schema(glob.glob("{folder}/ours/*.parquet")[0])
schema = pa.schema([field.with_type(pa.string()) if field.type == pa.date32() else field for field in schema])
with pq.ParquetWriter("{folder}/by_hand.parquet", schema) as file:
    while count < {rows}:
        if values := [message.value() for message in consumer.consume(20_000, 0.05)]:
            lines = pa.BufferReader(b"\\n".join(values))
            file.write(pj.read_json(lines, parse_options=pj.ParseOptions(explicit_schema=schema)))
            count += len(values)
consumer.close()
"""


def run(folder: Path) -> Iterator[Verdict]:
    duckdb(f"COPY ({rows_query(ROWS)}) TO '{folder}/lines.json'")
    print(f"{ROWS // 10**6} million messages, {(folder / 'lines.json').stat().st_size / 1e6:.0f} MB of JSON")
    with running_broker(folder) as broker, (folder / "lines.json").open("rb") as lines:
        broker.topic(PARTITIONS, "lines")
        for number, chunk in enumerate(iter(lambda: lines.readlines(1 << 24), [])):
            broker.send("lines", map(bytes.rstrip, chunk), number % PARTITIONS)
        (folder / "job.conf").write_text(JOB.format(servers=broker.servers, schema=JOB_SCHEMA))
        facts = {"servers": broker.servers, "partitions": PARTITIONS, "rows": ROWS, "folder": folder}
        bare_loop, by_hand = ((CONSUMER + loop).format(**facts) for loop in (BARE, BY_HAND))
        contenders = {
            "seatunnel": lambda: measure([SEATUNNEL, "run", "-c", folder / "job.conf"]),
            "bare consume loop": lambda: measure([sys.executable, "-c", bare_loop]),
            "the loop with pyarrow, to Parquet": lambda: measure([sys.executable, "-c", by_hand]),
        }
        ours, _, written_by_hand = compare(contenders, 3).values()
    if fingerprint(f"'{folder}/ours/*.parquet'") != fingerprint(f"({rows_query(ROWS)})"):
        sys.exit("the output differs from what was sent")
    yield Verdict("Kafka -> Parquet, time over the pyarrow loop's", ours.seconds / written_by_hand.seconds, 1)
    yield Verdict("Kafka -> Parquet, peak MB", ours.peak_mb, 500)
