"""A queue as the source and as the sink of a soak. The modules in `tests/soak/systems` say which."""

import json

from tests.connectors.queues.jobs import block
from tests.soak.sources import Source


class Reading(Source):
    def __init__(self, world, server, name, options):
        super().__init__(world)
        self.server, self._name, self._options = server, name, options

    def block(self):
        return block(
            self._options, {"schema": {"fields": {"id": "bigint", "version": "bigint", "text": "string"}}}
        )

    def work(self):
        self.server.send(self._name, [json.dumps(row).encode() for row in self._new_rows()])


class Writing:
    repeats = True
    can_go_back = False

    def __init__(self, server, name, options):
        self.server, self._name, self._options = server, name, options

    def block(self):
        return block(self._options)

    def rows(self):
        return list(map(json.loads, self.server.read(self._name)))
