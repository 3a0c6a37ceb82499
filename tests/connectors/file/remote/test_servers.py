"""What is peculiar to one kind of server."""

import datetime as dt
import json
import random
import re

import pytest

from tests.connectors.file.remote.folders import (
    NUMBERS,
    ONCE,
    PARQUET,
    QUICKLY,
    Folder,
    fail_once,
    on,
    recover,
)
from tests.servers.files.minio import Minio
from tests.servers.files.openssh import OpenSsh
from tests.support.project import numbered, parquet_sink
from tests.support.proxy import proxy_to

pytestmark = pytest.mark.server


@on("minio")
def test_an_s3_server_whose_head_and_listing_give_other_times(project, folder, monkeypatch):
    from seatunnel_connectors.file.filesystems.s3 import client as s3_client

    def later(parsed, **_):
        if "LastModified" in parsed:
            parsed["LastModified"] += dt.timedelta(seconds=1)

    def create(*arguments, create_client=s3_client.create_client):
        (client := create_client(*arguments)).meta.events.register("after-call.s3.HeadObject", later)
        return client

    monkeypatch.setattr(s3_client, "create_client", create)
    for count in (5, 2):
        project.run(f"Numbers {{ rows = {count} }}", folder.block(f"{PARQUET}, data_save_mode = DROP_DATA"))
    [name] = folder.files()
    project.run(folder.block(f"{PARQUET}, incremental = true"), parquet_sink())
    project.run(folder.block(path=f"{folder.path}/{name}"), parquet_sink("one"), name="one")
    assert project.parquet() == project.parquet("one") == numbered(2)


@on("minio")
def test_each_s3_upload_has_the_checksum_that_object_lock_demands(project, folder, monkeypatch):
    monkeypatch.setattr("seatunnel_connectors.file.filesystems.s3.filesystem.PART_BYTES", 5 << 20)
    project.write("in/small", "a")
    project.write("in/large", bytes(6 << 20))
    sent = []
    with proxy_to(folder.server) as proxy:
        folder.reach_at(proxy.port)
        proxy.on_request = sent.append
        project.run(
            "LocalFile { path = in, file_format_type = binary }", folder.block("file_format_type = binary")
        )
    uploads = [head for head in sent if head.startswith(b"PUT ") and b"x-amz-copy-source" not in head]
    assert len(uploads) >= 4 and all(b"\r\nContent-MD5: " in head for head in uploads)


@on("minio")
def test_s3_throttling_is_waited_out_and_then_named(project, folder):
    body = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"
    slow_down = b"HTTP/1.1 503 Slow Down\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (
        len(body),
        body,
    )
    with proxy_to(folder.server) as proxy:
        folder.reach_at(proxy.port)
        proxy.answers = [slow_down] * 5
        assert "SlowDown" in project.error("Numbers {}", folder.block(), env=QUICKLY)
        project.run("Numbers {}", folder.block(), env=QUICKLY)
    assert not proxy.answers and folder.column() == list(range(100))


@on("minio")
def test_s3_uploads_and_copies_in_parts_leave_nothing_behind(project, folder, monkeypatch):
    from seatunnel_connectors.file.filesystems.s3 import filesystem as s3

    monkeypatch.setattr(s3, "PART_BYTES", 5 << 20)
    monkeypatch.setattr(s3, "MAX_COPY_BYTES", 5 << 20)
    content = project.write("in/a", random.Random(0).randbytes(6 << 20)).read_bytes()
    job = "LocalFile { path = in, file_format_type = binary, incremental = true, settle_seconds = 0 }"
    sink = folder.block("file_format_type = binary")

    def unfinished():
        return len(list(folder.server.folder.glob("data/.minio.sys/multipart/*/*/xl.meta")))

    with monkeypatch.context() as patch:  # a killed process does not abort its upload either
        patch.setattr("s3transfer.futures.TransferCoordinator.add_failure_cleanup", lambda *_, **__: None)
        patch.setattr("s3transfer.upload.UploadPartTask._main", lambda *_, **__: 1 / 0)
        patch.setattr(s3.S3FileSystem, "discard_staging", lambda *_: None)
        project.error(job, sink)
    assert unfinished() == 1
    fail_once(monkeypatch, project, folder, "remove", on_call=2)
    assert "cut short" in project.error(job, sink) and unfinished() == 0
    monkeypatch.setattr(s3.S3FileSystem, "publish", None)  # the copy is known as ours
    recover(project)
    assert folder.files() == {"a": content}


@on("minio")
def test_an_s3_prefix_with_nothing_new_in_it_is_no_error(project, folder, caplog):
    project.run(folder.block(f"{NUMBERS}, incremental = true"), parquet_sink())
    assert "there is nothing at s3://" in caplog.text


def test_an_s3_servers_certificate_is_verified(project):
    with Minio(tls=True).running() as server:
        options = server.options() | {"path": "/a", "fs.s3a.attempts.maximum": 1}
        options["fs.s3a.endpoint"] = f"{server.host}:{server.port}"
        block = f"S3File {{ {json.dumps(options)[1:-1]}, {PARQUET}, %s }}"
        assert "Set tls_ca_path" in project.error("Numbers {}", block % "")
        trusting = block % f'tls_ca_path = "{server.authority}"'
        project.run("Numbers {}", trusting)
        project.run(trusting, parquet_sink())
    assert project.parquet() == numbered(100)


@on("hdfs")
def test_hdfs_is_reached_by_a_name_service_and_each_sink_is_its_own_user(project, folder):
    server = folder.server
    settings = {
        "dfs.ha.namenodes.lake": "a",
        "dfs.namenode.rpc-address.lake.a": f"{server.host}:{server.port}",
    }
    properties = "".join(
        f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items()
    )
    project.write("site.xml", f"<configuration>{properties}</configuration>")
    server.web("PUT", folder.path, "MKDIRS", permission="777")
    folder.options = {"fs.defaultFS": "hdfs://lake", "hdfs_site_path": "site.xml"}
    sinks = [folder.block(file_name_expression=user, remote_user=user) for user in ("ann", "bob")]
    project.run("Numbers {}", ", ".join(sinks))
    owners = {entry["pathSuffix"]: entry["owner"] for entry in server.entries(folder.path)}
    assert owners == {"ann_0.parquet": "ann", "bob_0.parquet": "bob"}


@on("hdfs")
def test_a_full_hdfs_quota_is_named_without_the_servers_stack_trace(project, folder):
    folder.server.web("PUT", folder.parent, "SETQUOTA", storagespacequota=1)
    message = project.error("Numbers {}", folder.block(), env=ONCE)
    assert "quota" in message and ".java" not in message and folder.files() == {}


@on("openssh")
def test_an_unknown_host_key_is_refused_with_the_way_to_trust_it(project, folder):
    server = folder.server
    name, folder.options["known_hosts_path"] = f"[{server.host}]:{server.port}", "hosts"
    project.write("hosts", f"{name} {(server.folder / 'locked.pub').read_text()}")
    assert "is not the one in known_hosts" in project.error("Numbers {}", folder.block())
    project.write("hosts", f"nonsense\n@revoked * {server.host_key}{name} {server.host_key}")
    advice = re.search(
        r'is not known.* set (host_key_fingerprint = "\S+"),', project.error("Numbers {}", folder.block())
    )
    project.run("Numbers {}", folder.block(f"{PARQUET}, {advice[1]}"))
    assert folder.column() == list(range(100))


def test_an_sftp_server_whose_rename_replaces_nothing(project):
    with OpenSsh(refusing="posix-rename,fsync").running() as server:
        sink = (folder := Folder(server)).block(
            f"{PARQUET}, file_name_expression = p, data_save_mode = DROP_DATA"
        )
        for count in (5, 2):
            project.run(f"Numbers {{ rows = {count} }}", sink)
        assert (list(folder.files()), folder.column()) == (["p_0.parquet"], [0, 1])


@on("openssh")
def test_sftp_links_are_read_through_and_never_emptied(project, folder):
    folder.put("../other/a.csv", b"0\n")
    (link := folder.server.on_disk(f"{folder.path}/link")).symlink_to("../other")
    project.run(folder.block(NUMBERS), parquet_sink())
    assert project.parquet() == [(0,)]
    link.with_name("loop").symlink_to(".")
    assert "the link that leads back" in project.error(folder.block(NUMBERS), "Console {}")
    project.run("Numbers { rows = 0 }", folder.block(f"{PARQUET}, data_save_mode = DROP_DATA"))
    assert folder.files() == {"other/a.csv": b"0\n"} and not link.is_symlink()


@on("openssh", "ftp_old")
def test_a_folder_that_cannot_be_listed_is_not_taken_as_empty(project, folder):
    folder.put("a.csv", b"0\n")
    folder.put("shut/b.csv", b"1\n")
    shut = folder.server.on_disk(f"{folder.path}/shut")
    shut.chmod(0o644 if folder.server.plugin == "SftpFile" else 0o755)
    try:
        message = project.error(folder.block(NUMBERS), "Console {}")
    finally:
        shut.chmod(0o755)
    assert re.search("refused a request for .*/shut", message)


@on("openssh")
def test_a_tilde_is_the_folder_in_which_the_user_arrives(project, folder):
    project.run("Numbers {}", folder.block(path="~", file_name_expression="home"))
    folder.server.delete("home_0.parquet")
