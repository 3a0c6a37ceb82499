"""Parquet -> OpenSearch, beside a requests loop that posts bulks. Needs `make servers`."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.support.measure import SEATUNNEL, Usage, Verdict, compare, duckdb, measure
from benchmarks.support.workload import rows_query
from tests.servers.stores.opensearch import OpenSearch

ROWS = 200_000
JOB = """
source {{ LocalFile {{ path = "lines.parquet", file_format_type = parquet }} }}
sink {{ Elasticsearch {{ hosts = ["{url}"], index = lines }} }}
"""
# Its documents are ready-made JSON, and it leaves their ids to the server, which is the quickest way.
BARE = """
import itertools, requests
session, lines = requests.Session(), open("{folder}/lines.json", "rb")
while page := list(itertools.islice(lines, 5000)):
    body = b'{{"index":{{}}}}\\n'.join([b"", *page])
    headers = {{"Content-Type": "application/x-ndjson"}}
    assert not session.post("{url}/lines/_bulk?filter_path=errors", body, headers=headers).json()["errors"]
session.post("{url}/lines/_refresh")
"""


def run(folder: Path) -> Iterator[Verdict]:
    duckdb(f"COPY ({rows_query(ROWS)}) TO '{folder}/lines.parquet'")
    iso = "strftime(updated_at, '%Y-%m-%dT%H:%M:%S.%f') AS updated_at"
    duckdb(f"COPY (SELECT * REPLACE ({iso}) FROM ({rows_query(ROWS)})) TO '{folder}/lines.json'")
    node = OpenSearch()
    node.java_options = "-Xms1g -Xmx1g"
    with node.running() as server:
        facts = {"url": server.url, "folder": folder}
        (folder / "job.conf").write_text(JOB.format(**facts))
        job = (SEATUNNEL, "run", "-c", folder / "job.conf")
        measure(job)  # it warms the JVM, and makes the mapping for both
        mapping = server.rest("GET", "/lines/_mapping")["lines"]

        def load(*command: object) -> Usage:
            server.rest("DELETE", "/lines")
            server.rest("PUT", "/lines", mapping)
            usage = measure(command)
            if server.rest("GET", "/lines/_count")["count"] != ROWS:
                sys.exit("OpenSearch does not hold every row")
            return usage

        contenders = {
            "seatunnel": lambda: load(*job),
            "bare bulk loop": lambda: load(sys.executable, "-c", BARE.format(**facts)),
        }
        ours, bare = compare(contenders, 3).values()
    yield Verdict("Parquet -> OpenSearch, time over a bare loop's", ours.seconds / bare.seconds, 1.5)
