"""Which failed requests are tried again, how often, and after what pause.

urllib3's `Retry` holds these rules, but the client's own loop applies them. Mounted in a session, a `Retry`
would not repeat a request whose body breaks off, and would log each address with its query.
"""

from __future__ import annotations

import re
import time
from collections.abc import Mapping

from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

_NUMBER = re.compile(r"\d+(\.\d*)?")
# An X-RateLimit-Reset that is this large is a time since 1970 and not a pause.
_LEAST_TIME_IN_SECONDS = 1e9
_LEAST_TIME_IN_MILLISECONDS = 1e12


class RetryPolicy(Retry):
    """urllib3's rules, with a pause before the first retry too, and with more ways to ask for a pause."""

    def get_backoff_time(self) -> float:
        first_pause = min(self.backoff_factor, self.backoff_max)
        return max(first_pause, super().get_backoff_time())

    def parse_retry_after(self, retry_after: str) -> float:
        # The standard allows only whole seconds, and urllib3 keeps to it. Servers send fractions too.
        if _NUMBER.fullmatch(retry_after):
            return float(retry_after)
        return super().parse_retry_after(retry_after)

    def pause_asked(self, headers: Mapping[str, str]) -> float | None:
        """The seconds that a reply's headers ask the client to wait, or None if they do not ask."""
        try:
            return self.parse_retry_after(headers.get("Retry-After", "").strip())
        except InvalidHeader:  # also when there is no such header
            return _seconds_until_reset(headers)


def _seconds_until_reset(headers: Mapping[str, str]) -> float | None:
    """How long it is until a used-up rate limit starts afresh, or None if none is used up."""
    text = headers.get("X-RateLimit-Reset", "").strip()
    if headers.get("X-RateLimit-Remaining") != "0" or not _NUMBER.fullmatch(text):
        return None
    reset = float(text)
    if reset >= _LEAST_TIME_IN_MILLISECONDS:
        return reset / 1000 - time.time()
    if reset >= _LEAST_TIME_IN_SECONDS:
        return reset - time.time()
    return reset
