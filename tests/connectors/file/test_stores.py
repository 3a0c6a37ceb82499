"""ADLSFile, GcsFile, OssFile, CosFile and ObsFile, on an emulator and on stand-ins."""

import json
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec

import pytest

from docs.generate import DOCS
from seatunnel_core import SeaTunnelError, run_job
from seatunnel_core.testing import ConformanceSuite
from tests.connectors.file.remote.folders import NUMBERS, ONCE, PARQUET, QUICKLY, Folder
from tests.connectors.file.stores import Vendor
from tests.servers.base import need
from tests.servers.files.azurite import azurite  # noqa: F401
from tests.servers.files.gcs import gcs  # noqa: F401
from tests.support.project import numbered, parquet_sink

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("stores")]
exhaustive = pytest.mark.exhaustive


class Place(Folder):
    def files(self):
        return {name: data for name, data in super().files().items() if ".seatunnel_flags/" not in name}


@pytest.fixture(params=["azurite", "gcs", "oss", "cos", "obs"])
def folder(request):
    if request.param == "azurite":
        return Place(request.getfixturevalue("azurite"))
    server = request.getfixturevalue("gcs")  # which is a MinIO too
    place = Place(server if request.param == "gcs" else Vendor(server, request.param))
    place.secret = None if request.param == "gcs" else place.secret
    return place


def on(*stores):
    return pytest.mark.parametrize("folder", stores, indirect=True)


@exhaustive
class TestConformance(ConformanceSuite):
    @pytest.fixture
    def subject(self, folder):
        yield folder
        assert [name for name in folder.files() if name.startswith(".")] == []


def test_the_pages_example_loads_each_file_once_and_is_read_back(project, folder):
    plugin = folder.server.plugin
    page = next(
        text
        for text in map(type(DOCS).read_text, DOCS.glob("connectors/*-file.md"))
        if text.startswith(f"# {plugin}\n")
    )
    given = json.dumps(folder.options | {"path": folder.path})[1:-1]
    job = project.write("job.conf", re.search(r"(?s)```hocon\n(.*?)  }\n}\n```", page)[1] + given + "}}")
    for number in (0, 1):
        project.write(f"drops/{number}.csv", f"n\n{number}\n")
        project.write("job.conf", job.read_text().replace("true }", "true, settle_seconds = 0 }"))
        run_job(job)
    assert (folder.column(), len(folder.files())) == ([0, 1], 2)
    project.run(folder.block(), parquet_sink(), name="back")
    assert project.parquet() == numbered(2)
    assert "never on" in project.plan("Numbers {}", folder.block()).sinks[0].plugin.get_caveat()


@exhaustive
def test_odd_names_and_folder_markers_are_read_and_overwritten(project, folder):
    folder.put("k=a/ -é [1]*;x=y+%41#?.csv", b"0\n")
    folder.put("k=b%3A/b.csv", b"1\n")
    folder.put(".hidden/a.csv", b"9\n")
    project.run(folder.block(NUMBERS), parquet_sink())
    assert project.parquet() == [(0, "a"), (1, "b:")]
    project.run("Numbers { rows = 0 }", folder.block(f"{PARQUET}, data_save_mode = DROP_DATA"))
    assert list(folder.files()) == [".hidden/a.csv"]


@exhaustive
@on("azurite", "gcs", "obs")
def test_a_large_file_goes_in_parts_and_comes_back(project, folder):
    content = bytes(range(251)) * 140_000
    project.write("in/a.bin", content)
    binary = "file_format_type = binary, binary_chunk_size = 1000000"
    project.run(f"LocalFile {{ path = in, {binary} }}", folder.block("file_format_type = binary"))
    project.run(folder.block(binary), "LocalFile { path = out, file_format_type = binary }")
    assert folder.files() == {"a.bin": content} and (project / "out/a.bin").read_bytes() == content


@exhaustive
@on("gcs", "cos", "obs")
def test_a_listing_goes_past_its_first_page(project, folder):
    for number in range(1010):
        folder.put(f"é +{number}.csv", b"1\n")
    plan = project.plan(folder.block(NUMBERS), parquet_sink())
    assert len(list(plan.sources[0].plugin.list_splits())) == 1010


@on("azurite", "gcs", "oss")
def test_a_missing_bucket_and_wrong_credentials_are_named(project, folder):
    options = folder.options
    missing = {"container": "absent"} if "container" in options else {"bucket": "absent"}
    assert re.search("there is no (bucket|container) ", project.error("Numbers {}", folder.block(**missing)))
    if "service_account_key_file" in options:
        folder.server.new_key(project / "other.json")
    wrong = {"account_key": "d3Jvbmc=", "service_account_key_file": "other.json", "access_secret": "d3Jvbmc="}
    error = project.error(folder.block(**{key: wrong[key] for key in wrong.keys() & options}), "Console {}")
    assert "were refused" in error and "d3Jvbmc" not in error


@exhaustive
@on("azurite", "gcs", "cos")
def test_an_unreachable_server_is_tried_again_and_then_named(project, folder, caplog):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        folder.options = json.loads(
            re.sub(r"(?<=127.0.0.1:)\d+", str(held.getsockname()[1]), json.dumps(folder.options))
        )
        assert "and that the server is up" in project.error("Numbers {}", folder.block(), env=QUICKLY)
    assert "the connection to" in caplog.text


@on("azurite", "gcs")
def test_a_taken_name_is_never_replaced(project, folder):
    system = project.plan("Numbers {}", folder.block()).sinks[0].plugin.create_system()
    folder.put("staged", b"ours")
    folder.put("taken", b"theirs")
    with pytest.raises(SeaTunnelError, match="could not serve"):
        system.publish(
            system.path(f"{folder.path}/staged"), [4, ""], system.path(f"{folder.path}/taken"), replace=False
        )
    assert folder.files() == {"staged": b"ours", "taken": b"theirs"}


@exhaustive
@on("azurite")
def test_a_copy_that_azure_never_finished_is_made_again(project, folder):
    job = project.job(
        "Numbers { rows = 3 }",
        folder.block(f"{PARQUET}, file_name_expression = p, timeout_seconds = 1"),
        env=QUICKLY,
    )
    assert project.cli("run", "-c", job, fault=("after:decide", "kill")).returncode
    [staged] = folder.files()
    folder.server.put(
        f"{folder.path}/p_0.parquet", b"", metadata={"seatunnel_staged_as": staged.partition("/")[2]}
    )
    assert project.cli("state", "recover", "-c", job).returncode == 0
    assert (list(folder.files()), folder.column()) == (["p_0.parquet"], [0, 1, 2])


@on("azurite", "gcs", "oss")
def test_the_file_connector_goes_by_a_urls_scheme(project, folder):
    options = {
        key: value
        for key, value in folder.options.items()
        if key not in ("bucket", "container", "account_name")
    }
    block = f'File {{ path = "{folder.server.root}{folder.path}", {PARQUET}, filesystem_options = {json.dumps(options)} }}'
    project.run("Numbers { rows = 2 }", block)
    project.run(block, parquet_sink())
    assert (folder.column(), project.parquet()) == ([0, 1], numbered(2))


def test_azure_is_sent_the_token_of_an_application(project):
    """Azurite takes tokens only over TLS and from Microsoft's issuers, so this is a mock."""
    need(find_spec("obstore"), "obstore", "make setup")
    seen = []

    class Both(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.answer(200, b'{"access_token": "granted", "expires_in": 3600}')

        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.answer(403, b"")

        def answer(self, status, body):
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Both) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f'"http://127.0.0.1:{server.server_port}"'
        login = "auth_type = OAUTH_CLIENT_CREDENTIALS, tenant_id = t, client_id = c, client_secret = sesame"
        place = f"account_name = abc, container = abc, path = a, endpoint = {url}, authority_host = {url}"
        assert "were refused" in project.error("Numbers {}", f"ADLSFile {{ {place}, {login} }}", env=ONCE)
        server.shutdown()
    assert "client_secret=sesame" in seen[0] and seen[1] == "Bearer granted"


@exhaustive
@on("gcs")
def test_google_without_a_key_signs_nothing_or_names_the_key_file(project, folder):
    project.write("bad.json", '{"private_key": "sesame"}')
    error = project.error("Numbers {}", folder.block(service_account_key_file="bad.json"))
    assert "credentials cannot be read" in error and "sesame" not in error
    del folder.options["service_account_key_file"]
    folder.options["hadoop_gcs_properties"]["fs.gs.auth.null.enable"] = True
    assert "(401 AuthenticationRequired)" in project.error("Numbers {}", folder.block())


class Inspected(BaseException):
    """Stops a request before it is sent."""


@pytest.mark.parametrize(
    ("block", "host", "header", "listing"),
    [
        ("OssFile { endpoint = oss-cn-beijing.aliyuncs.com, access_key = a, access_secret = b", "oss-cn-beijing.aliyuncs.com", ["x-oss-forbid-overwrite"], {"list-type", "encoding-type"}),
        ("CosFile { region = ap-chengdu, secret_id = a, secret_key = b", "cos.ap-chengdu.myqcloud.com", ["x-cos-forbid-overwrite"], {"encoding-type"}),
        ("ObsFile { endpoint = obs.cn-north-4.myhuaweicloud.com, access_key = a, access_secret = b", "obs.cn-north-4.myhuaweicloud.com", [], set()),
    ],
)  # fmt: skip
def test_requests_are_spelled_as_each_vendor_wants(project, monkeypatch, block, host, header, listing):
    def stop(session, request):
        raise Inspected(request)

    def request_of(call, *arguments, **named):
        with pytest.raises(Inspected) as raised:
            call(*arguments, **named)
        return raised.value.args[0]

    monkeypatch.setattr("botocore.httpsession.URLLib3Session.send", stop)
    system = (
        project.plan("Numbers {}", f"{block}, bucket = lake, path = a }}").sinks[0].plugin.create_system()
    )
    path = system.path("/a")
    copy = request_of(system.publish, path, [1, ""], path, replace=False)
    assert copy.url == f"https://lake.{host}/a" and b"us-east-1" not in copy.headers["Authorization"]
    assert [name for name in copy.headers if re.search("overwrite|If-None", name)] == header
    assert (
        set(re.findall(r"[\w-]+(?==)", request_of(system.exists, path).url)) - {"prefix", "max-keys"}
        == listing
    )
    assert not re.search(
        "(?i)chunked|checksum|trailer",
        str(request_of(system._write, project.write("a", "b").open("rb"), path).headers),
    )


def test_empty_keys_pass_the_check_and_never_fall_back_to_amazons(project):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        block = f'ObsFile {{ endpoint = "127.0.0.1:{held.getsockname()[1]}", access_key = "", access_secret = "", bucket = b, path = a }}'
        project.plan("Numbers {}", block)
        assert "must not be empty" in project.error("Numbers {}", block)


@on("azurite")
def test_an_empty_folder_at_azure_is_no_file_in_the_way(project, folder):
    for path, mark in [(folder.path, "hdi_isfolder"), (f"{folder.path}/n=0", "Hdi_isfolder")]:
        folder.server.put(path, b"", metadata={mark: "true"})
    parted = f"{PARQUET}, have_partition = true, partition_by = [n], is_partition_field_write_in_file = true"
    project.run("Numbers { rows = 1 }", folder.block(parted))
    project.run(folder.block(), parquet_sink())
    assert project.parquet() == numbered(1)


@pytest.mark.parametrize("url", ["http://127.0.0.1:port", "http://127.0.0.1:99999", "http://[::1"])
def test_a_malformed_endpoint_is_named(project, url):
    need(find_spec("obstore"), "obstore", "make setup")
    from seatunnel_connectors.lake.clouds import CloudFiles

    azure = f'ADLSFile {{ account_name = abc, container = abc, account_key = a2V5, endpoint = "{url}"'
    google = f'GcsFile {{ bucket = abc, hadoop_gcs_properties {{ fs.gs.storage.root.url = "{url}" }}'
    for block in (azure, google):
        with pytest.raises(SeaTunnelError, match="is no server's URL"):
            project.plan("Numbers {}", f"{block}, path = /a, {PARQUET} }}")
    with pytest.raises(SeaTunnelError, match="is no server's URL"):
        CloudFiles("gs://abc", {"google_base_url": url})
