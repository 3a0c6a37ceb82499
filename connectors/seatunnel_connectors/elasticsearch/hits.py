"""A page of hits as rows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.elasticsearch.types import holds_json
from seatunnel_connectors.formats.json_parsing import parse_objects, parse_value
from seatunnel_core import api
from seatunnel_core.api import BadRow, BadValueError, Batch, Column, DataError, Table
from seatunnel_core.kit import Places

WITH_VECTORS = {"exclude_vectors": False}
_EMBEDDINGS = "_inference_fields"
"""The server's own vectors of a semantic_text field, which come with the others."""
_TEXT = Column("", pa.string())
_BESIDE = [
    *((name, pa.string()) for name in ("_index", "_type", "_routing", "_score")),  # the score is null
    ("_ignored", pa.list_(pa.string())),
    ("sort", pa.list_(pa.int64())),
]
_ZONED = r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$"


@dataclass(frozen=True)
class Layout:
    """Where a table's columns are in the documents."""

    table: Table
    paths: Mapping[str, str]
    date_formats: Mapping[str, str]
    is_whole: bool
    """Whether the job wants every field, so that one with no column would be lost."""
    asks_for_vectors: bool
    """Elasticsearch leaves them out of a document from 9.2 on, unless it is asked."""

    def wanted(self) -> dict[str, Any] | list[str] | bool:
        """The search's `_source`. In picking fields, the server passes each number through a double."""
        is_exact = any(holds_json(c) or "decimal" in str(c.type) for c in self.table.columns)
        picked = [] if self.is_whole or is_exact else list(self.paths.values())
        return {**WITH_VECTORS, "includes": picked} if self.asks_for_vectors else picked or True

    def rows(self, page: bytes) -> tuple[int, Iterable[Batch | BadRow]]:
        """The number of hits in `{"hits": [...]}`, and their rows."""

        @cache
        def parsed() -> list[Any]:
            try:
                return list(parse_value(page.decode())["hits"])
            except ValueError as error:
                raise DataError(f"a page of table {self.table.id} is not JSON ({error}).") from None

        def where(row: int) -> str:
            return f"document {parsed()[row]['_id']!r}"

        if (batch := self._in_arrow(page)) is not None:
            return len(batch), [batch.placed(Places(where, range(len(batch)), has_key=True))]
        hits = parsed()

        def attempt(start: int, stop: int) -> Batch:
            return self._in_python(hits[start:stop]).placed(Places(where, range(start, stop), has_key=True))

        def refuse(row: int, error: BadValueError) -> BadRow:
            raw = api.from_json_values([hits[row].get("_source")], _TEXT)[0].as_py()
            return BadRow(self.table.id, where(row), error.message, error.column, raw, origin_has_key=True)

        return len(hits), api.sift(len(hits), attempt, refuse)

    def _in_arrow(self, page: bytes) -> Batch | None:
        columns = self.table.columns
        if any(holds_json(c) or self.paths[c.name] != c.name or "." in c.name for c in columns):
            return None
        may_be_objects = (c for c in columns if pa.types.is_nested(c.type) or c.type == pa.string())
        if not self.is_whole and any(f'"{c.name}.'.encode() in page for c in may_be_objects):
            return None  # a member with a dotted name would be passed over
        source = pa.struct([(c.name, _wire(c).type) for c in columns if c.name != "_id"])
        hit = pa.struct([("_id", pa.string()), ("_source", source), *(_BESIDE if self.is_whole else ())])
        listed = Table(self.table.id, (Column("hits", pa.list_(hit)),))
        if (data := parse_objects(page, listed, declared=not self.is_whole)) is None:
            return None
        ids, documents, *_ = data["hits"].flatten().flatten()
        try:
            return self._batch([ids if c.name == "_id" else documents.field(c.name) for c in columns])
        except BadValueError:
            return None

    def _in_python(self, hits: Sequence[dict[str, Any]]) -> Batch:
        documents = [hit.get("_source", {}) for hit in hits]
        dotted = [name for name in set().union(*documents) if "." in name]
        for index, document in enumerate(documents if self.is_whole else ()):
            others = (
                n for n in document.keys() - self.paths.keys() - {_EMBEDDINGS} if document[n] is not None
            )
            if unknown := [name for name in others if name.partition(".")[0] not in self.paths]:
                reason = "the mapping has no such field. List the fields in `source`, with or without it."
                raise BadValueError(reason, index, min(unknown))
        arrays = []
        for column in self.table.columns:
            path = self.paths[column.name]
            values = [_at(row, path) for row in (hits if column.name == "_id" else documents)]
            if any(name.startswith(f"{path}.") for name in dotted):
                values = [_gathered(*pair, f"{path}.") for pair in zip(values, documents, strict=True)]
            if holds_json(column):  # in a list, so that a lone string keeps its quotes
                listed = api.from_json_values([None if value is None else [value] for value in values], _TEXT)
                arrays.append(pc.utf8_slice_codeunits(listed, 1, -1))
            else:
                arrays.append(api.from_json_values(_shaped(values, column), _wire(column)))
        return self._batch(arrays)

    def _batch(self, arrays: Sequence[pa.Array]) -> Batch:
        pairs = zip(arrays, self.table.columns, strict=True)
        done = [
            _instants(array, c, self.date_formats[c.name]) if pa.types.is_timestamp(c.type) else array
            for array, c in pairs
        ]
        return Batch(self.table, pa.record_batch(done, self.table.arrow_schema))


def _wire(column: Column) -> Column:
    return Column(column.name, pa.string()) if pa.types.is_timestamp(column.type) else column


def _at(value: Any, path: str) -> Any:
    """A dotted name may be spelled out in a document, or nested, and may pass through arrays."""
    if isinstance(value, list):
        return [_at(item, path) for item in value]
    if not isinstance(value, dict):
        return None
    if path in value or "." not in path:
        return value.get(path)
    found = (_at(value[key], path[len(key) + 1 :]) for key in value if path.startswith(f"{key}."))
    return next((member for member in found if member is not None), None)


def _gathered(value: Any, document: dict[str, Any], prefix: str) -> Any:
    """An object, with those of its members that the document spells beside it, as in `"user.name"`."""
    members = {key.removeprefix(prefix): item for key, item in document.items() if key.startswith(prefix)}
    if not members or value is None:
        return members or value
    if isinstance(value, dict) and not value.keys() & members.keys():
        return value | members
    return [*(value if isinstance(value, list) else [value]), members]


def _shaped(values: list[Any], column: Column) -> list[Any]:
    """Any field may hold one value or several."""
    if pa.types.is_list(column.type):
        return [value if value is None or isinstance(value, list) else [value] for value in values]
    takes_json = column.type == pa.string() and not column.native_type  # as `schema` declares it
    if not (takes_json or pa.types.is_nested(column.type)) and list in map(type, values):
        reason = "the value is an array. Give the column's type in array_column."
        raise BadValueError(reason, list(map(type, values)).index(list), column.name)
    return values


def _instants(text: pa.StringArray, column: Column, formats: str) -> pa.Array:
    """As the server takes them: a number counts from 1970, and a time with no zone is in UTC."""
    unit = column.type.unit
    counts = pc.and_(pc.match_substring_regex(text, r"^-?\d+$"), "epoch_" in formats)
    spelled = re.sub(r"\w*date_optional_time\w*", "yyyy", formats.replace("basic_date", "yyyyMMdd"))
    for digits in re.findall(r"(?:^|\|)([yuMdHmsS]+)(?=$|\|)", spelled):
        counts = pc.and_(counts, pc.not_equal(pc.binary_length(text), len(digits)))
    is_zoned = pc.match_substring_regex(text, _ZONED)
    plain = api.convert(
        pc.if_else(pc.or_(counts, is_zoned), None, text), Column(column.name, pa.timestamp(unit))
    )
    zoned = api.convert(pc.if_else(is_zoned, text, None), Column(column.name, pa.timestamp(unit, "UTC")))
    ticks = api.convert(pc.if_else(counts, text, None), Column(column.name, pa.int64()))
    since = ticks.view(pa.timestamp("s" if "epoch_second" in formats else "ms"))
    counted = api.convert(since, Column(column.name, plain.type))
    return pc.coalesce(plain, zoned.cast(plain.type), counted).cast(column.type)
