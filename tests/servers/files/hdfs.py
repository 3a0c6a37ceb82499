"""A real NameNode and DataNode in one JVM. Their WebHDFS is the independent client."""

import getpass
import shutil
from importlib.util import find_spec
from urllib.parse import quote

import pytest
import requests

from tests.servers.base import INSTALLED, free_port, need
from tests.servers.files.base import FileServer


class Hdfs(FileServer):
    plugin, password = "HdfsFile", None

    def __init__(self):
        need(shutil.which("java") and (INSTALLED / "hdfs").exists(), "HDFS", "make servers")
        need(find_spec("hdfs_native"), "hdfs-native", "make setup")
        super().__init__()
        self.web_port = free_port()

    def install(self):
        pass

    def command(self):
        # Small blocks, so that a file of a few megabytes has several.
        settings = {"dfs.blocksize": 1 << 20, "hadoop.tmp.dir": self.folder}
        settings["dfs.namenode.file.close.num-committed-allowed"] = 1  # or each close waits half a second
        return [
            *("java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"),
            *(f"-Djava.io.tmpdir={self.folder}", f"-Dtest.build.data={self.folder}"),
            *("-cp", f"{INSTALLED}/hdfs/*", "org.apache.hadoop.test.MiniDFSClusterManager", "-format"),
            *("-nnport", str(self.port), "-httpport", str(self.web_port), "-writeDetails", "ready"),
            *(word for name, value in settings.items() for word in ("-D", f"{name}={value}")),
        ]

    def is_ready(self):
        return (self.folder / "ready").exists()

    def options(self):
        return {"fs.defaultFS": f"hdfs://{self.host}:{self.port}"}

    def web(self, method, path, operation, data=None, **parameters):
        url = f"http://{self.host}:{self.web_port}/webhdfs/v1{quote(path)}"
        parameters |= {"op": operation, "user.name": getpass.getuser()}
        reply = requests.request(method, url, params=parameters, data=data)
        assert reply.ok or reply.status_code == 404, reply.text
        return reply

    def put(self, path, content):
        self.web("PUT", "/.arriving", "CREATE", content)
        self.web("PUT", path.rpartition("/")[0], "MKDIRS")
        self.web("PUT", "/.arriving", "RENAME", destination=path, renameoptions="OVERWRITE")

    def delete(self, path):
        self.web("DELETE", path, "DELETE")

    def entries(self, folder):
        return self.web("GET", folder, "LISTSTATUS").json().get("FileStatuses", {}).get("FileStatus", [])

    def read(self, folder):
        found = {}
        for entry in self.entries(folder):
            path = f"{folder}/{(name := entry['pathSuffix'])}"
            if entry["type"] == "FILE":
                found[name] = self.web("GET", path, "OPEN").content
            else:
                found |= {f"{name}/{inner}": content for inner, content in self.read(path).items()}
        return found


@pytest.fixture(scope="session")
def hdfs():
    with Hdfs().running() as server:
        yield server
