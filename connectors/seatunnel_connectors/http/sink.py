"""The Http sink."""

from __future__ import annotations

import time
from collections.abc import Sequence

from seatunnel_connectors.http.options import HttpSinkOptions
from seatunnel_core import api
from seatunnel_core.kit.http.client import Client, RefusedError
from seatunnel_core.kit.json_text import render_rows


class HttpSink(api.Sink[HttpSinkOptions]):
    """POSTs rows as JSON. One that the server does not take fails the job."""

    def get_capabilities(self) -> api.Capabilities:
        return api.Capabilities(api.Guarantee.AT_LEAST_ONCE)

    def get_datasets(self, table: api.Table) -> Sequence[api.Dataset]:
        return [self.options_for(table).dataset()]

    def create_writer(self, context: api.WriterContext) -> api.SinkWriter:
        return _Writer(self)


class _Writer(api.SinkWriter):
    """Posts rows as they come, with a client for each table, since the address may name the table."""

    def __init__(self, sink: HttpSink) -> None:
        self._sink = sink
        self._clients: dict[api.TableId, Client] = {}

    def write(self, batch: api.Batch) -> None:
        options = self._sink.options_for(batch.table)
        if batch.table.id not in self._clients:
            self._clients[batch.table.id] = Client(options, self._sink.job, options.url)
        client = self._clients[batch.table.id]
        rows = render_rows(batch.data).to_pylist()
        size = options.batch_size if options.array_mode else 1
        for start in range(0, len(rows), size):
            body = f"[{','.join(rows[start : start + size])}]" if options.array_mode else rows[start]
            try:
                client.request("POST", options.url, options.params, json=body.encode())
            except RefusedError as error:
                raise api.BadValueError(error.message, start, fatal=True) from None
            time.sleep(options.request_interval_ms / 1000)

    def close(self) -> None:
        for client in self._clients.values():
            client.close()
