"""Loading 200 job files with 1,000 assets into Dagster, with no connection opened."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.support.measure import Verdict, compare, measure

JOBS, TABLES = 200, 5

# Half of the jobs copy a database's tables to the lake, and the others refine those copies.
LAND = """\
env {{
  dagster {{ schedule = "{minute} * * * *", group = "lake", owners = ["team:data"] }}
}}
source {{
  Jdbc {{
    url = "jdbc:postgresql://127.0.0.1:1/shop{number}"
    user = "reader"
    password = "not-a-real-one"
    table_list = [{tables}]
  }}
}}
sink {{
  LocalFile {{
    path = "lake/shop{number}/${{table_name}}"
    file_format_type = "parquet"
    data_save_mode = "DROP_DATA"
  }}
}}
"""
REFINE = """\
env {{
  dagster {{ schedule = "{minute} 6 * * *", group = "reports", owners = ["team:data"] }}
}}
source {{
  LocalFile {{ path = "lake/shop{number}/t0", file_format_type = "parquet", plugin_output = "orders" }}
}}
transform {{
{queries}
}}
sink {{
{sinks}
}}
"""
QUERY = """\
  Sql {{
    plugin_input = "orders"
    plugin_output = "r{table}"
    query = "select id, quantity * price as total from orders where shop = {number} and region = {table}"
  }}"""
SINK = """\
  LocalFile {{
    plugin_input = "r{table}"
    path = "reports/shop{number}/r{table}"
    file_format_type = "parquet"
  }}"""

# Loading is all that a user's definitions.py does: the import of the package, and `build_definitions`.
# Dagster then resolves the definitions, as it does anybody's, which is shown but not judged.
LOAD = """
import os, sys, dagster

def refuse(event, arguments):
    if event in ("socket.connect", "sqlite3.connect"):
        raise SystemExit(f"loading made a connection: {arguments}")

sys.addaudithook(refuse)
from seatunnel_dagster import build_definitions

definitions = build_definitions(sys.argv[1], strict=True)
assert sum(len(getattr(assets, "keys", ())) for assets in definitions.assets) == int(sys.argv[2])
assert "psycopg" not in sys.modules, "its connections would escape the audit hook"
if sys.argv[3:]:
    definitions.get_repository_def().load_all_definitions()
os._exit(0)  # taking the interpreter down is no part of loading
"""


def write_jobs(folder: Path) -> None:
    for number in range(JOBS // 2):
        tables = ", ".join(f'{{ table_path = "public.t{table}" }}' for table in range(TABLES))
        queries, sinks = (
            "\n".join(part.format(number=number, table=table) for table in range(TABLES))
            for part in (QUERY, SINK)
        )
        for name, text in (("land", LAND), ("refine", REFINE)):
            job = text.format(number=number, minute=number % 60, tables=tables, queries=queries, sinks=sinks)
            (folder / f"{name}{number}.conf").write_text(job)


def run(folder: Path) -> Iterator[Verdict]:
    write_jobs(folder)
    load = [sys.executable, "-c", LOAD, folder, JOBS * TABLES]
    usage = compare(
        {
            "import dagster": partial(measure, [sys.executable, "-c", "import os, dagster; os._exit(0)"]),
            "and load the jobs": partial(measure, load),
            "and let Dagster resolve them": partial(measure, [*load, "resolve"]),
        },
        rounds=5,
    )
    beyond = usage["and load the jobs"].seconds - usage["import dagster"].seconds
    yield Verdict("seconds to load 200 job files, beyond Dagster's import", beyond, 3)
