"""Further systems that a soak draws from, one in each module. The module's name is the kind.

A module has `running()`, a context manager that gives its server, and one or both of:
- `source(world, *, is_keyed)`, like those of `sources.py`. `is_keyed` says that the sink merges by `id`.
  With `READS_LIKE = "table"` it is read whole on every run, and with "changes" it needs a key.
- `sink(world, options, *, is_keyed)`, like those of `sinks.py`, with `TAKES_KEYS` and `CAN_OVERWRITE`.

A source or a sink that is only at least once says `repeats = True`. One whose messages are gone once they are
read, or that keeps no marker, says `can_go_back = False`, and meets no restored state or target.
"""

import pkgutil
from importlib import import_module

KINDS = tuple(module.name for module in pkgutil.iter_modules(__path__))


def load(kind):
    return import_module(f"{__name__}.{kind}")


def having(role, kinds):
    """Those of the kinds that have a "source", or a "sink"."""
    return [kind for kind in KINDS if kind in kinds and hasattr(load(kind), role)]
