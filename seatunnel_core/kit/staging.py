"""What every sink that stages needs: the sweep of old staging, and the error for staging that is gone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import pyarrow as pa

from seatunnel_core.api import DataError, SeaTunnelError, Transaction, TransientError


def leftovers(transaction: Transaction, names: Iterable[str], prefix: str = "") -> list[str]:
    """Of these names, those that `Sink.discard_staged` must remove.

    A staged name is `prefix`, then the name of a transaction, then anything. Other names are passed over.
    """
    return [
        name for name in names if name.startswith(prefix) and transaction.covers(name.removeprefix(prefix))
    ]


class StagingLostError(DataError):
    """A decided commit finds its rows neither staged nor published. The runtime adds how to go on."""

    def __init__(self, target: object, stage: object) -> None:
        super().__init__(f"the rows for {target} were staged in {stage}, and have vanished.")


class CommitLostError(TransientError):
    """The rows of a transaction that `may_be_lost` are gone, and none of them was published.

    The runtime drops the decision, so that the earlier position stands.
    """


class CannotResumeError(SeaTunnelError):
    """A resumed load cannot go on from what it had staged. The runtime discards that, and starts again."""


class ColumnsChangedError(SeaTunnelError):
    """A reader has met a field that its table lacks, and the source's next `prepare` will take it in.

    The runtime discards what is staged, and starts again. Raise it only if `Source.may_start_again`.
    """


class ArrowFile:
    """A local file that batches of one schema are written to, to wait for a later step."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.path = path
        self._open = ExitStack()
        file = self._open.enter_context(pa.OSFile(str(path), "wb"))
        self._stream = self._open.enter_context(pa.ipc.new_stream(file, schema))

    def write(self, rows: pa.RecordBatch) -> None:
        """Add a batch."""
        self._stream.write_batch(rows)

    def finish(self) -> int:
        """Close the file, and return its size. To outlast a power cut it still needs `local_files.sync`."""
        self._open.close()
        return self.path.stat().st_size

    def close(self) -> None:
        """Let go of the file. An error here can only follow another, which says more."""
        with suppress(OSError):
            self._open.close()


def read_arrow_file(path: Path) -> Iterator[pa.RecordBatch]:
    """The batches of a finished ArrowFile. One that was cut short may read with no error: check its size."""
    with pa.OSFile(str(path)) as file:
        yield from pa.ipc.open_stream(file)
