"""`seatunnel init`."""

from __future__ import annotations

import shlex
from pathlib import Path

from seatunnel_core.api import SeaTunnelError

_TEMPLATE = Path(__file__).with_name("project")


def init_command(folder: Path) -> None:
    files = {
        folder / source.relative_to(_TEMPLATE).with_suffix(""): source
        for source in _TEMPLATE.rglob("*.template")
    }
    if taken := sorted(str(target) for target in files if target.exists()):
        raise SeaTunnelError(f"{taken[0]} already exists, so nothing was written. Choose another folder.")
    for target, source in files.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(source.read_bytes())
    print(
        f"Made a project in {folder}. Next:\n\n"
        f"  cd {shlex.quote(str(folder))}\n"
        "  seatunnel run -c jobs/orders.conf                     # run the job by itself\n"
        "  DAGSTER_HOME=$PWD/.dagster dg dev -f definitions.py   # or open it in Dagster"
    )
