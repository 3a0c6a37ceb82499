"""Reads the Link header, in which a server names the next page."""

from __future__ import annotations

import re
from collections.abc import Mapping

_PARAMETER = r"""\s*;\s*([^\s;,=]*)\s*(?:=\s*(?:"((?:[^"\\]|\\.)*)"|([^;,]*)))?"""
# Some servers leave out the angle brackets.
_LINK = re.compile(rf"(?:<([^>]*)>|([^\s;,<]+))((?:{_PARAMETER})*)")


def next_link(headers: Mapping[str, str]) -> str | None:
    """The address of the next page in a reply's Link header, or None if it names none.

    As RFC 8288 has it, a link may have several relations, in any case, and only its first `rel` counts.
    """
    for link in _LINK.finditer(headers.get("Link", "")):
        parameters: dict[str, str] = {}
        for name, quoted, plain in re.findall(_PARAMETER, link[3]):
            parameters.setdefault(name.lower(), quoted or plain.strip("' "))
        is_about_another = parameters.get("anchor")
        if "next" in parameters.get("rel", "").lower().split() and not is_about_another:
            return (link[1] or link[2] or "").strip()
    return None
