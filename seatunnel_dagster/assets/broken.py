"""A job file that cannot be loaded, as an asset that says why, so that the other jobs go on."""

import logging
from collections.abc import Collection
from pathlib import Path

import dagster as dg

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.service import Location, legal_name
from seatunnel_dagster.assets.catalog import dagster_name
from seatunnel_dagster.assets.specs import code_reference

log = logging.getLogger("seatunnel")
_HEADING = "**This job cannot be loaded.** Correct it, and reload the definitions."


def broken_definitions(
    file: Path, root: Path, error: SeaTunnelError, taken: Collection[str]
) -> dg.Definitions:
    """An asset, and a job if its name is not `taken`, that fail with the reason why a file is broken."""
    log.error("%s", error)
    parts = [legal_name(part) for part in file.relative_to(root).parts]
    message = str(error) if error.location else f"{file}: {error}"

    @dg.asset(
        key=["broken_jobs", *parts],
        group_name="broken_jobs",
        kinds={"seatunnel"},
        description=f"{_HEADING}\n\n{_as_code(message)}",
        metadata=code_reference(error.location or Location(str(file))),
    )
    def broken() -> None:
        raise dg.Failure(message)

    # Under the job's likely name, so that whoever looks for it finds the reason.
    name = dagster_name(legal_name(file.stem))
    jobs = [] if name in taken else [dg.define_asset_job(name, [broken], description=message)]
    return dg.Definitions(assets=[broken], jobs=jobs)


def _as_code(message: str) -> str:
    """A message as inline code, since the UI cuts a block's long lines off, and the fix comes last."""
    fence = "`" * (message.count("`") + 1)
    return "\n\n".join(f"{fence} {line} {fence}" for line in message.splitlines())
