"""A real OpenSearch node. This build has no security plugin, so logins and TLS are a proxy's."""

import json
import shutil
import signal
import stat

from tests.servers.base import INSTALLED, free_port, need
from tests.servers.web import WebServer

PREFIX = (INSTALLED / "opensearch").resolve()
HOME = PREFIX / "libexec/opensearch"
# Each of the others adds to the time that it takes to start.
MODULES = ("transport-netty4", "lang-painless", "mapper-extras")


class OpenSearch(WebServer):
    crash_signal = signal.SIGKILL
    program, variable_prefix, java = "opensearch", "OPENSEARCH", PREFIX / "lib/jvm"
    java_options = "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1"
    settings = ("discovery.type=single-node", "cluster.routing.allocation.disk.threshold_enabled=false")

    def unpack(self):
        need(HOME.exists(), "OpenSearch", "make servers")
        for name in ("bin", "config", "agent", "lib", *(f"modules/{module}" for module in MODULES)):
            shutil.copytree(HOME / name, self.folder / name)

    def install(self):
        self.unpack()
        for name in ("plugins", "logs", "tmp"):
            (self.folder / name).mkdir(exist_ok=True)
        self.drop_root()
        if self.run_as:  # it refuses to run as root, and another user may not be able to enter the project
            if not all(folder.stat().st_mode & stat.S_IXOTH for folder in self.java.parents):
                self.java = shutil.copytree(self.java, self.folder / "jvm", ignore_dangling_symlinks=True)
            for path in self.folder.rglob("*"):
                shutil.chown(path, "nobody")

    def command(self):
        variables = {"JAVA_HOME": self.java, "TMPDIR": self.folder / "tmp", "JAVA_OPTS": self.java_options}
        address = (f"network.host={self.host}", f"http.port={self.port}", f"transport.port={free_port()}")
        return [
            "env",
            *(f"{self.variable_prefix}_{name}={value}" for name, value in variables.items()),
            self.folder / "bin" / self.program,
            *(f"-E{setting}" for setting in (*self.settings, *address)),
        ]

    def rest(self, method, path, body=None):
        return json.loads(self.call(method, path, "" if body is None else json.dumps(body)))

    def documents(self, index):
        """By id. It does not refresh: a job that has ended has done so."""
        hits = self.rest("GET", f"/{index}/_search?size=10000")["hits"]["hits"]
        return {hit["_id"]: hit["_source"] for hit in hits}

    def probe(self):
        self.rest("GET", "/_cluster/health?wait_for_status=yellow")
