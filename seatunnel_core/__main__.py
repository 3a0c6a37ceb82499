"""Runs the command as `python -m seatunnel_core`."""

from seatunnel_core.cli import main

main()
