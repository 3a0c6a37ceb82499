"""A stand-in for Google Cloud Storage: MinIO, behind a front that takes Google's headers and tokens.

The emulators speak only the JSON API, and obstore and deltalake only the XML API. That is S3's protocol under
other header names, so the listings, ranges and uploads in parts are a real server's.
"""

import base64
import http.client
import json
import re
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from urllib.parse import parse_qsl, quote, unquote, urlencode

import pytest

from tests.servers.base import need
from tests.servers.bodies import read_body
from tests.servers.files.minio import Minio

_DENIED = b"<Error><Code>AuthenticationRequired</Code></Error>"


class Gcs(Minio):
    plugin, root = "GcsFile", "gs://lake"

    def new_key(self, path):
        """Writes a service account's key file, and returns the key."""
        from cryptography.hazmat.primitives import serialization as forms
        from cryptography.hazmat.primitives.asymmetric import rsa

        key = rsa.generate_private_key(65537, 2048)
        text = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()).decode()
        path.write_text(
            json.dumps({"private_key": text, "private_key_id": "1", "client_email": "a@b.invalid"})
        )
        return key

    @contextmanager
    def running(self):
        need(find_spec("obstore"), "obstore", "make setup")
        self.key_file, self.one_at_a_time = self.folder / "key.json", threading.Lock()
        self._public_key = self.new_key(self.key_file).public_key()
        with super().running(), ThreadingHTTPServer((self.host, 0), _Front) as front:
            front.store, self.front_url = self, f"http://{self.host}:{front.server_port}"
            front.handle_error = lambda *_: None  # clients are killed, and so is MinIO
            threading.Thread(target=front.serve_forever, args=(0.01,), daemon=True).start()
            yield self
            front.shutdown()

    def options(self):
        login = {"bucket": self.root, "service_account_key_file": str(self.key_file)}
        return login | {"hadoop_gcs_properties": {"fs.gs.storage.root.url": self.front_url}}

    def objects(self, folder):
        """By their paths, with the folders' own objects, which Arrow's client hides."""
        listing = self.forward("GET", f"/{self.bucket}?list-type=2&prefix={folder[1:]}%2F")[1].decode()
        paths = [f"/{key}" for key in re.findall("<Key>(.*?)</Key>", listing)]
        return {path: self.forward("GET", f"/{self.bucket}{quote(path)}")[1] for path in paths}

    def put_object(self, path, content):
        assert self.forward("PUT", f"/{self.bucket}{quote(path)}", content)[0] == 200

    def delete_object(self, path):
        assert self.forward("DELETE", f"/{self.bucket}{quote(path)}")[0] == 204

    def trusts(self, authorization):
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives import hashes
        from cryptography.hazmat.primitives.asymmetric import padding

        signed, _, signature = authorization.removeprefix("Bearer ").encode().rpartition(b".")
        with suppress(InvalidSignature):
            self._public_key.verify(
                base64.urlsafe_b64decode(signature + b"=="), signed, padding.PKCS1v15(), hashes.SHA256()
            )
            return True
        return False

    def forward(self, method, path, body=b"", headers=()):
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        request = AWSRequest(method, self.url + path, dict(headers), body)
        S3SigV4Auth(Credentials(self.user, self.password), "s3", "us-east-1").add_auth(request)
        with closing(http.client.HTTPConnection(self.host, self.port, timeout=60)) as connection:
            connection.request(method, path, body, dict(request.headers))
            reply = connection.getresponse()
            return reply.status, reply.read(), dict(reply.headers)


class _Front(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        status, body, headers = self._answer(self.server.store, read_body(self))
        self.send_response_only(status)
        for name, value in headers.items():
            if name.lower() not in ("content-length", "transfer-encoding"):
                self.send_header(re.sub("(?i)^x-amz-", "x-goog-", name), value)
        self.send_header(
            "Content-Length", headers.get("Content-Length", 0) if self.command == "HEAD" else len(body)
        )
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def _answer(self, store, body):
        if not store.trusts(self.headers.get("Authorization", "")):
            return 401, _DENIED, {}
        # MinIO checks the signature against its own spelling of the path and the query.
        path, _, query = self.path.partition("?")
        path, query = (
            quote(unquote(path)),
            urlencode(parse_qsl(query, keep_blank_values=True), quote_via=quote),
        )
        kept = ((k.lower(), v) for k, v in self.headers.items() if re.match("(?i)x-goog-|range|if-", k))
        headers = {name.replace("x-goog-", "x-amz-"): value for name, value in kept}
        request = self.command, f"{path}?{query}".rstrip("?"), body, headers
        if headers.pop("x-amz-if-generation-match", None) != "0":
            return store.forward(*request)
        with store.one_at_a_time:
            return (412, b"", {}) if store.forward("HEAD", path)[0] == 200 else store.forward(*request)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def gcs():
    with Gcs().running() as server:
        yield server
