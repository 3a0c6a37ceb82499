"""Servers that refuse, break off or go silent."""

import re
import socket
import threading

import pyarrow.parquet as pq
import pytest
from pyarrow import orc

from tests.connectors.file.remote.folders import NOISE, ONCE, QUICKLY, as_bytes, on
from tests.support.forks import run_module
from tests.support.project import parquet_sink, wait_until
from tests.support.proxy import proxy_to

pytestmark = pytest.mark.server


@on("minio", "hdfs", "openssh", "ftp", "ftp_old")
def test_a_missing_path_and_a_file_in_the_way_are_named(project, folder):
    assert "there is no file or folder" in project.error(folder.block(), "Console {}")
    folder.put("a", b"a")
    assert "/files/a is not a folder" in project.error("Numbers {}", folder.block(path=f"{folder.path}/a/b"))


def test_an_unreachable_server_is_tried_again_and_then_named(project, folder, caplog):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        folder.reach_at(held.getsockname()[1])
        message = project.error(
            "Numbers {}", folder.block(), env="job.retry.times = 1, job.retry.interval.seconds = 0"
        )
    assert re.search(r"the connection to \w+://\S+ failed .* that the server is up", message)
    assert "try 2 of 2" in caplog.text


@pytest.mark.parametrize(
    ("folder", "changes", "message"),
    [
        ("minio", {"secret_key": "not-the-secret"}, "Check access_key and secret_key"),
        ("minio", {"bucket": "absent"}, "there is no bucket"),
        ("minio", {"fs.s3a.aws.credentials.provider": "a.AssumedRoleCredentialProvider"}, "is not supported"),
        ("minio", {"fs.s3a.aws.credentials.provider": "a.AnonymousAWSCredentialsProvider"}, "AccessDenied"),
        ("minio", {"hadoop_s3_properties": {"fs.s3a.bucket.lake.endpoint": "x"}}, "is not supported"),
        (
            "minio",
            {"secret_key": None, "hadoop_s3_properties": {"fs.s3a.secret.key": "not-the-secret"}},
            "Check access_key",
        ),
        ("minio", {"fs.s3a.encryption.algorithm": "SSE-KMS"}, "KMS"),
        ("minio", {"path": "s3a://lake/a"}, "the path is a URL"),
        ("hdfs", {"remote_user": "stranger"}, "Permission denied: user=stranger"),
        ("hdfs", {"fs.defaultFS": "file:///"}, "use LocalFile"),
        ("hdfs", {"path": "/a:b"}, "has a colon"),
        ("hdfs", {"hdfs_site_path": "absent.xml"}, "not a readable XML file"),
        ("openssh", {"keyfile": None, "password": "not-the-secret"}, "refused the login"),
        ("openssh", {"keyfile_passphrase": "not-the-secret"}, "not a readable private key"),
        ("openssh", {"host_key_fingerprint": "SHA256:another"}, "is not the trusted one"),
        ("ftp", {"password": "not-the-secret"}, "refused the login"),
        ("ftp", {"user": "reader"}, "the user's rights"),
        ("ftp", {"host": None}, "'host' is required"),
        ("ftp", {"tls": True}, "does not offer TLS"),
        ("ftp", {"path": "/a\r\nMKD b"}, "holds a line break"),
        ("ftp_tls", {"tls_ca_path": None}, "Set tls_ca_path"),
        ("ftp_tls", {"tls": False, "tls_ca_path": None}, "set tls = true"),
    ],
    indirect=["folder"],
)
def test_refusals_are_final_and_say_what_to_change(project, folder, caplog, changes, message):
    error = project.error("Numbers {}", folder.block(**changes), env=QUICKLY)
    assert message in error and "not-the-secret" not in error + caplog.text
    assert "try 2" not in caplog.text and folder.files() == {}


@pytest.mark.parametrize(
    ("folder", "write"),
    [("minio", pq.write_table), ("openssh", pq.write_table), ("ftp", orc.write_table)],
    indirect=["folder"],
)
def test_a_download_that_breaks_off_is_tried_again(project, folder, caplog, write):
    folder.put("a", as_bytes(write, NOISE))
    with proxy_to(folder.server) as proxy:
        if folder.server.plugin == "FtpFile":  # its data does not pass the proxy
            (folder.server.folder / "cut").touch()
        else:
            folder.reach_at(proxy.port)
            proxy.cut_after = 1_500_000
        kind = "orc" if write is orc.write_table else "parquet"
        project.run(folder.block(f"file_format_type = {kind}"), parquet_sink(), env=QUICKLY)
    assert "try 2" in caplog.text and pq.read_table(project / "out").equals(NOISE)


@on("minio")
def test_a_full_temporary_folder_is_named_and_nothing_is_uploaded(project, folder, uploads):
    project.write("in/a", as_bytes(pq.write_table, NOISE))
    project.job(parquet_sink("in"), folder.block())
    done = run_module("small_files", ["run", "-c", "job.conf"], project.folder)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert f"cannot write a file in {uploads}" in done.stderr
    assert folder.files() == {} and not any(uploads.iterdir())


@on("minio", "openssh")
def test_an_upload_that_breaks_off_is_tried_again(project, folder, caplog):
    project.write("in/a", as_bytes(pq.write_table, NOISE))
    with proxy_to(folder.server) as proxy:
        folder.reach_at(proxy.port)
        proxy.cut_after = 1_500_000
        project.run(parquet_sink("in"), folder.block(), env=QUICKLY)
    assert "try 2" in caplog.text and len(folder.files()) == 1 and folder.column() == list(range(3000))


@pytest.mark.parametrize(
    ("folder", "after"),
    [("minio", 1), ("hdfs", 1), ("ftp", 1), ("openssh", 1), ("openssh", 1_500_000)],
    indirect=["folder"],
)
def test_a_connection_that_goes_silent_is_tried_again(project, folder, caplog, after):
    project.write("in/a", as_bytes(pq.write_table, NOISE))
    with proxy_to(folder.server) as proxy:
        folder.reach_at(proxy.port)
        folder.options["timeout_seconds"] = 1
        proxy.silence_after = after
        project.run(
            parquet_sink("in"), folder.block(), env="job.retry.times = 9, job.retry.interval.seconds = 0"
        )
        proxy.cut()
        # Python aborts if a thread comes back from the HDFS client while it exits.
        wait_until(lambda: all(thread.name != "hdfs request" for thread in threading.enumerate()))
    assert proxy.silence_after is None and folder.column() == list(range(3000))


@on("openssh")
@pytest.mark.parametrize("step", ["Transport.auth_publickey", "Channel.invoke_subsystem"])
def test_an_sftp_server_that_goes_silent_during_the_login(project, folder, monkeypatch, step):
    import paramiko

    owner, method = getattr(paramiko, step.partition(".")[0]), step.partition(".")[2]
    original = getattr(owner, method)
    with proxy_to(folder.server) as proxy:
        monkeypatch.setattr(owner, method, lambda *given: proxy.silence() or original(*given))
        folder.reach_at(proxy.port)
        error = project.error(folder.block(timeout_seconds=0.5), "Console {}", env=ONCE)
    assert "that the server is up" in error


@on("openssh")
def test_an_sftp_server_that_stops_reading(project, folder):
    """On a real network the buffers fill before SSH's own window does, which has a deadline."""
    system = project.plan("Numbers {}", folder.block(timeout_seconds=0.5)).sinks[0].plugin._system
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        system._options = system._options.model_copy(update={"port": deaf.getsockname()[1]})
        with system._open_socket() as link, pytest.raises(ConnectionAbortedError):
            while link.send(bytes(1 << 20)):
                pass
