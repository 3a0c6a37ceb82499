"""ADLSFile on Azurite, which keeps its blobs in memory and so is never crashed."""

from tests.servers.files.azurite import Azurite
from tests.servers.files.soaked import Drops, Prefix

TAKES_KEYS, CAN_OVERWRITE = False, True


def running():
    return Azurite().running()


def source(world, *, is_keyed):
    return Drops(world, world.servers.get("azure"), can_crash=False)


def sink(world, options, *, is_keyed):
    return Prefix(world.servers.get("azure"), options, can_crash=False)
