"""`shade.identifier = base64`: credentials that a job file holds encoded."""

from __future__ import annotations

import base64
from collections.abc import Callable
from dataclasses import replace

from seatunnel_core.api.errors import ConfigError
from seatunnel_core.config.description import JobDescription
from seatunnel_core.config.secrets import SecretText

_KEY = "shade.identifier"
_SHADED = ("password", "username", "auth", "token")


def unshade(job: JobDescription) -> JobDescription:
    """The job with its credentials decoded, if it says that they are shaded."""
    if (identifier := _identifier(job)) == "base64":
        return _convert(job, _decode)
    if identifier in (None, "default"):
        return job
    warning = f"{job.env.locate([_KEY])}: only the {_KEY} base64 is known here, so nothing is decoded."
    return replace(job, warnings=(*job.warnings, warning))


def shade(job: JobDescription) -> JobDescription:
    """The job with its credentials encoded in base64."""
    return _convert(job, lambda text: base64.b64encode(text.encode()).decode())


def require_identifier(job: JobDescription) -> None:
    """Raise ConfigError unless the job says that it is shaded with base64."""
    if _identifier(job) != "base64":
        raise ConfigError(
            f"the job is not shaded. Set env.{_KEY} to base64.", location=job.env.locate([_KEY])
        )


def _identifier(job: JobDescription) -> object:
    nested = job.env.get("shade")
    return job.env.get(_KEY, nested.get("identifier") if isinstance(nested, dict) else None)


def _decode(text: str) -> str:
    return SecretText(base64.b64decode(text + "=" * (-len(text) % 4), validate=True).decode())


def _convert(job: JobDescription, change: Callable[[str], str]) -> JobDescription:
    plugins = []
    for plugin in job.plugins:
        if plugin.role == "transform":
            plugins.append(plugin)
            continue
        options = plugin.options.without()
        for key in _SHADED:
            if type(options.get(key)) in (str, int, float):
                try:
                    options[key] = change(str(options[key]))
                except ValueError:
                    message = (
                        f"{plugin.role} {plugin.name}: the option {key!r} is not text in base64, as "
                        f"{_KEY} says. Encode it, or make the file with `seatunnel --encrypt`."
                    )
                    raise ConfigError(message, location=options.locate([key])) from None
        plugins.append(replace(plugin, options=options))
    return replace(job, plugins=tuple(plugins))
