"""A real Hive metastore, from PySpark's jars, on a Derby database in memory."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.servers.base import need
from tests.servers.files.base import FileServer
from tests.servers.hadoop import hadoop_settings
from tests.servers.lakes.java import java_command


class HiveMetastore(FileServer):
    def install(self):
        need(find_spec("pyspark") and find_spec("pyiceberg"), "PySpark or pyiceberg", "make setup")
        need(shutil.which("java"), "Java", "make servers")
        warehouse = (self.folder / "warehouse").as_uri()
        self.properties = {"type": "hive", "uri": f"thrift://{self.host}:{self.port}", "warehouse": warehouse}
        settings = {
            "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
            "datanucleus.schema.autoCreateAll": "true",
            "datanucleus.connectionPoolingType": "HikariCP",
            "hive.metastore.schema.verification": "false",
            "hive.metastore.warehouse.dir": warehouse,
        }
        settings |= {
            f"fs.{scheme}.impl": "Metastore$EmptyFolders" for scheme in ("s3a", "oss", "abfss", "gs")
        }
        (self.folder / "hive-site.xml").write_text(hadoop_settings(settings))

    def call(self, method, *arguments):
        """One request, by Hive's generated client."""
        from hive_metastore.ThriftHiveMetastore import Client
        from thrift.protocol.TBinaryProtocol import TBinaryProtocol
        from thrift.transport import TSocket, TTransport

        transport = TTransport.TBufferedTransport(TSocket.TSocket(self.host, self.port))
        transport.open()
        try:
            return getattr(Client(TBinaryProtocol(transport)), method)(*arguments)
        finally:
            transport.close()

    def command(self):
        jars = Path(find_spec("pyspark").origin).with_name("jars")
        return [*java_command(self.folder, jars, "Metastore.java", "-Xmx512m"), str(self.port)]


@pytest.fixture(scope="session")
def hive_metastore():
    """A Hive catalog whose tables are in a local folder: `load_catalog("x", **hive_metastore.properties)`.

    All tests share it, so each needs a namespace of its own. A restart empties it.
    """
    with HiveMetastore().running() as server:
        yield server
