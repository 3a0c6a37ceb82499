"""GcsFile on its stand-in."""

from tests.servers.files.gcs import Gcs
from tests.servers.files.soaked import Drops, Prefix

TAKES_KEYS, CAN_OVERWRITE = False, True


def running():
    return Gcs().running()


def source(world, *, is_keyed):
    return Drops(world, world.servers.get("gcs"), can_crash=True)


def sink(world, options, *, is_keyed):
    return Prefix(world.servers.get("gcs"), options, can_crash=True)
