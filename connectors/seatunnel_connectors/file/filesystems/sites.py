"""Hadoop's files of settings, such as `core-site.xml`."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree

from seatunnel_core.api import ConfigError


def read_site(path: Path, option: str) -> dict[str, str]:
    """The settings in one file, which this option has named."""
    try:
        properties = ElementTree.parse(path).iter("property")
    except (OSError, ElementTree.ParseError) as error:
        message = f"{option} is not a readable XML file ({error}). Correct it."
        raise ConfigError(message, option=option) from None
    return {p.findtext("name", "").strip(): p.findtext("value", "").strip() for p in properties}
