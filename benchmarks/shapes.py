"""500 columns, 1 MB values and 10,000 small files, each beside the same amount in a usual shape."""

import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks.contenders.ours import TO_PARQUET
from benchmarks.support.databases import TARGET
from benchmarks.support.ground import Servers
from benchmarks.support.measure import SEATUNNEL, FailedError, Usage, Verdict, duckdb, measure
from benchmarks.support.workload import JOB_SCHEMA, duckdb_reader, rows_query

CLIFF = 3
"""Times the time of the usual shape."""
FILES, ROWS_IN_A_FILE = 10_000, 200
_HEADER = "csv_use_header_line = true"
_CELLS, _TEXT_BYTES = 5_000_000, 200_000_000
# (SeaTunnel's type, the value of column n in row i)
_KINDS = (
    ("int", "(hash(i, {n}) % 1000000)::INT"),
    ("decimal(15, 2)", "(hash(i, {n}) % 1000000 / 100)::DECIMAL(15, 2)"),
    ("string", "'v' || hash(i, {n}) % 1000000"),
    ("date", "DATE '2020-01-01' + (hash(i, {n}) % 2000)::INT"),
)


def run(folder: Path) -> Iterator[Verdict]:
    with Servers() as servers:
        for name, usual, odd in (
            ("500 columns", _columns(20), _columns(500)),
            ("1 MB values", _texts(200), _texts(1 << 20)),
        ):
            print(f"{name}: the usual shape, then the odd one")
            usual_runs, odd_runs = (dict(_tour(folder, servers, *shape)) for shape in (usual, odd))
            for leg in usual_runs:
                yield from _judge(f"{name}, {leg}", usual_runs[leg], odd_runs[leg])
    yield from _small_files(folder)


def _columns(count: int) -> tuple[dict[str, tuple[str, str]], int]:
    kinds = (_KINDS[n % len(_KINDS)] for n in range(count))
    return {f"c{n}": (kind, value.format(n=n)) for n, (kind, value) in enumerate(kinds)}, _CELLS // count


def _texts(size: int) -> tuple[dict[str, tuple[str, str]], int]:
    text = f"repeat(md5(i::VARCHAR) || ' a \"b\", c', {size // 41})"
    return {"id": ("bigint", "i"), "body": ("string", text)}, _TEXT_BYTES // size


def _tour(
    folder: Path, servers: Servers, columns: dict[str, tuple[str, str]], rows: int
) -> Iterator[tuple[str, Usage]]:
    """From files into each database and out again, so that the Parquet at the end proves both ways."""
    values = ", ".join(f"{value} AS {name}" for name, (_, value) in columns.items())
    schema = "schema { fields { " + ", ".join(f'{name} = "{c[0]}"' for name, c in columns.items()) + " } }"
    duckdb(f"COPY (SELECT {values} FROM range({rows}) AS t(i)) TO '{folder}/items.parquet'")
    for kind in ("csv", "json"):
        duckdb(f"COPY (FROM '{folder}/items.parquet') TO '{folder}/items.{kind}'")
    expected = _checksum(f"'{folder}/items.parquet'")

    def to_parquet(source: str, transform: str = "") -> Usage:
        usage = _job(folder, source, TO_PARQUET, transform)
        if _checksum(f"'{folder}/output/*.parquet'") != expected:
            raise FailedError("wrong output")
        return usage

    json = f'LocalFile {{ path = "items.json", file_format_type = json, {schema} }}'
    query = f'Sql {{ query = "select * from items where {next(iter(columns))} >= 0" }}'
    yield "JSON lines → SQL → Parquet", to_parquet(json, query)
    for kind, title, name, source in (
        ("postgres", "PostgreSQL", "CSV", f'"items.csv", file_format_type = csv, {_HEADER}, {schema}'),
        ("mariadb", "MariaDB", "Parquet", '"items.parquet", file_format_type = parquet'),
    ):
        servers[kind].new_target()
        access = servers[kind].jdbc_options(TARGET)
        sink = f"Jdbc {{ {access}, table = items }}"
        yield f"{name} → {title}", _job(folder, f"LocalFile {{ path = {source} }}", sink)
        yield f"{title} → Parquet", to_parquet(f"Jdbc {{ {access}, table_path = items }}")


def _small_files(folder: Path) -> Iterator[Verdict]:
    duckdb(f"COPY ({rows_query(FILES * ROWS_IN_A_FILE)}) TO '{folder}/whole.csv'")
    (folder / "parts").mkdir()
    with open(folder / "whole.csv", "rb") as whole:
        header = next(whole)
        for number in range(FILES):
            (folder / f"parts/{number}.csv").write_bytes(b"".join((header, *islice(whole, ROWS_IN_A_FILE))))
    expected, runs = _checksum(duckdb_reader(folder / "whole.csv")), []
    for path in ("whole.csv", "parts"):
        source = f'LocalFile {{ path = "{path}", file_format_type = csv, {_HEADER}, {JOB_SCHEMA} }}'
        runs.append(_job(folder, source, TO_PARQUET))
        if _checksum(f"'{folder}/output/*.parquet'") != expected:
            raise FailedError("wrong output")
    print(f"One CSV file, then its rows in {FILES:,} files\n  {runs[0]} | {runs[1]}")
    yield Verdict("small files, ms more for each", (runs[1].seconds - runs[0].seconds) / FILES * 1000, 2)
    yield Verdict("small files, peak MB", runs[1].peak_mb, 500)


def _checksum(relation: str) -> str:
    return duckdb(f"SELECT count(*), sum(hash(*COLUMNS(*))) FROM {relation}")


def _job(folder: Path, source: str, sink: str, transform: str = "") -> Usage:
    shutil.rmtree(folder / "output", ignore_errors=True)
    shutil.rmtree(folder / ".seatunnel", ignore_errors=True)
    (folder / "job.conf").write_text(f"source {{ {source} }}\ntransform {{ {transform} }}\nsink {{ {sink} }}")
    return measure([SEATUNNEL, "run", "-c", folder / "job.conf"])


def _judge(what: str, usual: Usage, odd: Usage) -> Iterator[Verdict]:
    print(f"  {what}: {usual} | {odd}", flush=True)
    yield Verdict(f"{what}, times the usual shape's time", odd.seconds / usual.seconds, CLIFF)
    yield Verdict(f"{what}, peak MB", odd.peak_mb, 500)
