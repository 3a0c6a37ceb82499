"""The `seatunnel` command. Each subcommand imports what it needs, so that the command starts quickly."""

from __future__ import annotations

import gc
import io
import os
import sys


def main() -> None:
    """Run the command with the process's arguments."""
    # Start-up makes many objects and no garbage, and collecting would take a tenth of its time.
    gc.disable()
    # Arrow imports numpy, whose pool of threads takes a sixth of the start-up. Subtasks are the parallelism.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Or pydantic reads the metadata of every package, to find plugins that would be shown our secrets.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    from seatunnel_core.cli.app import app
    from seatunnel_core.cli.env_file import load_env_file
    from seatunnel_core.cli.script_flags import translate

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # rows are data, whatever the locale
    try:
        arguments = translate(sys.argv[1:])
        load_env_file(arguments)
        app(arguments, prog_name="seatunnel")
    finally:
        gc.freeze()  # nor is a last collection worth its time
