"""The options that the Http source and sink share."""

from __future__ import annotations

from urllib.parse import urlsplit

from seatunnel_core.api import Dataset, option
from seatunnel_core.kit.http.client import Address, ClientOptions, shown


class HttpOptions(ClientOptions):
    url: Address = option(doc="The address.")
    params: dict[str, str] = option({}, doc="Parameters for each request.")

    def dataset(self) -> Dataset:
        parts = urlsplit(self.url)
        return Dataset(
            shown(self.url), (parts.hostname or "", *filter(None, parts.path.split("/"))), ("http",)
        )
