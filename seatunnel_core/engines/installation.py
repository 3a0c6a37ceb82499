"""Finds and installs what Spark and Flink need on the coordinator's host."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from seatunnel_core.api import SeaTunnelError

PYFLINK = "apache-flink==2.3.0"
_FLINK_HOME = Path(sys.prefix, "flink")
_PYFLINK_PYTHONS = ("python3.12", "python3.11")  # it has wheels for no later one


def launcher_python(engine: str) -> str:
    """Find the interpreter that has the engine's own package, to run the launcher with.

    Raises SeaTunnelError, which says what to install, if that or Java is missing.
    """
    home = os.environ.get("JAVA_HOME")
    if not shutil.which(os.path.join(home, "bin", "java") if home else "java"):
        where = "in JAVA_HOME" if home else "on the PATH"
        raise SeaTunnelError(f"{engine.title()} needs Java, and there is none {where}. Install Java 17.")
    if engine == "spark":
        if not find_spec("pyspark"):
            raise SeaTunnelError('Spark needs PySpark. Install it: pip install "seatunnel-dagster[spark]"')
        return sys.executable
    python = os.environ.get("SEATUNNEL_FLINK_PYTHON") or str(_FLINK_HOME / "bin" / "python")
    if not shutil.which(python):
        raise SeaTunnelError(
            f"Flink needs PyFlink, and there is no {python}. Run `seatunnel install-flink`, "
            "or set SEATUNNEL_FLINK_PYTHON to a Python that has it."
        )
    return python


def install_flink() -> Path:
    """Install PyFlink into an environment of its own, and return that folder.

    It cannot share ours, since it pins an old pyarrow.
    """
    python = _python_for_pyflink()
    pip = [str(_FLINK_HOME / "bin" / "python"), "-m", "pip", "--disable-pip-version-check"]
    try:
        subprocess.run([python, "-m", "venv", _FLINK_HOME], check=True)
        subprocess.run([*pip, "install", "--quiet", PYFLINK], check=True)
    except subprocess.CalledProcessError:
        raise SeaTunnelError(f"{PYFLINK} could not be installed. The lines above say why.") from None
    return _FLINK_HOME


def _python_for_pyflink() -> str:
    candidates = [sys.executable] if sys.version_info < (3, 13) else _PYFLINK_PYTHONS
    for python in candidates:
        if shutil.which(python):
            return python
    raise SeaTunnelError("PyFlink needs Python 3.11 or 3.12. Put one of them on the PATH.")
