"""Parquet -> MongoDB and back, beside PyMongo loops that do the same. Needs `make servers`."""

import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.support.measure import SEATUNNEL, Usage, Verdict, compare, duckdb, measure
from tests.servers.mongodb import MongoDb

ROWS = 500_000
# Times have whole milliseconds, as dates in BSON do.
QUERY = f"""
SELECT range AS id, (range % 1000)::int AS shop, range / 7 AS amount, 'customer ' || range % 5000 AS name,
    md5(range::text) AS note, timestamp '2026-01-01' + to_milliseconds(range) AS at, range % 2 = 0 AS paid
FROM range({ROWS})
"""
MONGO = 'MongoDB {{ uri = "{uri}", database = shop, collection = orders }}'
FILES = "LocalFile {{ path = {path}, file_format_type = parquet }}"
CONNECT = """
import pymongo, pyarrow as pa, pyarrow.parquet as pq
orders = pymongo.MongoClient("{uri}").shop.orders
"""
BARE_IN = """
for batch in pq.ParquetFile("in.parquet").iter_batches(10_000):
    orders.insert_many(batch.to_pylist(), ordered=False)
"""
BARE_OUT = """
import bson, os
os.mkdir("out")
writer = None
for raw in orders.find_raw_batches(batch_size=8192):
    documents = bson.decode_all(raw)
    for document in documents:
        document["_id"] = str(document["_id"])
    table = pa.Table.from_pylist(documents, writer and writer.schema)
    writer = writer or pq.ParquetWriter("out/orders.parquet", table.schema)
    writer.write_table(table)
writer.close()
"""


def run(folder: Path) -> Iterator[Verdict]:
    duckdb(f"COPY ({QUERY}) TO '{folder}/in.parquet'")
    with MongoDb(cache_gb=2).running() as server:
        mongo, connect = MONGO.format(uri=server.uri), CONNECT.format(uri=server.uri)
        (folder / "in.conf").write_text(f"source {{ {FILES.format(path='in.parquet')} }}\nsink {{ {mongo} }}")
        (folder / "out.conf").write_text(f"source {{ {mongo} }}\nsink {{ {FILES.format(path='out')} }}")
        orders = server.client.shop.orders

        def load(*command: object) -> Usage:
            server.client.drop_database("shop")
            orders.database.create_collection("orders")  # adding to one is the slower of our two ways
            usage = measure(command, cwd=folder)
            if orders.count_documents({}) != ROWS:
                sys.exit("MongoDB does not hold every row")
            return usage

        def unload(*command: object) -> Usage:
            shutil.rmtree(folder / "out", ignore_errors=True)
            usage = measure(command, cwd=folder)
            if sum(pq.read_metadata(file).num_rows for file in folder.glob("out/*.parquet")) != ROWS:
                sys.exit("the files do not hold every row")
            return usage

        for path, move, job, loop in (
            ("Parquet -> MongoDB", load, "in.conf", BARE_IN),
            ("MongoDB -> Parquet", unload, "out.conf", BARE_OUT),
        ):
            print(path)
            contenders = {
                "seatunnel": partial(move, SEATUNNEL, "run", "-c", job),
                "bare loop": partial(move, sys.executable, "-c", connect + loop),
            }
            ours, bare = compare(contenders, 3).values()
            yield Verdict(f"{path}, time over a bare loop's", ours.seconds / bare.seconds, 1.5)
            yield Verdict(f"{path}, peak MB", ours.peak_mb, 500)
