"""Finds formats by entry point, and lets an option name one that another package has registered."""

from __future__ import annotations

from typing import Any

from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from seatunnel_core.api import ConfigError
from seatunnel_core.kit import entry_points


def load_format(group: str, name: str) -> Any:
    """Import what is registered as the format `name`. Raises ConfigError if that cannot be done."""
    point = entry_points.registered(group).get(name)
    if point is None:
        raise ConfigError(f"the format {name} is not installed here. Install the package that has it.")
    return entry_points.load(point, "format")


def or_registered(group: str) -> WrapValidator:
    """Annotates an option's Literal of built-in formats, so that it also takes those of other packages.

    A built-in format that the Literal leaves out is still refused.
    """

    def check(value: Any, check_listed: ValidatorFunctionWrapHandler) -> Any:
        name = str(value).lower()
        point = entry_points.registered(group).get(name)
        if point and not point.module.startswith(f"{__package__}."):
            return name
        return check_listed(value)

    return WrapValidator(check)
