import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zipfile
import zlib

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lzallright import LZOCompressor

from seatunnel_connectors.formats.files import streams
from tests.support.project import numbered, parquet_sink, wait_until, watched

TEXT = "".join(f"{n % 7}\n" for n in range(500)).encode()


def lzop(data):
    """With a name, and CRCs of both the data and the packed data."""
    fields = struct.pack(">HHHBBIIQB", 0x1040, 0x20A0, 0x0940, 1, 5, 0x300, 0, 0, 1) + b"a"
    packed = LZOCompressor().compress(data)
    block = struct.pack(">IIII", len(data), len(packed), zlib.crc32(data), zlib.crc32(packed)) + packed
    return b"\x89LZO\0\r\n\x1a\n" + fields + zlib.adler32(fields).to_bytes(4) + block + bytes(4)


PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    "lzo": lzop,
}


def archive(kind, members):
    stream = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as packed:
            for name, data in members.items():
                packed.writestr(name, data)
    else:
        with tarfile.open(fileobj=stream, mode="w:gz" if kind == "tar_gz" else "w") as packed:
            for name, data in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                packed.addfile(member, io.BytesIO(data))
    return stream.getvalue()


@pytest.mark.parametrize("codec", PACKERS)
def test_a_compressed_file_is_recognised_and_must_be_whole(project, rows, codec):
    project.write("in/a", PACKERS[codec](TEXT) * 2)
    assert [row["n"] for row in rows(watched(""))] == [n % 7 for n in range(500)] * 2
    project.write("in/a", PACKERS[codec](TEXT)[:-5])
    assert f"is not a whole {codec} file" in project.error(watched(f"compress_codec = {codec}"), "Calling {}")


@pytest.mark.parametrize(
    ("codec", "ending"),
    [("gzip", "csv.gz"), ("bzip2", "csv.bz2"), ("xz", "csv.xz"), ("zstd", "csv.zst"), ("lz4", "csv.lz4"), ("lzo", "lzo.csv")],
)  # fmt: skip
def test_the_sink_compresses(project, rows, monkeypatch, codec, ending):
    monkeypatch.setattr("seatunnel_connectors.file.compression.codecs._CHUNK_BYTES", 100)
    project.write("in/a", TEXT)
    project.run(watched(""), f"LocalFile {{ path = out, compress_codec = {codec} }}")
    [file] = (project / "out").glob(f"*_0.{ending}")
    data = file.read_bytes()
    assert len(data) < len(TEXT)
    if codec == "zstd":
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            assert connection.execute("SELECT count(*) FROM read_csv(?)", [str(file)]).fetchone() == (500,)
    elif codec == "lzo":
        size, packed_size, checksum = struct.unpack(">III", data[38:50])
        assert LZOCompressor.decompress(data[50 : 50 + packed_size]) == TEXT
        assert (size, checksum) == (len(TEXT), zlib.adler32(TEXT))
    elif codec != "lz4":
        assert {"gzip": gzip, "bzip2": bz2, "xz": lzma}[codec].decompress(data) == TEXT
    assert rows(watched("").replace("= in", "= out")) == rows(watched(""))


@pytest.mark.parametrize("kind", ["zip", "tar", "tar_gz"])
def test_members_that_fit_the_format_are_read(project, rows, caplog, kind):
    members = {
        "a.csv": b"0\n",
        "../deep/B.CSV": b"1\n",
        "notes.md": b"x",
        "__MACOSX/._a.csv": b"x",
        "e.csv": b"",
    }
    project.write("in/a", archive(kind, members))
    assert rows(watched(f"archive_compress_codec = {kind}")) == [{"n": 0}, {"n": 1}]
    assert "'notes.md'" in caplog.text
    (project / "in/a").unlink()
    name = f"a.{kind.replace('_', '.')}"
    project.write(f"in/{name}", archive(kind, members | {"c.csv": b"2\nx\n"}))
    assert f"{name}:c.csv line 2" in project.error(watched(""), "Calling {}")
    project.write(f"in/{name}", archive(kind, members)[: 1024 if kind == "tar" else -4])
    assert "is not a whole" in project.error(watched(""), "Calling {}")


def test_a_format_that_seeks_is_read_from_an_archive(project, rows):
    pq.write_table(pa.table({"n": [1]}), stream := io.BytesIO())
    project.write(
        "in/a.tgz", archive("tar_gz", {"a.parquet": stream.getvalue(), "b.parquet": stream.getvalue()})
    )
    assert rows("LocalFile { path = in, file_format_type = parquet }") == [{"n": 1}] * 2


def test_a_workbook_that_expands_too_far_has_advice_of_its_own(project, monkeypatch):
    monkeypatch.setattr(streams, "FREE_BYTES", 1 << 20)
    project.write("a.xlsx", archive("zip", {"xl/worksheets/sheet1.xml": b" " * (3 << 20)}))
    error = project.error("LocalFile { path = a.xlsx, file_format_type = excel }", "Calling {}")
    assert "which is the limit. Save its sheet as CSV" in error


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz", "a.gz"])
def test_expansion_is_limited(project, monkeypatch, name):
    monkeypatch.setattr(streams, "FREE_BYTES", 1 << 20)
    data = b"\n" * (3 << 20)
    kind = {"a.zip": "zip", "a.tar.gz": "tar_gz"}.get(name)
    project.write(f"in/{name}", archive(kind, {"a.csv": data}) if kind else gzip.compress(data))
    assert "over 200 times its size, which is the limit" in project.error(watched(""), "Calling {}")


@pytest.mark.parametrize("kind", ["zip", "tar_gz"])
def test_a_watched_archive_is_resumed_where_it_was_left(project, kind):
    members = {
        f"{k}.csv": "".join(f"{n}\n" for n in range(k * 100, k * 100 + 100)).encode() for k in range(30)
    }
    project.write("in/a", archive(kind, members))
    options = f"settle_seconds = 0, archive_compress_codec = {kind}"
    slowly = "checkpoint.interval = 50, read_limit.rows_per_second = 500"
    with project.streaming(watched(options), parquet_sink(), env=slowly):
        wait_until(lambda: len(project.parquet()) > 150)
    assert len(project.parquet()) < 3000
    project.run(watched(f"{options}, incremental = true"), parquet_sink())
    assert project.parquet() == numbered(3000)


def test_excels_lock_files_are_skipped_in_an_archive(project, rows):
    project.write("in.zip", archive("zip", {"a.csv": b"n\n1\n", "~$a.csv": b"Ann"}))
    assert rows("LocalFile { path = in.zip, file_format_type = csv }") == [{"n": 1}]
