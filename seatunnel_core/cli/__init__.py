"""The `seatunnel` command. Each subcommand imports what it needs, so that the command starts quickly."""

from __future__ import annotations

import gc
import io
import sys


def main() -> None:
    # Start-up makes many objects and no garbage, and collecting would take a tenth of its time.
    gc.disable()
    from seatunnel_core.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # rows are data, whatever the locale
    arguments = sys.argv[1:]
    if arguments and arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version"):
        arguments.insert(0, "run")  # as SeaTunnel's own script is called
    try:
        app(arguments, prog_name="seatunnel")
    finally:
        gc.freeze()  # nor is a last collection worth its time
