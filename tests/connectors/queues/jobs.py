"""Blocks and messages that the tests of the queues share."""

import json

import pytest

ON_BROKERS = [pytest.mark.server, pytest.mark.xdist_group("queues")]
NUMBERS = {"schema": {"fields": {"n": "bigint"}}}
NO_RETRIES = "job.retry.times = 0"
QUICK_RETRY = "job.retry.times = 1, job.retry.interval.seconds = 0"


def block(options, *more):
    """A plugin's block on one line. An option that is None is left out."""
    merged = {key: value for given in (options, *more) for key, value in given.items()}
    pairs = (f'"{k}" = {json.dumps(v)}' for k, v in merged.items() if k != "plugin_name" and v is not None)
    return f"{merged['plugin_name']} {{ {', '.join(pairs)} }}"


def messages(*bounds):
    return [b'{"n":%d}' % n for n in range(*bounds)]


def numbers_in(project, folder="out"):
    return [n for (n,) in project.parquet(folder, "n")]
