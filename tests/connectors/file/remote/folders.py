"""S3File, HdfsFile, SftpFile and FtpFile are tested on real servers."""

import io
import json
import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seatunnel_core import SeaTunnelError, run_job
from seatunnel_core.testing import Subject

ONCE, QUICKLY = "job.retry.times = 0", "job.retry.times = 2, job.retry.interval.seconds = 0"
NUMBERS = "file_format_type = csv, schema.fields { n = bigint }"
PARQUET = "file_format_type = parquet"
NOISE = pa.table({"n": range(3000), "b": [random.Random(n).randbytes(1000) for n in range(3000)]})


class Folder(Subject):
    """A new place on a server, under a parent that holds nothing else."""

    def __init__(self, server):
        self.server, self.secret, self.options = server, server.password, server.options()
        self.parent = server.new_folder()
        self.path = f"{self.parent}/files"
        server.put(f"{self.parent}/keep", b"")

    def block(self, more=PARQUET, **changes):
        options = {"path": self.path, **self.options, **changes}
        pairs = ", ".join(f"{key} = {json.dumps(value)}" for key, value in options.items())
        return f"{self.server.plugin} {{ {pairs}, {more} }}"

    def put(self, name, content):
        self.server.put(f"{self.path}/{name}", content)

    def files(self):
        """What is staged beside the folder shows here too."""
        found = self.server.read(self.parent)
        return {name.removeprefix("files/"): found[name] for name in sorted(found) if name != "keep"}

    def column(self, name="n"):
        shown = [data for file, data in self.files().items() if not file.startswith(".")]
        return sorted(n for data in shown for n in pq.read_table(pa.BufferReader(data))[name].to_pylist())

    def reach_at(self, port):
        for key in self.options.keys() & {"fs.s3a.endpoint", "fs.defaultFS"}:
            self.options[key] = re.sub(r"\d+$", str(port), self.options[key])
        self.options |= {"S3File": {"fs.s3a.attempts.maximum": 1}, "FtpFile": {"port": port}}.get(
            self.server.plugin, {}
        )
        if self.server.plugin == "SftpFile":
            self.options |= {"port": port, "verify_host_key": False}

    def sink(self, table):
        return {
            "plugin_name": self.server.plugin,
            **self.options,
            "path": self.path,
            "file_format_type": "parquet",
        }

    def source(self, table):
        return self.sink(table) | {"settle_seconds": 0}

    stream = source

    def ids(self):
        return self.column("id")


def on(*servers):
    return pytest.mark.parametrize("folder", servers, indirect=True)


def as_bytes(write, table, **options):
    write(table, stream := io.BytesIO(), **options)
    return stream.getvalue()


def fail_once(monkeypatch, project, folder, method, *, on_call=1):
    """The job ends at that call of its filesystem, as if its process had died."""
    system = project.plan("Numbers {}", folder.block()).sinks[0].plugin.source_class.system_class
    original, calls = getattr(system, method), []

    def faulty(*arguments, **named):
        calls.append(arguments)
        if len(calls) == on_call:
            raise SeaTunnelError("cut short")
        return original(*arguments, **named)

    monkeypatch.setattr(system, method, faulty)


def recover(project):
    """A run with nothing new to read does no more than finish the commit."""
    return run_job(project / "job.conf")
