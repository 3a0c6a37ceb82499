"""`seatunnel init` and `seatunnel new-connector`."""

from __future__ import annotations

import re
import shlex
import textwrap
from collections.abc import Collection, Mapping
from importlib.metadata import version
from pathlib import Path

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.plan.building.registry import installed


def _copy_template(
    name: str, folder: Path, words: Mapping[str, str], may_exist: Collection[str] = ()
) -> None:
    """Write a template's files. One in `may_exist` that is already there stays, and its text is printed."""

    def fill(text: str) -> str:
        return re.sub("|".join(words), lambda match: words[match[0]], text)

    template = Path(__file__).with_name(name)
    files = {
        folder / fill(str(source.relative_to(template).with_suffix(""))): source
        for source in template.rglob("*.template")
    }
    if taken := sorted(str(target) for target in files if target.exists() and target.name not in may_exist):
        raise SeaTunnelError(f"{taken[0]} already exists, so nothing was written. Choose another folder.")
    for target, source in files.items():
        text = fill(source.read_text("utf-8"))
        if target.exists():
            print(f"{target} is left as it is. Add what it lacks of this:\n\n{textwrap.indent(text, '  ')}")
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(text, "utf-8")


def new_connector_command(name: str) -> None:
    """Write a package with a source, a sink and their tests."""
    if not re.fullmatch("[A-Za-z][A-Za-z0-9]*", name):
        raise SeaTunnelError(f"{name!r} cannot name a plugin. Use letters and digits, such as Weather.")
    if any(name.lower() in installed(role) for role in ("source", "sink")):
        raise SeaTunnelError(f"a connector named {name} is installed already. Choose another name.")
    package = f"seatunnel_{name.lower()}"
    words = {
        "NAME_": package,
        "Plugin_": name[0].upper() + name[1:],
        "RELEASE_": version("seatunnel-dagster"),
    }
    _copy_template("connector", Path(package), words)
    print(f"Made a connector in {package}. Next:\n\n  cd {package}\n  pip install --editable .\n  pytest")


def init_command(folder: Path) -> None:
    """Write a Dagster project with one job and its connection."""
    name = "-".join(re.findall("[a-z0-9]+", folder.resolve().name.lower())) or "project"
    words = {"NAME_": name, "RELEASE_": version("seatunnel-dagster")}
    _copy_template("project", folder, words, may_exist=("pyproject.toml", ".env"))
    print(
        f"Made a project in {folder}. Next:\n\n"
        f"  cd {shlex.quote(str(folder))}\n"
        "  seatunnel run -c jobs/orders.conf   # run the job by itself\n"
        "  DAGSTER_HOME=$PWD/.dagster dg dev   # or open it in Dagster"
    )
