"""What a reply's headers say about the next request."""

from __future__ import annotations

import email.utils
import re
import time
from collections.abc import Mapping

_PARAMETER = r"""\s*;\s*([^\s;,=]*)\s*(?:=\s*(?:"((?:[^"\\]|\\.)*)"|([^;,]*)))?"""
# Some servers leave out the angle brackets.
_LINK = re.compile(rf"(?:<([^>]*)>|([^\s;,<]+))((?:{_PARAMETER})*)")
_NUMBER = re.compile(r"\d+(\.\d*)?")


def next_link(headers: Mapping[str, str]) -> str | None:
    """By RFC 8288: a link may have several relations, in any case, and only its first `rel` counts."""
    for link in _LINK.finditer(headers.get("Link", "")):
        parameters: dict[str, str] = {}
        for name, quoted, plain in re.findall(_PARAMETER, link[3]):
            parameters.setdefault(name.lower(), quoted or plain.strip("' "))
        is_about_another = parameters.get("anchor")
        if "next" in parameters.get("rel", "").lower().split() and not is_about_another:
            return (link[1] or link[2] or "").strip()
    return None


def seconds_asked(headers: Mapping[str, str]) -> float | None:
    """The pause that the server asks for, if it asks for one."""
    retry_after = headers.get("Retry-After", "").strip()
    if _NUMBER.fullmatch(retry_after):
        return float(retry_after)
    if date := email.utils.parsedate_tz(retry_after):
        return email.utils.mktime_tz(date) - time.time()
    reset = headers.get("X-RateLimit-Reset", "").strip()
    if headers.get("X-RateLimit-Remaining") == "0" and _NUMBER.fullmatch(reset):
        # Servers give a pause, or a time in seconds or in milliseconds.
        value = float(reset)
        return value if value < 1e9 else (value if value < 1e12 else value / 1000) - time.time()
    return None
