"""Runs a Python module as a process of its own, forked from one that has the slow imports behind it.

A new interpreter takes a second to import Arrow, and the crash tests start hundreds. A fork is as real a
process: it has its own pid, files and connections, and SIGKILL ends it.
"""

import atexit
import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

_SERVER = Path(__file__).with_name("fork_server.py")
_servers = {}
_one_at_a_time = threading.Lock()


def run_module(module, arguments, folder, *, warm=(), **variables):
    """As `python -m module arguments` in that folder, with the output captured as text.

    `warm` names more modules to import before the fork. Each such set costs one more warm process.
    """
    environment = os.environ | variables
    with _one_at_a_time, tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, "stdout"), Path(scratch, "stderr")]
        request = {"module": module, "arguments": arguments, "folder": folder, "outputs": outputs}
        key = (warm, _start_up_settings(environment))
        # It is put back only once it has answered, so that an interrupted test leaves no answer for the next.
        server = _servers.pop(key, None) or _start_server(warm, environment)
        print(json.dumps({**request, "environment": environment}, default=str), file=server.stdin, flush=True)
        code = int(server.stdout.readline())
        _servers[key] = server
        return subprocess.CompletedProcess(arguments, code, *(path.read_text("utf-8") for path in outputs))


def _start_up_settings(environment):
    """What a fork inherits and cannot change: the interpreter's variables, and the network namespace."""
    settings = sorted(pair for pair in environment.items() if pair[0].startswith(("PYTHON", "LC_", "LANG")))
    with suppress(OSError):
        settings.append(os.readlink("/proc/thread-self/ns/net"))
    return tuple(settings)


def _start_server(warm, environment):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = {"OPENBLAS_NUM_THREADS": "1", **environment}  # as the command does
    server = subprocess.Popen([sys.executable, "-P", _SERVER, *warm], env=environment, text=True, **pipes)
    atexit.register(server.communicate)
    return server
