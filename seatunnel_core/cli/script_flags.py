"""Translates the flags of SeaTunnel's own script into our commands.

This comes before our parser, which would read `-cn` as `-c n`.
"""

from __future__ import annotations

import re
from collections import deque
from typing import NoReturn

from seatunnel_core.cli.terminal import say

_OURS_WITH_A_VALUE = ("-c", "--config", "-i", "--variable", "-n", "--name", "--engine")
_MASTER = ("-m", "--master")
_DEPLOY_MODE = ("-e", "--deploy-mode")
_CLOSE_JOB = ("-cj", "--close-job")
# In the order in which they outrank each other.
_COMMANDS = {"--check": ["check"], "--encrypt": ["shade"], "--decrypt": ["shade", "--decrypt"]}
_NO_CLUSTER = "there is no Zeta cluster. Leave it out, or add `--engine spark` or `--engine flink`."
_DETACHED = "a job ends with this command. Launch it from Dagster, or run the command as a service."
_ADVICE = {
    ("-cn", "--cluster"): _NO_CLUSTER,
    ("--async",): _DETACHED,
    ("--set-job-id",): "a job's state goes by its name. Use `-n NAME`.",
    ("-l", "--list", "--get_running_job_metrics"): "runs are listed in Dagster's UI. For one job, use "
    "`seatunnel state show -c FILE`.",
    ("-j", "--job-id", "--metrics"): "use `seatunnel state show -c FILE`, or the run's page in Dagster's UI.",
    ("-can", "--cancel-job"): "send the job's process SIGTERM, or terminate its run in Dagster.",
    ("-s", "--savepoint"): "send the stream's process SIGTERM. It commits, and its position is kept.",
    ("-r", "--restore"): "a job goes on from its last commit by itself. Run it again without this flag.",
}


def translate(arguments: list[str]) -> list[str]:
    """Rewrite a command line for our own parser.

    Exits with 2 at a flag that has no meaning here. A line that starts with a command other than `run` comes
    back as it is.
    """
    if arguments[:1] == ["run"]:
        arguments = arguments[1:]
    elif not arguments or not arguments[0].startswith("-") or arguments[0] in ("-h", "--help", "--version"):
        return arguments
    has_engine = any(argument.partition("=")[0] == "--engine" for argument in arguments)
    rest = deque(arguments)
    kept = []
    switches = []

    def next_value() -> str:
        return rest.popleft() if rest and not rest[0].startswith("-") else ""

    while rest:
        argument = rest.popleft()
        flag, _, value = argument.partition("=")
        if argument in _OURS_WITH_A_VALUE:
            kept.append(argument)
            if rest:
                kept.append(rest.popleft())
        elif flag in _MASTER and has_engine:
            kept += ["--master", value or next_value()]
        elif flag in (*_MASTER, *_DEPLOY_MODE):
            # Its Spark script is called with `--master local[4] --deploy-mode client`.
            if not re.fullmatch(r"(?i)local(\[.*\])?|client", value or next_value()):
                _refuse(f"{flag} can only be local: {_NO_CLUSTER}")
        elif flag in _CLOSE_JOB:
            if (value or next_value()).lower() not in ("", "true"):
                _refuse(f"{flag} can only be true: {_DETACHED}")
        elif flag in _COMMANDS:
            switches.append(flag)
        elif advice := _advice_for(flag):
            _refuse(f"{flag} has no meaning here: {advice}")
        else:
            kept.append(argument)
    for flag, command in _COMMANDS.items():
        if flag in switches:
            return [*command, *kept]
    return ["run", *kept]


def _advice_for(flag: str) -> str | None:
    """What to do instead of a flag that has no meaning here, or None for any other flag."""
    return next((advice for flags, advice in _ADVICE.items() if flag in flags), None)


def _refuse(message: str) -> NoReturn:
    say(f"error: {message}")
    raise SystemExit(2)
