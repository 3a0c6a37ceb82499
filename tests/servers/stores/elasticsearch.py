"""A real Elasticsearch node, with logins and rights. This build has no Painless and no `GET /`."""

import base64
import hashlib
import json
import shutil
import signal

from tests.servers.base import INSTALLED, need
from tests.servers.stores.opensearch import OpenSearch

PREFIX = (INSTALLED / "elasticsearch").resolve()
# The user `loader` may create indexes and write to them, but not refresh them or read their health.
LOADER = {
    "indices": [{"names": ["*"], "privileges": ["create_index", "write", "read", "view_index_metadata"]}]
}


class Elasticsearch(OpenSearch):
    crash_signal = signal.SIGTERM  # the process is a launcher, which has to stop the node
    program, variable_prefix, java = "elasticsearch", "ES", PREFIX / "lib/jvm"
    settings = (
        *OpenSearch.settings,
        "telemetry.metrics.enabled=false",
        "telemetry.tracing.enabled=false",
        "xpack.security.enabled=true",
        "xpack.security.autoconfiguration.enabled=false",
    )

    def unpack(self):
        need((PREFIX / "home").exists(), "Elasticsearch", "make servers")
        shutil.copytree(PREFIX / "home", self.folder, dirs_exist_ok=True)
        salt = bytes(32)
        digest = hashlib.pbkdf2_hmac("sha512", self.password.encode(), salt, 1000, 32)
        hashed = "{PBKDF2}1000$" + "$".join(base64.b64encode(part).decode() for part in (salt, digest))
        (self.folder / "config/users").write_text(f"default:{hashed}\nloader:{hashed}\n")
        (self.folder / "config/users_roles").write_text("superuser:default\nloader:loader\n")
        (self.folder / "config/roles.yml").write_text(f"loader: {json.dumps(LOADER)}\n")
