"""Works out each next page, and notices paging that would never end."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Sequence
from typing import Any
from urllib.parse import urljoin

from seatunnel_connectors.http.options import PagingOptions
from seatunnel_core.api import DataError, SeaTunnelError
from seatunnel_core.kit.http.client import RefusedError, Reply
from seatunnel_core.kit.java.json_paths import MISSING, json_path

_NO_SUCH_PAGE = (404, 416)
_END_OR_LIMIT = (400, 410, 422)

log = logging.getLogger("seatunnel")


class Pager:
    """Steps through the pages of one reading. Its `link` or `params` say what to ask for next.

    A short page, with fewer rows than `batch_size`, may be the last or the most that the server gives at
    once. So the next is asked for too.
    """

    def __init__(self, options: PagingOptions | None) -> None:
        self._options = options
        self._seen: set[bytes] = set()
        """Digests of the pages, cursors or links so far."""
        self._counts: list[int] = []
        """How many rows each page had so far, if the last page is to be found out."""
        self._short_rows = 0
        """How many rows the page before had if it was short, and otherwise 0."""
        self.number = 1
        """Which page of this reading is being asked for, from 1."""
        self.link: str | None = None
        """The whole address of the page to ask for, if the server gave it."""
        self.params: dict[str, str] = {}
        if options and options.page_type == "PageNumber":
            self.params = {options.page_field: str(options.start_page_number)}

    @property
    def reads_the_body(self) -> bool:
        """Whether the next cursor or link is in a reply's JSON, which must then be parsed."""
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
        if isinstance(error, DataError) and self._short_rows and self._follows_full_pages:
            # Many a server has no better answer for a page that is not there.
            self._warn_of_assumed_end("holds no rows that can be read")
            return True
        if not self._counts or not isinstance(error, RefusedError):
            return False
        if self._short_rows and error.status in _END_OR_LIMIT:
            self._warn_unless_clearly_last(f"is refused with {error.status}")
            return True
        return error.status in _NO_SUCH_PAGE

    def advice(self) -> str:
        """What to add to an error about this page, which may lie past the end. It may be empty."""
        if not self._options or not self._short_rows:
            return ""
        full = min([*self._counts[:-1], self._options.batch_size])
        if full <= self._short_rows:  # the option would end the reading at an earlier page
            return ""
        size = f" and pageing.batch_size = {full}" if full < self._options.batch_size else ""
        return f" If page {self.number - 1} is the last, set pageing.stop_at_short_page = true{size}."

    def repeats_the_end(self, rows: Sequence[Any]) -> bool:
        """Whether the server has answered the page after a short one with rows that it gave before."""
        is_repeat = bool(self._short_rows) and _digest(repr(rows)) in self._seen
        if is_repeat:
            self._warn_unless_clearly_last("repeats an earlier one")
        return is_repeat

    def advance(self, reply: Reply, document: Any, rows: Sequence[Any], *, is_list: bool) -> bool:
        """Move on from this reply, and return False if it was the last page.

        `is_list` says that the reply holds a list of rows, as against being one row itself.
        """
        options = self._options
        if options is None:
            if reply.next_link:
                self._warn_if_first_page("it has a link to the next", "page_type = NextLink")
            return False
        if options.page_type == "PageNumber":
            has_next = self._advance_by_number(options, rows, is_list=is_list)
        else:
            has_next = self._advance_by_pointer(options, reply, document, has_rows=bool(rows))
        if not has_next:
            return False
        self.number += 1
        if self.number > options.max_pages:
            raise SeaTunnelError(
                f"there are over {options.max_pages:,} pages. Raise max_pages.", option="pageing"
            )
        return True

    def _advance_by_number(self, options: PagingOptions, rows: Sequence[Any], *, is_list: bool) -> bool:
        if rows:  # not the body, which may hold a time or a request's id too
            self._refuse_repeat(repr(rows), "page_field")
        page = options.start_page_number + self.number
        if options.total_page_size:
            has_next = page <= options.total_page_size
        else:
            has_next = self._may_have_more(options, len(rows), is_list=is_list)
        if has_next:
            self.params = {options.page_field: str(page)}
        return has_next

    def _advance_by_pointer(
        self, options: PagingOptions, reply: Reply, document: Any, *, has_rows: bool
    ) -> bool:
        """Follow the reply's cursor or link, and return False if it has none."""
        is_cursor = options.page_type == "Cursor"
        key = "cursor_response_field" if is_cursor else "next_link_field"
        path = getattr(options, key)
        pointer = json_path(path).find(document) if path else reply.next_link
        if has_rows and pointer is MISSING:
            self._warn_if_first_page(f"it has nothing at {path}", key)
        elif has_rows and pointer is None and not path:
            self._warn_if_first_page("it has no Link header that names the next", key)
        if pointer is MISSING or pointer is False or pointer in (None, ""):
            return False
        if is_cursor:
            self._refuse_repeat(str(pointer), "cursor_field")
            self.params = {options.cursor_field: str(pointer)}
        else:
            self._refuse_repeat(str(pointer), key)
            self.link = urljoin(reply.url, str(pointer))
        return True

    def _may_have_more(self, options: PagingOptions, count: int, *, is_list: bool) -> bool:
        """Record the size of a numbered page, and return whether the next is worth asking for."""
        is_size_given = "batch_size" in options.model_fields_set
        if count and self._short_rows and self.number == 2 and is_size_given:
            log.warning(
                "the server gives %d rows in a page, not pageing.batch_size. The later pages are read too. "
                "Ask for no more than that, or a server that counts by the size asked for leaves rows out",
                self._short_rows,
            )
        self._counts.append(count)
        self._short_rows = count if count < options.batch_size else 0
        if self._short_rows and not is_list and not is_size_given:
            self._warn_if_first_page(f"it has fewer than {options.batch_size} rows", "batch_size")
        if self._short_rows:
            return is_list and not options.stop_at_short_page
        return count > 0

    def _warn_unless_clearly_last(self, fault: str) -> None:
        """Warn that the short page is taken as the last, unless a longer one before it proves that."""
        if self._short_rows == max(self._counts):
            self._warn_of_assumed_end(fault)

    def _warn_of_assumed_end(self, fault: str) -> None:
        log.warning(
            "page %d is taken as the last, since the next %s. If there are more, check "
            "pageing.page_field and the server's limits. If not, set pageing.stop_at_short_page",
            self.number - 1,
            fault,
        )

    def _warn_if_first_page(self, reason: str, key: str) -> None:
        """Warn if the paging ends at once, since a wrong option looks just like a server with one page."""
        if self.number == 1:
            log.warning(
                "the first page is taken as the last: %s. If there are more, set pageing.%s", reason, key
            )

    def _refuse_repeat(self, text: str, key: str) -> None:
        """Remember a page's rows, cursor or link, and raise if they came before.

        `key` is the option to blame.
        """
        digest = _digest(text)
        if digest in self._seen:
            message = (
                f"page {self.number} repeats an earlier one, so the paging would never end. Check {key}."
            )
            raise SeaTunnelError(message, option="pageing")
        self._seen.add(digest)


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).digest()
