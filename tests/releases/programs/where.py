"""Prints where the packages and their metadata are found."""

from importlib.metadata import distribution
from importlib.util import find_spec

for package in ("seatunnel_core", "seatunnel_connectors", "seatunnel_dagster"):
    print(find_spec(package).origin)
print(distribution("seatunnel-dagster").locate_file(""))
