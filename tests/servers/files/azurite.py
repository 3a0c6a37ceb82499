"""Azurite, Microsoft's emulator of Azure Blob Storage. Microsoft's own client is the independent one."""

import base64
from functools import cached_property
from importlib.util import find_spec

import pytest

from tests.servers.base import INSTALLED, need
from tests.servers.files.base import FileServer


class Azurite(FileServer):
    program = INSTALLED / "azurite/node_modules/.bin/azurite-blob"
    plugin, account, bucket = "ADLSFile", "tester", "lake"
    password = base64.b64encode(b"s3cr3t-of-the-tests!!").decode()
    root = "abfss://lake@tester.dfs.core.windows.net"

    def install(self):
        need(self.program.exists(), "Azurite", "make servers")
        need(find_spec("obstore") and find_spec("azure"), "obstore or Azure's client", "make setup")
        self.url = f"http://{self.host}:{self.port}/{self.account}"

    def command(self):
        flags = ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
        address = ["--blobHost", self.host, "--blobPort", str(self.port)]
        return ["env", f"AZURITE_ACCOUNTS={self.account}:{self.password}", self.program, *address, *flags]

    def start(self):
        super().start()
        self.client.create_container()

    def options(self):
        login = {"account_name": self.account, "account_key": self.password}
        return {"container": self.bucket, "endpoint": self.url, **login}

    @cached_property
    def client(self):
        from azure.storage.blob import ContainerClient

        return ContainerClient(
            self.url, self.bucket, {"account_name": self.account, "account_key": self.password}
        )

    def put(self, path, content, **named):
        self.client.upload_blob(path[1:], content, overwrite=True, **named)

    def delete(self, path):
        self.client.delete_blob(path[1:])

    def read(self, folder):
        blobs = self.client.list_blobs(f"{folder[1:]}/")
        return {
            b.name[len(folder) :]: self.client.download_blob(b.name).readall() if b.size else b""
            for b in blobs
        }

    put_object, delete_object = put, delete

    def objects(self, folder):
        return {f"{folder}/{name}": content for name, content in self.read(folder).items()}


@pytest.fixture(scope="session")
def azurite():
    with Azurite().running() as server:
        yield server
