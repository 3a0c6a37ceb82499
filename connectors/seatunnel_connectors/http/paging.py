"""Works out each next page, and notices paging that would never end."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Sequence
from typing import Any, Literal, Self
from urllib.parse import urljoin

from pydantic import model_validator

from seatunnel_connectors.http.client import Reply
from seatunnel_core.api import Options, SeaTunnelError, option
from seatunnel_core.api.json_paths import MISSING, PathOption, json_path

log = logging.getLogger("seatunnel")


class PagingOptions(Options):
    page_type: Literal["PageNumber", "Cursor", "NextLink"] = option(
        "PageNumber", doc="How pages follow each other."
    )
    page_field: str = option("page", doc="PageNumber: the parameter for the number.")
    start_page_number: int = option(1, doc="PageNumber: the first.")
    total_page_size: int = option(0, ge=0, doc="PageNumber: the last. With 0, a short page is the last.")
    batch_size: int = option(100, ge=1, doc="PageNumber: the rows in a full page.")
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


class Pager:
    def __init__(self, options: PagingOptions | None) -> None:
        self._options = options
        self._seen: set[bytes] = set()
        self.number = 1
        self.link: str | None = None
        """The whole address of the page to ask for, if the server gave it."""
        self.params: dict[str, str] = {}
        if options and options.page_type == "PageNumber":
            self.params = {options.page_field: str(options.start_page_number)}

    @property
    def reads_the_body(self) -> bool:
        return bool(self._options and (self._options.cursor_response_field or self._options.next_link_field))

    def advance(self, reply: Reply, document: Any, rows: Sequence[Any]) -> bool:
        """Move on from this reply. False if it was the last."""
        if (options := self._options) is None:
            return False
        if options.page_type == "PageNumber":
            if rows:  # not the body, which may hold a time or a request's id too
                self._note(repr(rows), "page_field")
            page = options.start_page_number + self.number
            if page > options.total_page_size > 0:
                return False
            if not options.total_page_size and len(rows) < options.batch_size:
                if rows and "batch_size" not in options.model_fields_set:
                    self._doubt(f"it has fewer than {options.batch_size} rows", "batch_size")
                return False
            self.params = {options.page_field: str(page)}
        else:
            key = "cursor_response_field" if options.page_type == "Cursor" else "next_link_field"
            path = getattr(options, key)
            following = json_path(path).find(document) if path else reply.next_link
            if following is MISSING and rows:
                self._doubt(f"it has nothing at {path}", key)
            if following is MISSING or following is False or following in (None, ""):
                return False
            self._note(str(following), "cursor_field" if options.page_type == "Cursor" else key)
            if options.page_type == "Cursor":
                self.params = {options.cursor_field: str(following)}
            else:
                self.link = urljoin(reply.url, str(following))
        self.number += 1
        if self.number > options.max_pages:
            raise SeaTunnelError(
                f"there are over {options.max_pages:,} pages. Raise max_pages.", option="pageing"
            )
        return True

    def _doubt(self, reason: str, key: str) -> None:
        """A wrong option looks just like a server that has one page."""
        if self.number == 1:
            log.warning(
                "the first page is taken as the last: %s. If there are more, set pageing.%s", reason, key
            )

    def _note(self, mark: str, key: str) -> None:
        if (digest := hashlib.blake2b(mark.encode(errors="replace"), digest_size=16).digest()) in self._seen:
            message = (
                f"page {self.number} repeats an earlier one, so the paging would never end. Check {key}."
            )
            raise SeaTunnelError(message, option="pageing")
        self._seen.add(digest)
