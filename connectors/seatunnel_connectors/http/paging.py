"""Works out each next page, and notices paging that would never end."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Sequence
from typing import Any, Literal, Self
from urllib.parse import urljoin

from pydantic import model_validator

from seatunnel_core.api import DataError, Options, SeaTunnelError, option
from seatunnel_core.kit.http.client import RefusedError, Reply
from seatunnel_core.kit.java.json_paths import MISSING, PathOption, json_path

_NO_SUCH_PAGE = (404, 416)
_END_OR_LIMIT = (400, 410, 422)

log = logging.getLogger("seatunnel")


class PagingOptions(Options):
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


class Pager:
    """The pages of one reading.

    A short page may be the last, or the most that the server gives at once. So the next is asked for too.
    """

    def __init__(self, options: PagingOptions | None) -> None:
        self._options = options
        self._seen: set[bytes] = set()
        self._counts: list[int] = []
        """The rows of each page so far, where the last page is to be found out."""
        self._short = 0
        """The rows of the page before, if it was short."""
        self.number = 1
        self.link: str | None = None
        """The whole address of the page to ask for, if the server gave it."""
        self.params: dict[str, str] = {}
        if options and options.page_type == "PageNumber":
            self.params = {options.page_field: str(options.start_page_number)}

    @property
    def reads_the_body(self) -> bool:
        return bool(self._options and (self._options.cursor_response_field or self._options.next_link_field))

    @property
    def is_promised(self) -> bool:
        """Whether the server itself pointed to this page, with a cursor or a link."""
        return self._options is not None and self._options.page_type != "PageNumber" and self.number > 1

    @property
    def _follows_full_pages(self) -> bool:
        """Whether the page before had only full ones before it. If not, a short page proves nothing."""
        full = self._options.batch_size if self._options else 0
        return all(count >= full for count in self._counts[:-1])

    def is_past_the_end(self, error: SeaTunnelError) -> bool:
        """Whether this fault is only the server's way to say that the page before was the last."""
        if isinstance(error, DataError) and self._short and self._follows_full_pages:
            # Many a server has no better answer for a page that is not there.
            self._warn_of_the_end("holds no rows that can be read")
            return True
        if not self._counts or not isinstance(error, RefusedError):
            return False
        if self._short and error.status in _END_OR_LIMIT:
            self._doubt_the_end(f"is refused with {error.status}")
            return True
        return error.status in _NO_SUCH_PAGE

    def advice(self) -> str:
        """What to add to an error about this page, which may lie past the end. It may be empty."""
        if not self._options or not self._short:
            return ""
        full = min([*self._counts[:-1], self._options.batch_size])
        if full <= self._short:  # the option would end the reading at an earlier page
            return ""
        size = f" and pageing.batch_size = {full}" if full < self._options.batch_size else ""
        return f" If page {self.number - 1} is the last, set pageing.stop_at_short_page = true{size}."

    def repeats_the_end(self, rows: Sequence[Any]) -> bool:
        """Whether the server has answered the page after a short one with rows that it gave before."""
        if is_repeat := bool(self._short) and _digest(repr(rows)) in self._seen:
            self._doubt_the_end("repeats an earlier one")
        return is_repeat

    def advance(self, reply: Reply, document: Any, rows: Sequence[Any], *, is_list: bool) -> bool:
        """Move on from this reply. False if it was the last. Unless `is_list`, the reply is itself a row."""
        if (options := self._options) is None:
            if reply.next_link:
                self._doubt("it has a link to the next", "page_type = NextLink")
            return False
        if options.page_type == "PageNumber":
            if rows:  # not the body, which may hold a time or a request's id too
                self._note(repr(rows), "page_field")
            page = options.start_page_number + self.number
            if page > options.total_page_size > 0:
                return False
            if not options.total_page_size and not self._may_go_on(options, len(rows), is_list=is_list):
                return False
            self.params = {options.page_field: str(page)}
        else:
            key = "cursor_response_field" if options.page_type == "Cursor" else "next_link_field"
            path = getattr(options, key)
            following = json_path(path).find(document) if path else reply.next_link
            if following is MISSING and rows:
                self._doubt(f"it has nothing at {path}", key)
            elif not path and following is None and rows:
                self._doubt("it has no Link header that names the next", key)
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

    def _may_go_on(self, options: PagingOptions, count: int, *, is_list: bool) -> bool:
        is_size_given = "batch_size" in options.model_fields_set
        if count and self._short and self.number == 2 and is_size_given:
            log.warning(
                "the server gives %d rows in a page, not pageing.batch_size. The later pages are read too. "
                "Ask for no more than that, or a server that counts by the size asked for leaves rows out",
                self._short,
            )
        self._counts.append(count)
        self._short = count if count < options.batch_size else 0
        if self._short and not is_list and not is_size_given:
            self._doubt(f"it has fewer than {options.batch_size} rows", "batch_size")
        return bool(count) and (not self._short or (is_list and not options.stop_at_short_page))

    def _doubt_the_end(self, fault: str) -> None:
        """A page that is shorter than an earlier one needs no other proof that it is the last."""
        if self._short == max(self._counts):
            self._warn_of_the_end(fault)

    def _warn_of_the_end(self, fault: str) -> None:
        log.warning(
            "page %d is taken as the last, since the next %s. If there are more, check "
            "pageing.page_field and the server's limits. If not, set pageing.stop_at_short_page",
            *(self.number - 1, fault),
        )

    def _doubt(self, reason: str, key: str) -> None:
        """A wrong option looks just like a server that has one page."""
        if self.number == 1:
            log.warning(
                "the first page is taken as the last: %s. If there are more, set pageing.%s", reason, key
            )

    def _note(self, mark: str, key: str) -> None:
        if (digest := _digest(mark)) in self._seen:
            message = (
                f"page {self.number} repeats an earlier one, so the paging would never end. Check {key}."
            )
            raise SeaTunnelError(message, option="pageing")
        self._seen.add(digest)


def _digest(mark: str) -> bytes:
    return hashlib.blake2b(mark.encode(errors="replace"), digest_size=16).digest()
