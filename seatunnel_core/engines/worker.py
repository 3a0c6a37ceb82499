"""One subtask in a process of its own: a task on standard input, and its reply on standard output."""

from __future__ import annotations

import base64
import io
import json
import logging
import os
import pickle
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from seatunnel_core import api
from seatunnel_core.api import SeaTunnelError, TableId
from seatunnel_core.api.errors import Location
from seatunnel_core.plan.building.planner import plan_described
from seatunnel_core.plan.plan import Plan
from seatunnel_core.runtime.context import CancelledError, SubtaskResult
from seatunnel_core.runtime.distributed.worker_spec import check_release, release, run_assignment
from seatunnel_core.runtime.log import log
from seatunnel_core.state.records import Assignment, WorkerSpec

_MOST_PRINTED = 4 << 20
_MOST_LOGGED = 100


def pack(plan: Plan, spec: WorkerSpec, assignment: Assignment) -> str:
    """A subtask as one line of text, with the job as it was read, so a worker needs no file or variable."""
    description = replace(plan.description, path=Path(os.path.abspath(plan.path)))
    # A worker is not told where the store is, which it never opens, nor the secrets of other jobs.
    written = pickle.dumps(description)
    secrets = {name: value for name, value in plan.settings.secrets.items() if value.encode() in written}
    state_dir = str(plan.settings.state_folder(plan.path))
    settings = replace(plan.settings, state_dir=state_dir, state_url=None, secrets=secrets)
    job = pickle.dumps((description, plan.name, settings, spec, assignment))
    return json.dumps({"release": release(), "job": base64.b64encode(job).decode()})


def unpack(reply: dict[str, Any]) -> SubtaskResult:
    """Print and log here what the subtask did there, and raise what it raised."""
    sys.stdout.write(reply["printed"])
    sys.stdout.flush()
    for warning in reply["warnings"]:
        log.warning("%s", warning)
    if not (failure := reply.get("failure")):
        return SubtaskResult.from_json(reply["result"])
    location = failure["location"] and Location(**failure["location"])
    error: SeaTunnelError = getattr(api, failure["kind"])(failure["message"], location=location)
    error.table = failure["table"] and TableId(**failure["table"])
    error.rule, error.step = failure["blame"]
    raise error


def _describe(error: SeaTunnelError) -> dict[str, Any]:
    kinds = (api.TransientError, api.ConfigError, api.DataError, SeaTunnelError)
    return {
        "kind": next(kind for kind in kinds if isinstance(error, kind)).__name__,
        "message": error.message,
        "location": error.location and vars(error.location),
        "table": error.table and vars(error.table),
        "blame": [error.rule, error.step],
    }


class _Printed(io.StringIO):
    """What a sink prints goes back to the coordinator, in one reply."""

    def write(self, text: str) -> int:
        if self.tell() + len(text) > _MOST_PRINTED:
            raise SeaTunnelError(
                f"a worker may print {_MOST_PRINTED >> 20} MB. Print less, or write to files."
            )
        return super().write(text)


class _Warnings(logging.Handler):
    """Collects a subtask's warnings, for the coordinator to log."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if len(self.messages) < _MOST_LOGGED:
            self.messages.append(record.getMessage())


def main() -> None:
    """Run the task on standard input, and write the reply. The arguments are modules that it will need."""
    for module in sys.argv[1:]:
        with suppress(ImportError):  # planning will find it, or say why not
            import_module(module)
    output = open(os.dup(1), "w")  # noqa: SIM115
    os.dup2(2, 1)
    sys.stdout = printed = _Printed()
    log.addHandler(warnings := _Warnings())
    if not (line := sys.stdin.readline()):
        return
    task = json.loads(line)
    orphaned = threading.Thread(target=os.read, args=(0, 1), daemon=True)
    orphaned.start()

    def watch() -> None:
        if not orphaned.is_alive():
            raise CancelledError

    try:
        check_release(task["release"])
        description, name, settings, spec, assignment = pickle.loads(base64.b64decode(task["job"]))
        plan = plan_described(description, name, settings)
        reply = {"result": run_assignment(plan, spec, assignment, watch).to_json()}
    except CancelledError:
        return
    except SeaTunnelError as error:
        reply = {"failure": _describe(error)}
    with output:
        json.dump({**reply, "printed": printed.getvalue(), "warnings": warnings.messages}, output)


if __name__ == "__main__":
    main()
