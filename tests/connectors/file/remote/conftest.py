import pytest

from tests.connectors.file.remote.folders import Folder


@pytest.fixture(params=["minio", "hdfs", "openssh", "ftp"])
def folder(request):
    """`ftp_tls` and `ftp_old` are the FTP server's other ports."""
    name, _, kind = request.param.partition("_")
    folder = Folder(server := request.getfixturevalue(name))
    if kind == "tls":
        folder.options |= {"port": server.tls_port, "tls": True, "tls_ca_path": str(server.authority)}
    elif kind == "old":
        folder.options |= {"port": server.old_port, "connection_mode": "active_local"}
    return folder


@pytest.fixture(autouse=True)
def uploads(tmp_path_factory, monkeypatch):
    """The temporary folder of this test's jobs."""
    monkeypatch.setenv("TMPDIR", str(path := tmp_path_factory.mktemp("uploads")))
    monkeypatch.setattr("seatunnel_connectors.file.filesystems.uploads.gettempdir", lambda: str(path))
    return path
