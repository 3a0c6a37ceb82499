"""Iceberg and Delta tables in Azure's emulator, in the stand-in for Google, and at the S3-compatible vendors."""

import json
import uuid
from importlib.util import find_spec

import pytest

from seatunnel_connectors.lake.storage import S3Access, create_exclusively
from seatunnel_core.testing import ConformanceSuite
from tests.connectors.lake.lakes import Delta, Iceberg
from tests.connectors.lake.test_conformance import Tables
from tests.servers.base import need
from tests.servers.files.azurite import azurite  # noqa: F401
from tests.servers.files.gcs import gcs  # noqa: F401
from tests.support.project import numbered, parquet_sink

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("stores")]


class IcebergInAStore(Iceberg):
    """pyiceberg reads it back from a copy on disk, which the store's other client makes."""

    def __init__(self, folder, server, settings):
        super().__init__(folder, {"type": "hadoop", "warehouse": f"{server.root}/lake", **settings})
        self.server = server

    def load(self, table="t"):
        from pyiceberg.io.pyarrow import PyArrowFileIO
        from pyiceberg.serializers import FromInputFile
        from pyiceberg.table import StaticTable

        folder, copy = f"/lake/{self.namespace}/{table}", self.root / uuid.uuid4().hex
        url = self.server.root + folder
        for name, content in self.server.read(folder).items():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_bytes(content)

        class Copied(PyArrowFileIO):
            def new_input(self, location):
                return super().new_input(location.replace(url, str(copy)))

        versions = sorted(copy.glob("metadata/v*.metadata.json"), key=lambda p: int(p.name[1:].split(".")[0]))
        if not versions:
            return None
        metadata = FromInputFile.table_metadata((io := Copied()).new_input(str(versions[-1])))
        return StaticTable(("n", table), metadata, str(versions[-1]), io, None)


@pytest.fixture(params=["azurite-iceberg", "azurite-delta", "gcs-iceberg", "gcs-delta"])
def place(request, tmp_path):
    store, _, kind = request.param.partition("-")
    server = request.getfixturevalue(store)
    if store == "azurite":
        catalog = {"adls.account-key": server.password, "adls.endpoint": server.url}
        storage = {"account_key": server.password, "endpoint": server.url}
    else:
        catalog = {"gcs.service-account-key-file": str(server.key_file), "gcs.service.host": server.front_url}
        storage = {"google_service_account": str(server.key_file), "google_base_url": server.front_url}
    found = IcebergInAStore(tmp_path, server, catalog)
    if kind == "delta":
        found = Delta(None, f"{server.root}/{uuid.uuid4().hex}", storage)
    found.secret = server.password if store == "azurite" else None
    found.at = f"{server.root}/{uuid.uuid4().hex}", storage
    return found


@pytest.mark.exhaustive
class TestConformance(ConformanceSuite):
    @pytest.fixture
    def subject(self, place):
        return Tables(place)


def test_a_table_is_written_overwritten_and_read(project, place):
    project.run("Numbers { rows = 5 }", place.sink())
    project.run("Numbers { rows = 3 }", place.sink("data_save_mode = DROP_DATA"))
    project.run(place.source(), parquet_sink())
    assert place.rows() == project.parquet() == numbered(3)
    assert "never on" in project.plan("Numbers {}", place.sink()).sinks[0].plugin.get_caveat()
    location, access = place.at
    assert [create_exclusively(location, content, access) for content in (b"1", b"2", b"1")] == [
        True,
        False,
        True,
    ]


@pytest.mark.exhaustive
def test_a_missing_bucket_and_wrong_credentials_give_one_error(project, place):
    error = project.error(
        "Numbers {}", place.sink().replace("://lake", "://absent"), env="job.retry.times = 0"
    )
    assert any(words in error for words in ("ContainerNotFound", "NoSuchBucket", "there is no bucket"))
    if place.secret:
        assert "access was refused" in project.error(
            "Numbers {}", place.sink().replace(place.secret, "d3Jvbmc=")
        )


def test_a_commit_at_a_vendor_uses_its_own_condition_or_is_refused(project, monkeypatch):
    need(find_spec("obstore"), "obstore", "make setup")

    class Inspected(BaseException):
        pass

    def stop(session, request):
        raise Inspected(request)

    monkeypatch.setattr("botocore.httpsession.URLLib3Session.send", stop)
    with pytest.raises(Inspected) as raised:
        create_exclusively(
            "s3://lake/a", b"1", S3Access("https://oss-cn-beijing.aliyuncs.com", "cn-beijing", "a", "b")
        )
    [request] = raised.value.args
    assert (
        request.url == "https://lake.oss-cn-beijing.aliyuncs.com/a"
        and "x-oss-forbid-overwrite" in request.headers
    )
    assert "chunked" not in str(request.headers) and "If-None-Match" not in request.headers
    storage = json.dumps({"AWS_ENDPOINT_URL": "https://obs.cn-north-4.myhuaweicloud.com"})
    with pytest.raises(Exception, match="commits could be lost"):
        project.plan("Numbers {}", f'DeltaLake {{ path = "s3://lake/t", storage_options = {storage} }}')
