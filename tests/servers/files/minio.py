"""A real MinIO server. Arrow's S3 client is the independent one."""

from functools import cached_property
from importlib.util import find_spec

import pytest

from tests.servers.base import INSTALLED, need
from tests.servers.files.base import FileServer


class Minio(FileServer):
    program = INSTALLED / "minio/bin/minio"
    plugin, bucket, user = "S3File", "lake", "tester"

    def __init__(self, *, tls=False):
        need(self.program.exists(), "MinIO", "make servers")
        need(find_spec("boto3"), "boto3", "make setup")
        super().__init__()
        self.tls = tls
        self.url = f"{'https' if tls else 'http'}://{self.host}:{self.port}"

    def install(self):
        (self.folder / "data" / self.bucket).mkdir(parents=True)
        if self.tls:
            from tests.support.certificates import write_certificates

            self.authority, both = write_certificates(self.folder)
            key, mark, chain = both.read_text().partition("-----BEGIN CERTIFICATE")
            (self.folder / "private.key").write_text(key)
            (self.folder / "public.crt").write_text(mark + chain)

    def command(self):
        settings = {"ROOT_USER": self.user, "ROOT_PASSWORD": self.password}
        settings |= dict.fromkeys(("UPDATE", "BROWSER", "CALLHOME_ENABLE"), "off")
        variables = [f"MINIO_{name}={value}" for name, value in settings.items()]
        arguments = ["data", "--address", f"{self.host}:{self.port}", "--certs-dir", self.folder, "--quiet"]
        return ["env", *variables, self.program, "server", *arguments]

    def is_ready(self):
        import requests

        url = f"{self.url}/minio/health/cluster"
        return super().is_ready() and requests.get(url, verify=self.tls and self.authority).ok

    def options(self):
        keys = {"access_key": self.user, "secret_key": self.password, "fs.s3a.endpoint.region": "us-east-1"}
        return {"bucket": f"s3a://{self.bucket}", "fs.s3a.endpoint": self.url, **keys}

    @cached_property
    def client(self):
        from pyarrow import fs

        keys = {"access_key": self.user, "secret_key": self.password, "region": "us-east-1"}
        return fs.S3FileSystem(endpoint_override=self.url, **keys)

    def put(self, path, content):
        with self.client.open_output_stream(self.bucket + path, compression=None) as stream:
            stream.write(content)

    def delete(self, path):
        self.client.delete_file(self.bucket + path)

    def read(self, folder):
        from pyarrow import fs

        root = self.bucket + folder
        found = self.client.get_file_info(fs.FileSelector(root, allow_not_found=True, recursive=True))
        return {
            f.path[len(root) + 1 :]: self.client.open_input_file(f.path).read() for f in found if f.is_file
        }


@pytest.fixture(scope="session")
def minio():
    with Minio().running() as server:
        yield server
