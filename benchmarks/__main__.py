"""`python -m benchmarks [NAME ...]`. Exits 1 if a target is missed."""

import os
import sys
import tempfile
import traceback
from importlib import import_module
from pathlib import Path

from benchmarks.support.measure import Verdict

NAMES = (
    "start_up",
    "many_jobs",
    "many_tables",
    "many_files",
    "side_by_side",
    "cores",
    "scale",
    "shapes",
    "dagster_run",
    "engines",
    "stream_latency",
    "long_stream",
    "to_redis",
    "to_s3",
    "to_clickhouse",
    "to_elasticsearch",
    "cdc",
    "lakes",
    "lake_upkeep",
    "resuming",
    "verify",
    "kafka_to_parquet",
    "mongodb",
    "queues",
)

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
verdicts = []
for name in sys.argv[1:] or NAMES:
    benchmark = import_module(f"benchmarks.{name}")
    print(f"\n{name}: {benchmark.__doc__}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        try:
            verdicts += benchmark.run(Path(folder))
        except (Exception, SystemExit):  # the others take an hour, and are still worth having
            traceback.print_exc()
            verdicts.append(Verdict(f"failures of {name}", 1, 0))
print("", *verdicts, sep="\n")
sys.exit(not all(verdict.met for verdict in verdicts))
