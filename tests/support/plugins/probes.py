"""Plugins for testing the runtime, installed as an outside package's would be."""

import time
from typing import ClassVar

import pyarrow as pa

from seatunnel_core import api

NUMBERS = api.Table(api.TableId("numbers"), (api.Column("n", pa.int64()),))


def numbers(values, table=NUMBERS):
    return api.Batch(table, pa.record_batch({"n": pa.array(values, pa.int64())}))


class NumbersOptions(api.Options):
    splits: int = api.option(1, doc="How many splits.")
    rows: int = api.option(100, doc="Rows in each.")
    pause: float = api.option(0, doc="Seconds before each batch of ten.")
    held_at: list[int] = api.option([], doc="Before each such row N, wait for a file named go-N.")
    incremental: bool = api.option(False, doc="Keep a position.")
    endless: bool = api.option(False, doc="Be unbounded.")
    dataset: str = api.option("numbers", doc="The name of its dataset.")
    password: str = api.option("", doc="Stands for a credential.")


class Numbers(api.SimpleSource[NumbersOptions]):
    """0, 1, 2 and so on."""

    before_batch: ClassVar = staticmethod(lambda first: None)

    def get_tables(self):
        return [NUMBERS]

    def get_datasets(self, table):
        return [api.Dataset(f"test://{self.options.dataset}", (self.options.dataset,))]

    def get_boundedness(self):
        return api.Boundedness.UNBOUNDED if self.options.endless else api.Boundedness.BOUNDED

    def is_incremental(self):
        return self.options.incremental or super().is_incremental()

    def list_splits(self):
        return [api.SourceSplit(str(n), n * self.options.rows) for n in range(self.options.splits)]

    def read_split(self, split):
        end = split.spec + self.options.rows
        for first in range(split.position or split.spec, end, 10):
            Numbers.before_batch(first)
            time.sleep(self.options.pause)
            while first in self.options.held_at and not self.job.resolve(f"go-{first}").exists():
                time.sleep(0.02)
            yield numbers(range(first, min(end, first + 10))), first + 10


class Calling(api.SimpleSink[api.Options]):
    """Hands each batch to the test."""

    on_batch: ClassVar = staticmethod(lambda batch: None)

    def write_batch(self, batch):
        Calling.on_batch(batch)


CALLS = []


class Recording:
    """Notes each call that the runtime makes, as ("Role.method", arguments)."""

    def __init__(self, role, **behaviour):
        self._role, self._behaviour = role, behaviour

    def __getattr__(self, method):
        def call(*arguments):
            CALLS.append((f"{self._role}.{method}", arguments))
            return self._behaviour.get(method, lambda *_: None)(*arguments)

        return call


class Scripted(api.Source[api.Options]):
    """Emits `elements` through the full API, with splits pushed to the readers."""

    elements: ClassVar = []

    def get_tables(self):
        return [NUMBERS]

    def is_incremental(self):
        return True

    def get_row_kinds(self):
        return frozenset(api.RowKind)

    def create_enumerator(self, context):
        def request(reader):
            context.assign_split(reader, api.SourceSplit("only"))
            context.signal_no_more_splits(reader)

        return Recording("Enumerator", handle_split_request=request, snapshot_state=lambda: {"next": 7})

    def restore_enumerator(self, context, state):
        CALLS.append(("Source.restore_enumerator", (state,)))
        return self.create_enumerator(context)

    def create_reader(self, context):
        context.send_split_request()

        def poll(collector):
            for element in self.elements:
                collector.collect(element)
            context.signal_no_more_element()

        return Recording("Reader", poll_next=poll, snapshot_state=list)


class RecorderOptions(api.Options):
    inserts_only: bool = api.option(False, doc="Refuse other row kinds.")
    unchanged_cells: bool = api.option(False, doc="Accept them.")


class Recorder(api.Sink[RecorderOptions]):
    """Uses every role of the sink API."""

    def get_capabilities(self):
        kinds = {api.RowKind.INSERT} if self.options.inserts_only else api.RowKind
        guarantee = api.Guarantee.REPEAT_SAFE
        return api.Capabilities(guarantee, frozenset(kinds), unchanged_cells=self.options.unchanged_cells)

    def create_writer(self, context):
        CALLS.append(("Sink.create_writer", (context,)))
        return Recording("Writer", prepare_commit=lambda: {"staged": 1}, snapshot_state=lambda: "kept")

    def create_committer(self, transaction):
        return Recording("Committer")

    def create_aggregated_committer(self, transaction):
        return Recording("Aggregator", combine=lambda infos: {"all": infos})


class Careless(api.Sink[api.Options]):
    """Claims exactly once, but its commit is not idempotent. The crash suite has to catch it."""

    def get_capabilities(self):
        return api.Capabilities(api.Guarantee.EXACTLY_ONCE)

    def create_writer(self, context):
        rows = []
        return Recording(
            "Writer", write=lambda b: rows.extend(b.data["n"].to_pylist()), prepare_commit=lambda: rows
        )

    def create_committer(self, transaction):
        def append(rows):
            with self.job.resolve("careless.txt").open("a") as file:
                file.writelines(f"{n}\n" for n in rows)

        return Recording("Committer", commit=append)
