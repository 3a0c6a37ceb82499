"""The options of the Http source and sink."""

from __future__ import annotations

from typing import ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import model_validator

from seatunnel_core.api import Dataset, Options, SchemaOptions, option
from seatunnel_core.kit.http.client import Address, ClientOptions, shown
from seatunnel_core.kit.java.json_paths import PathOption


class HttpOptions(ClientOptions):
    """The options that the source and the sink share."""

    url: Address = option(doc="The address.")
    params: dict[str, str] = option({}, doc="Parameters for each request.")

    def dataset(self) -> Dataset:
        """The dataset at the address, whatever its login and its query."""
        parts = urlsplit(self.url)
        segments = [segment for segment in parts.path.split("/") if segment]
        return Dataset(shown(self.url), (parts.hostname or "", *segments), ("http",))


class PagingOptions(Options):
    """The source's `pageing` block, which says how to ask for each next page."""

    page_type: Literal["PageNumber", "Cursor", "NextLink"] = option(
        "PageNumber", doc="How pages follow each other."
    )
    page_field: str = option("page", doc="PageNumber: the parameter for the number.")
    start_page_number: int = option(1, doc="PageNumber: the first.")
    total_page_size: int = option(0, ge=0, doc="PageNumber: the last. With 0, it is found out.")
    batch_size: int = option(100, ge=1, doc="PageNumber: the rows in a full page.")
    stop_at_short_page: bool = option(
        False, doc="PageNumber: take a short page as the last, and do not ask for the next."
    )
    cursor_field: str = option("cursor", doc="Cursor: the parameter for it.")
    cursor_response_field: PathOption | None = option(
        None, doc="Cursor: the path to the next one in a reply."
    )
    next_link_field: PathOption | None = option(
        None, doc="NextLink: the path to it. The default is the Link header."
    )
    max_pages: int = option(100_000, ge=1, doc="The job fails rather than read more.")

    @model_validator(mode="after")
    def _can_find_its_cursor(self) -> Self:
        if self.page_type == "Cursor" and not self.cursor_response_field:
            raise ValueError("a cursor needs cursor_response_field")
        return self


class HttpSourceOptions(HttpOptions):
    """The options of the Http source."""

    aliases: ClassVar = {"paging": "pageing"}
    ignored: ClassVar = ("date_format", "datetime_format", "time_format", "json_filed_missed_return_null")

    method: Literal["GET", "POST"] = option("GET", doc="The method.")
    body: str | None = option(None, doc="POST: JSON to send. Without it, `params` go as a form.")
    format: Literal["text", "json"] = option("text", doc="`json` goes with a `schema`.")
    declared: SchemaOptions | None = option(
        None, key="schema", doc="The columns. Without it, a reply is one `content`."
    )
    content_field: PathOption | None = option(None, doc="A JSONPath to the rows.")
    json_field: dict[str, PathOption] = option({}, doc="Or, for each column, a JSONPath to its values.")
    enable_multi_lines: bool = option(False, doc="Each line of a reply stands by itself.")
    poll_interval_millis: int = option(1000, ge=1, doc="In a stream, the time between readings.")
    pageing: PagingOptions | None = option(None, doc="How to ask for more pages.")


class HttpSinkOptions(HttpOptions):
    """The options of the Http sink."""

    array_mode: bool = option(False, doc="Send arrays of rows, not one object in each request.")
    batch_size: int = option(1, ge=1, doc="With `array_mode`, the most rows in a request.")
    request_interval_ms: int = option(0, ge=0, doc="A pause after each request.")
