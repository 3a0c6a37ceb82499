"""Parquet -> S3, beside a loop that uploads the same files with boto3. Needs `make servers`."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.support.measure import SEATUNNEL, Usage, Verdict, compare, duckdb, measure
from benchmarks.support.workload import rows_query
from tests.servers.files.minio import Minio

ROWS = 3_000_000
JOB = """
source {{ LocalFile {{ path = "lines.parquet", file_format_type = parquet }} }}
sink {{ S3File {{ {options}, path = "/out", file_format_type = parquet, compress_codec = snappy }} }}
"""
CLIENT = """
import boto3, io, pyarrow as pa, pyarrow.parquet as pq
client = boto3.Session("{user}", "{password}", region_name="us-east-1").client("s3", endpoint_url="{url}")
"""
# It uploads from memory, straight to the final names, and encodes as the sink does.
BARE = """
batches = pq.ParquetFile("{folder}/lines.parquet").iter_batches(100_000)
codes = "line quantity discount tax flag shipped_on received_on mode".split()
for number, batch in enumerate(batches):
    if number % 10 == 0:
        file = io.BytesIO()
        writer = pq.ParquetWriter(file, batch.schema, use_dictionary=codes, store_decimal_as_integer=True)
    writer.write_batch(batch)
    if number % 10 == 9:
        writer.close()
        file.seek(0)
        client.upload_fileobj(file, "{bucket}", f"out/{{number}}.parquet")
"""
COUNT_AND_CLEAR = """
rows = 0
for found in client.list_objects_v2(Bucket="{bucket}")["Contents"]:
    content = client.get_object(Bucket="{bucket}", Key=found["Key"])["Body"].read()
    rows += pq.read_metadata(pa.BufferReader(content)).num_rows
    client.delete_object(Bucket="{bucket}", Key=found["Key"])
assert rows == {rows}, "the bucket does not hold every row"
"""


def run(folder: Path) -> Iterator[Verdict]:
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    duckdb(f"COPY ({rows_query(ROWS)}) TO '{folder}/lines.parquet'")
    with Minio().running() as server:
        facts = {name: getattr(server, name) for name in ("user", "password", "url", "bucket")}
        (folder / "job.conf").write_text(JOB.format(options=json.dumps(server.options())[1:-1]))

        def script(text: str) -> list[str]:
            return [sys.executable, "-c", (CLIENT + text).format(**facts, folder=folder, rows=ROWS)]

        def load(*command: object) -> Usage:
            usage = measure(command)
            measure(script(COUNT_AND_CLEAR))
            return usage

        contenders = {
            "seatunnel": lambda: load(SEATUNNEL, "run", "-c", folder / "job.conf"),
            "bare upload loop": lambda: load(*script(BARE)),
        }
        ours, bare = compare(contenders, 3).values()
    yield Verdict("Parquet -> S3, time over a bare loop's", ours.seconds / bare.seconds, 1.5)
