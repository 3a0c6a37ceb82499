"""One reading of a web API: asks for each page in turn."""

from __future__ import annotations

import logging
from collections.abc import Generator
from http import HTTPStatus

from seatunnel_connectors.http.options import HttpSourceOptions, use_dlt
from seatunnel_connectors.http.paging import create_pager
from seatunnel_connectors.http.replies import NULL_ADVICE, NotJsonError, Page, ReplyParser
from seatunnel_connectors.http.request import RequestTemplate
from seatunnel_core.api import DataError, JobContext, JobMode, SeaTunnelError
from seatunnel_core.kit.http.attempts import warn_and_wait
from seatunnel_core.kit.http.client import Client, RefusedError, shown

log = logging.getLogger("seatunnel")


class Reading:
    """Gives the pages from the first to the last, once."""

    def __init__(
        self, options: HttpSourceOptions, job: JobContext, template: RequestTemplate, parser: ReplyParser
    ) -> None:
        self._options = options
        self._job = job
        self._template = template
        self._parser = parser
        self._pager = create_pager(options.pageing)
        self._has_had_lists = False

    def pages(self) -> Generator[Page, None, None]:
        """The pages. Raises SeaTunnelError for one that cannot be read, unless that is how they end."""
        pager = self._pager
        options = self._options.model_copy(update={"headers": self._template.fixed_headers})
        has_more = True
        with Client(options, self._job, options.url) as client:
            while has_more:
                try:
                    page = self._fetch(client)
                    self._check(page)
                except SeaTunnelError as error:
                    if pager.is_past_the_end(error):
                        return
                    error.message += self._advice(error) or pager.advice()
                    raise
                if pager.repeats_the_end(page):
                    return
                is_promised = pager.is_promised
                has_more = pager.advance(page)
                if is_promised and not has_more and page.is_null:
                    raise DataError(
                        f"{page.name}, which the page before points to, has null for its rows. {NULL_ADVICE}"
                    )
                yield page

    def _fetch(self, client: Client) -> Page:
        """Ask for the next page, and again if it is not JSON: a cut may look like the end of a reply."""
        options, pager = self._options, self._pager
        name = f"{shown(options.url)} page {pager.number}"
        request = self._template.fill(pager.value, is_link=bool(pager.link))
        attempt = 1
        while True:
            reply = client.request(
                options.method,
                pager.link or options.url,
                request.params,
                form=request.form,
                json=None if request.body is None else request.body.encode(),
                headers=request.headers,
            )
            try:
                return self._parser.parse(reply, name)
            except NotJsonError:
                if attempt >= options.retry:
                    raise
            warn_and_wait(f"{name} is not JSON", options.pause_after(attempt))
            attempt += 1

    def _check(self, page: Page) -> None:
        """Fail if the page, though sound by itself, cannot be what follows those before it."""
        if page.is_blank:
            self._check_blank(page.name)
        # With no schema and no path, nothing else tells a message from a row.
        if self._parser.takes_any_object and self._has_had_lists and page.rows and not page.is_list:
            raise DataError(f"{page.name} is not a list, as the pages before it are. Check the server.")
        self._has_had_lists |= page.is_list

    def _check_blank(self, page: str) -> None:
        """Fail unless an empty body is a fair way to send no rows."""
        pager = self._pager
        if pager.is_promised:
            raise DataError(f"{page}, which the page before points to, is empty. Check the server.")
        if not self._parser.parses or self._options.enable_multi_lines:
            return
        if pager.may_be_blank:
            log.warning("%s is empty, and is taken to have no rows. If it has some, check the server", page)
        elif pager.number > 1:
            raise DataError(f"{page} is empty, and so is not JSON. Check the server.")
        elif self._job.mode is not JobMode.STREAMING:
            raise DataError(f"{page} is empty, and so is not JSON. For JSON lines, set enable_multi_lines.")

    def _advice(self, error: SeaTunnelError) -> str:
        """What to add to a refusal whose cause the options suggest. It may be empty."""
        status = error.status if isinstance(error, RefusedError) else None
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return f" {use_dlt('OAuth2, which renews a token that expires')}"
        if status and "{" in shown(self._options.url):
            return f" {use_dlt('an address that is filled in from the rows of another')}"
        if status in (400, 414, 422) and self._template.is_sent_twice and self._pager.value is not None:
            return " If the address must not name the page too, set keep_page_param_as_http_param = false."
        return ""
