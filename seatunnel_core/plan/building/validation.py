"""Checks a block against an options class, and words what is wrong for the job's author."""

from __future__ import annotations

from typing import Any

from pydantic import ValidationError

from seatunnel_core.api.errors import ConfigError
from seatunnel_core.api.plugin import OptionsT
from seatunnel_core.config.block import Block


def validate(options_class: type[OptionsT], block: Block, owner: str, warnings: list[str]) -> OptionsT:
    """The parsed options. Unknown ones add to `warnings`. No message quotes a value."""
    unknown: list[tuple[Any, str, str]] = []
    try:
        options = options_class.model_validate(block, context=unknown)
    except ConfigError as error:
        raise ConfigError(f"{owner}: {error.message}", location=block.locate([error.option or ""])) from None
    except ValidationError as error:
        fault = error.errors()[0]
        name = ".".join(map(str, fault["loc"]))
        if fault["type"] == "missing":
            field = options_class.fields_by_key().get(name)
            message = f"the option {name!r} is required. Add it."
            message += f" {field.description}" if field else ""
            message += "".join(f" Also: {note}" for _, _, note in unknown if repr(fault["loc"][-1]) in note)
        else:
            reason = fault["msg"].removeprefix("Value error, ").replace("Input should be", "it must be")
            reason = (
                reason.split(", unable to ")[0].split(" or instance of ")[0].replace("dictionary", "block")
            )
            message = (f"the option {name!r} is wrong: " if name else "") + reason.rstrip(".?")
            message += "?" if reason.endswith("?") else "."
        raise ConfigError(f"{owner}: {message}", location=block.locate(fault["loc"])) from None
    for parent, key, note in unknown:
        location = parent.locations[key] if isinstance(parent, Block) else block.location
        warnings.append(f"{location}: {owner}: {note}")
    return options
