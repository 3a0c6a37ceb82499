"""MinIO under the options of the vendors for which it stands in."""


class Vendor:
    def __init__(self, minio, name):
        self._minio, self._name = minio, name
        self.plugin, self.root = f"{name.title()}File", f"{name.replace('cos', 'cosn')}://{minio.bucket}"

    def __getattr__(self, name):
        return getattr(self._minio, name)

    def options(self):
        names = ("secret_id", "secret_key") if self._name == "cos" else ("access_key", "access_secret")
        options = dict(zip(names, (self.user, self.password), strict=True))
        region = {"region": "us-east-1"} if self._name == "cos" else {}
        return options | region | {"bucket": self.root, "endpoint": self.url}
