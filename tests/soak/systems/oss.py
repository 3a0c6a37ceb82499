"""OssFile, CosFile and ObsFile on MinIO."""

from tests.connectors.file.stores import Vendor
from tests.servers.files.gcs import Gcs
from tests.servers.files.soaked import Drops, Prefix

TAKES_KEYS, CAN_OVERWRITE = False, True


def running():
    return Gcs().running()


def source(world, *, is_keyed):
    return Drops(world, _vendor(world), can_crash=True)


def sink(world, options, *, is_keyed):
    return Prefix(_vendor(world), options, can_crash=True)


def _vendor(world):
    return Vendor(world.servers.get("oss"), world.random.choice(["oss", "cos", "obs"]))
