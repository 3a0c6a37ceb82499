"""The Http source."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from typing import Any

import pyarrow as pa

from seatunnel_connectors.formats.json_parsing import parse_value
from seatunnel_connectors.http.envelope import error_member, message_member
from seatunnel_connectors.http.options import HttpSourceOptions
from seatunnel_connectors.http.paging import Pager
from seatunnel_core import api
from seatunnel_core.api import BadRow, BadValueError, Batch, Column, ConfigError, DataError, Table
from seatunnel_core.kit import Places
from seatunnel_core.kit.http.client import Client, Reply, shown
from seatunnel_core.kit.java.json_paths import MISSING, json_path

_CONTENT = Column("content", pa.string())
_LEADING_NAMES = re.compile(r"[$\w-]+(?:\.[\w-]+)*(?=\.[*.]|\.?\[)")
_NULL_ADVICE = "Check the server. If that is its empty list, start the path with two dots, as in $..data[*]."

log = logging.getLogger("seatunnel")


class HttpSource(api.SimpleSource[HttpSourceOptions]):
    """Reads a web API, page by page. A stream reads it again and again."""

    lag_unit = "polls"

    def check_config(self) -> None:
        self._table = (self.options.declared or api.SchemaOptions()).to_table(self.job.default_table_id)
        self._is_text = not self._table.columns
        if self._is_text:
            self._table = Table(self._table.id, (_CONTENT,))
        elif self.options.format != "json":
            raise ConfigError('a schema needs format = "json". Add it.', option="schema")
        self._table.select(list(self.options.json_field), "json_field")

    def get_tables(self) -> Sequence[Table]:
        return [self._table]

    def get_datasets(self, table: Table) -> Sequence[api.Dataset]:
        return [self.options.dataset()]

    def get_boundedness(self) -> api.Boundedness:
        return (
            api.Boundedness.UNBOUNDED if self.job.mode is api.JobMode.STREAMING else api.Boundedness.BOUNDED
        )

    def can_resume(self) -> bool:
        return False  # a page that is asked for again may have other rows

    def list_splits(self) -> Sequence[api.SourceSplit]:
        # Each interval has its own split, so a stream finds a new one to read at every poll.
        interval = time.time_ns() // 1_000_000 // self.options.poll_interval_millis
        return [api.SourceSplit(str(interval))]

    def read_split(self, split: api.SourceSplit) -> api.SplitRows:
        """Read every page. None has a position, since a page that is asked for again may have other rows."""
        pager = Pager(self.options.pageing)
        has_more = True
        with Client(self.options, self.job, self.options.url) as client:
            while has_more:
                page = f"{shown(self.options.url)} page {pager.number}"
                try:
                    reply = self._request_page(client, pager)
                    documents, rows = self._contents(reply, pager, page)
                except api.SeaTunnelError as error:
                    if pager.is_past_the_end(error):
                        return
                    error.message += pager.advice()
                    raise
                if pager.repeats_the_end(rows):
                    return
                last = documents[-1] if documents else None
                is_promised = pager.is_promised
                has_more = pager.advance(reply, last, rows, is_list=self._is_list(last))
                if is_promised and not has_more and not rows and any(map(self._is_null, documents)):
                    raise DataError(
                        f"{page}, which the page before points to, has null for its rows. {_NULL_ADVICE}"
                    )
                yield self._batches(rows, page), None

    def _contents(self, reply: Reply, pager: Pager, page: str) -> tuple[list[Any], Sequence[Any]]:
        """The reply's JSON documents, if they are needed, and its rows."""
        texts = self._texts(reply, page)
        has_fields = not self._is_text or self.options.content_field
        parses = has_fields or pager.reads_the_body
        documents = [_parse(text, page) for text in texts if text.strip()] if parses else []
        rows = [row for document in documents for row in self._rows(document, page)] if has_fields else texts
        if reply.status == HTTPStatus.ACCEPTED and not rows:
            raise DataError(f"{page} has the status 202, so its rows are not ready. Run the job later.")
        if reply.status != HTTPStatus.NO_CONTENT and not any(map(str.strip, texts)):
            self._check_blank(pager, page, is_json=bool(parses))
        if has_fields and documents:
            self._check_envelope(documents[-1], rows, page)
        return documents, rows

    def _check_blank(self, pager: Pager, page: str, *, is_json: bool) -> None:
        """Fail unless an empty body is a fair way to send no rows."""
        if pager.is_promised:
            raise DataError(f"{page}, which the page before points to, is empty. Check the server.")
        if not is_json or self.options.enable_multi_lines:
            return
        if pager.number > 1:
            log.warning("%s is empty, and is taken to have no rows. If it has some, check the server", page)
        elif self.job.mode is not api.JobMode.STREAMING:
            raise DataError(f"{page} is empty, and so is not JSON. For JSON lines, set enable_multi_lines.")

    def _check_envelope(self, document: Any, rows: Sequence[Any], page: str) -> None:
        """Fail if the reply is an error in the place of rows."""
        member = error_member(document)
        # What the job reads is data, whatever its name.
        if member and any(member in re.findall(r"\w+", path) for path in self._paths):
            member = None
        if member and (not rows or self._has_no_value(rows[-1])):
            raise DataError(f"{page} reports an error in `{member}`, in the place of rows. Check the server.")
        if member and self.options.content_field:
            log.warning("%s reports an error in `%s`, so its rows may be incomplete", page, member)
        if not rows and self._is_null(document):
            member = message_member(document)
            if member:
                raise DataError(f"{page} has null for its rows, and says why in `{member}`. {_NULL_ADVICE}")

    @property
    def _paths(self) -> list[str]:
        options = self.options
        return [options.content_field] if options.content_field else list(options.json_field.values())

    def _has_no_value(self, row: Any) -> bool:
        if self._is_text or not isinstance(row, dict):
            return False
        return all(row.get(name) is None for name in self._table.names)

    def _is_null(self, document: Any) -> bool:
        """Whether null stands where the list of rows would. Go sends that for an empty list."""
        starts = [_leading_names(path) or path for path in self._paths]
        if not starts:
            return document in (None, {})
        return any(json_path(start).find(document) is None for start in starts)

    def _is_list(self, document: Any) -> bool:
        """Whether a reply like this one can have no rows. Otherwise even an empty page would be a row."""
        options = self.options
        if options.content_field:
            return isinstance(json_path(options.content_field).find(document), list)
        if self._is_text:
            return False
        return bool(options.json_field) or options.enable_multi_lines or isinstance(document, list)

    def _request_page(self, client: Client, pager: Pager) -> Reply:
        options = self.options
        params = {} if pager.link else options.params | pager.params
        url = pager.link or options.url
        if options.method == "GET":
            return client.request("GET", url, params)
        if options.body is None:
            return client.request("POST", url, form=params)
        return client.request("POST", url, params, json=options.body.encode())

    def _texts(self, reply: Reply, page: str) -> list[str]:
        """The reply as one text or, with `enable_multi_lines`, as its lines. Empty ones are left out."""
        try:
            text = reply.body.decode(reply.charset).removeprefix("\ufeff")
        except (UnicodeError, LookupError):
            raise DataError(
                f"{page} is not text in {reply.charset}. Have the server name its charset."
            ) from None
        lines = [text]
        if self.options.enable_multi_lines:
            lines = [line.removesuffix("\r") for line in text.split("\n")]
        return [line for line in lines if line]

    def _rows(self, document: Any, page: str) -> Sequence[Any]:
        """The rows in one JSON document, by `content_field`, by `json_field`, or as it stands."""
        options = self.options
        if options.content_field:
            _check_start(options.content_field, document, page, "content_field")
            document = _value_at(options.content_field, document, page, "content_field")
        elif options.json_field:
            columns = {name: json_path(path).find_each(document) for name, path in options.json_field.items()}
            for name, values in columns.items():
                if not values:
                    _check_start(options.json_field[name], document, page, "json_field")
            if len({len(values) for values in columns.values()}) > 1:
                counts = ", ".join(f"{len(values)} for {name}" for name, values in columns.items())
                raise DataError(
                    f"on {page} the paths find {counts}. They must find as many.", option="json_field"
                )
            return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        elif isinstance(document, dict) and not options.enable_multi_lines:
            if not document:
                return []
            if document.keys().isdisjoint(self._table.names):
                message = f"{page} has none of the schema's fields. Point content_field at the rows."
                raise DataError(message, option="schema")
            return [document]
        if document is None:
            return []
        return document if isinstance(document, list) else [document]

    def _batches(self, rows: Sequence[Any], page: str) -> Iterator[Batch | BadRow]:
        table = self._table

        def where(row: int) -> str:
            return f"{page} row {row + 1}"

        def attempt(start: int, stop: int) -> Batch:
            cells = [
                [row] if self._is_text else _cells(row, table, n) for n, row in enumerate(rows[start:stop])
            ]
            arrays = [
                api.from_json_values(values, column)
                for values, column in zip(zip(*cells, strict=True), table.columns, strict=True)
            ]
            batch = Batch(table, pa.record_batch(arrays, table.arrow_schema))
            return batch.placed(Places(where, range(start, stop)))

        def refuse(row: int, error: BadValueError) -> BadRow:
            raw = api.from_json_values([rows[row]], _CONTENT)[0].as_py()
            return BadRow(table.id, where(row), error.message, error.column, raw)

        return api.sift(len(rows), attempt, refuse)


def _value_at(path: str, document: Any, page: str, key: str) -> Any:
    value = json_path(path).find(document)
    if value is MISSING:
        raise DataError(f"{page} has nothing at {path}. Check {key}, and what the server sends.", option=key)
    return value


def _check_start(path: str, document: Any, page: str, key: str) -> None:
    """Raise if the document lacks the names that a path starts with.

    `$.data[*]` matches nothing in an error that comes with the status 200, just as in an empty page.
    """
    if start := _leading_names(path):
        _value_at(start, document, page, key)


def _leading_names(path: str) -> str | None:
    """The plain names before a path's first wildcard or bracket, as `$.data` of `$.data[*]`, if any."""
    match = _LEADING_NAMES.match(path)
    return match[0] if match else None


def _cells(row: Any, table: Table, index: int) -> Sequence[Any]:
    """A row's values in the order of the columns, from an object by name or from an array by position."""
    if isinstance(row, dict):
        return [row.get(name) for name in table.names]
    if isinstance(row, list) and len(row) <= len(table.names):
        padding = [None] * (len(table.names) - len(row))
        return row + padding
    raise BadValueError("the row is not a JSON object. Point content_field at the rows.", index)


def _parse(text: str, page: str) -> Any:
    try:
        return parse_value(text)
    except ValueError as error:
        raise DataError(f"{page} is not JSON ({error}). For JSON lines, set enable_multi_lines.") from None
