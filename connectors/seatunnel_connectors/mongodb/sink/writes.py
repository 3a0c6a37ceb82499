"""Applies one piece of a load to a collection. Outside a history, doing that twice is as doing it once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import bson
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from bson import CodecOptions, DatetimeConversion, DatetimeMS
from bson.raw_bson import RawBSONDocument
from pymongo import DeleteMany, InsertOne, ReplaceOne, UpdateMany, UpdateOne
from pymongo.client_session import ClientSession
from pymongo.collection import Collection
from pymongo.errors import BulkWriteError

from seatunnel_connectors.mongodb.client import Document
from seatunnel_connectors.mongodb.layout import ID
from seatunnel_connectors.mongodb.sink.orders import KIND, Orders
from seatunnel_core.api import DataError, RowKind
from seatunnel_core.kit import REMOVALS, TableMode
from seatunnel_core.kit.table_sink import last_row_of_each_key
from seatunnel_core.kit.tables.modes import DELETED_AT, VALID_FROM, VALID_TO, end_column

_Write: TypeAlias = InsertOne[Any] | ReplaceOne[Any] | UpdateOne | UpdateMany | DeleteMany
_DUPLICATE, _INVALID = 11000, 121
_CODEC: CodecOptions[Document] = CodecOptions(datetime_conversion=DatetimeConversion.DATETIME_MS)
_ID_HEAD = b"\x07_id\x00"  # the type and the name of a field that holds an ObjectId


def apply(
    collection: Collection[Any],
    orders: Orders,
    start: int,
    rows: pa.Table,
    session: ClientSession | None = None,
    *,
    may_be_applied: bool = False,
) -> None:
    """Apply the rows that begin at number `start`. With `may_be_applied`, an id that is there is no fault."""
    rows = rows.append_column("number", pa.array(np.arange(start, start + len(rows))))
    try:
        if orders.only_adds:
            documents = rows["document"] if orders.id_base is None else _with_ids(rows, orders.id_base)
            numbers = range(start, start + len(rows))
            collection.insert_many(
                map(RawBSONDocument, documents.to_pylist()), ordered=False, session=session
            )
        elif planned := list(_writes(collection, orders, rows, session)):
            numbers, writes = zip(*planned, strict=True)  # type: ignore[assignment]
            collection.bulk_write(list(writes), session=session)
    except BulkWriteError as error:
        for fault in error.details["writeErrors"]:
            if not (may_be_applied and orders.only_adds and fault.get("keyPattern") == {ID: 1}):
                raise _refusal(numbers[fault["index"]], fault) from None
        if error.details["writeConcernErrors"]:
            raise


class DuplicateError(DataError):
    """A row has what another document has in a unique index."""


def _refusal(number: int, fault: Any) -> DataError:
    error_class = DuplicateError if fault["code"] == _DUPLICATE else DataError
    return error_class(f"row {number + 1:,} of the load {describe_fault(fault)}")


def describe_fault(fault: Any) -> str:
    """What the server has against a document, without its values."""
    if fault["code"] == _DUPLICATE:
        columns = ", ".join(map(repr, fault.get("keyPattern", ()))) or "unique index"
        is_null = None in fault.get("keyValue", {}).values()
        advice = "set write_nulls = false, if the index is sparse" if is_null else "load by that key"
        return f"has the same {columns} as another document. Correct it, or {advice}."
    if fault["code"] == _INVALID:
        return "breaks the collection's validator. Correct one of them."
    return f"is refused: {fault['errmsg'].partition(' { ')[0].partition(' {_id')[0]}."


def _with_ids(rows: pa.Table, base: str) -> pa.Array:
    """The documents with an `_id` as their first field. In BSON, a document begins with its length."""
    documents = rows["document"].combine_chunks()
    head = np.empty(len(rows), [("length", "<i4"), ("name", "V5"), ("time", "V4"), ("count", ">u8")])
    head["length"] = pc.binary_length(documents).to_numpy() + head.itemsize - 4
    head["name"], head["time"] = _ID_HEAD, bytes.fromhex(base[:8])
    head["count"] = rows["number"].to_numpy().astype("u8") + np.uint64(int(base[8:], 16))
    heads = pa.Array.from_buffers(pa.binary(head.itemsize), len(rows), [None, pa.py_buffer(head.tobytes())])
    bodies = pc.binary_slice(documents, 4, 2**31)
    return pc.binary_join_element_wise(heads.cast(documents.type), bodies, pa.scalar(b"", documents.type))


def _writes(
    collection: Collection[Any], orders: Orders, rows: pa.Table, session: ClientSession | None
) -> Iterator[tuple[int, _Write]]:
    ended = end_column(TableMode(orders.mode) if orders.mode else None)
    if ended and not orders.key:
        yield 0, UpdateMany({ended: None}, {"$set": {ended: DatetimeMS(orders.now)}})
        return
    rows = _without_first_halves(rows)
    # An update leaves other fields alone, so it cannot be a delete and an insert, and must keep its turn.
    if not ended and (orders.mode or not orders.has_unique_index):
        rows = _net_changes(rows, removes_all=orders.has_unique_index)
    keys = _decoded(rows["key"])
    versions = _Versions(collection, orders.key, keys, session) if orders.mode == TableMode.history else None
    times = rows["time"].fill_null(orders.now).to_pylist()
    changes = zip(
        rows["number"].to_pylist(),
        rows[KIND].to_pylist(),
        keys,
        rows["document"].to_pylist(),
        times,
        strict=True,
    )
    for number, kind, key, encoded, time in changes:
        document = None if kind in REMOVALS else encoded
        if versions:
            yield from ((number, write) for write in versions.change(key, document, time))
        else:
            yield number, _write_for(orders.mode, _matching(key), document, time)


def _write_for(mode: str | None, matching: Document, document: bytes | None, time: int) -> _Write:
    if mode == TableMode.soft_delete:
        if document is None:
            return UpdateMany({**matching, DELETED_AT: None}, {"$set": {DELETED_AT: DatetimeMS(time)}})
        return ReplaceOne(matching, {**bson.decode(document, _CODEC), DELETED_AT: None}, upsert=True)
    if document is None:
        return DeleteMany(matching)
    if mode:
        return ReplaceOne(matching, RawBSONDocument(document), upsert=True)
    return UpdateOne(matching, {"$set": RawBSONDocument(document)}, upsert=True)


def _net_changes(rows: pa.Table, *, removes_all: bool) -> pa.Table:
    """A delete for each key that was removed, and then the last version of each that stays.

    With `removes_all` every key is deleted first, so that rows may trade the values of a unique index.
    """
    removals = pa.array(REMOVALS, pa.int8())
    last = rows.take(last_row_of_each_key([rows["key"]]))
    removed = last if removes_all else rows.filter(pc.is_in(rows[KIND], removals))
    deletes = pa.repeat(pa.scalar(RowKind.DELETE, pa.int8()), len(removed))
    removed = removed.set_column(removed.schema.get_field_index(KIND), KIND, deletes)
    return pa.concat_tables([removed, last.filter(pc.invert(pc.is_in(last[KIND], removals)))])


def _without_first_halves(rows: pa.Table) -> pa.Table:
    """An update that keeps its key removes nothing."""
    kinds, keys = rows[KIND].to_numpy(), rows["key"]
    is_half = (kinds[:-1] == RowKind.UPDATE_BEFORE) & (kinds[1:] == RowKind.UPDATE_AFTER)
    if len(rows) > 1:
        is_half &= pc.equal(keys[:-1], keys[1:]).to_numpy()
    return rows.filter(~np.append(is_half, False))


def _decoded(documents: pa.ChunkedArray) -> list[Document]:
    return bson.decode_all(b"".join(documents.to_pylist()), _CODEC)


def _matching(key: Document) -> Document:
    """A filter for a key. With `$eq`, a value is never taken for an operator or a pattern."""
    return {name: {"$eq": value} for name, value in key.items()}


def refuse_known_ids(collection: Collection[Any], start: int, rows: pa.Table) -> None:
    """Raise if the collection has the `_id` of one of the rows that begin at number `start`."""
    ids = [document[ID] for document in _decoded(rows["document"])]
    if known := collection.find_one({ID: {"$in": ids}}, {ID: 1}):
        index = ids.index(known[ID]) if known[ID] in ids else 0  # a collation can match another spelling
        raise _refusal(start + index, {"code": _DUPLICATE, "keyPattern": {ID: 1}})


class _Versions:
    """The last version of each of some keys in a history, as the changes so far have left it."""

    def __init__(
        self,
        collection: Collection[Any],
        key: Sequence[str],
        keys: Sequence[Document],
        session: ClientSession | None,
    ) -> None:
        self._key = key
        if len(key) == 1:
            wanted: Document = {key[0]: {"$in": [one[key[0]] for one in keys]}}
        else:
            wanted = {"$or": list(map(_matching, keys))}
        pipeline = [
            {"$match": wanted},
            {
                "$group": {
                    ID: [f"${name}" for name in key],
                    "last": {"$top": {"sortBy": {VALID_FROM: -1}, "output": "$$ROOT"}},
                }
            },
        ]
        found = (
            group["last"] for group in collection.with_options(_CODEC).aggregate(pipeline, session=session)
        )
        self._last = {self._name_of(version): version for version in found}

    def _name_of(self, document: Document) -> str:
        """Text for a key, which is the same for a number of either width."""
        values = bson.decode(bson.encode({name: document[name] for name in self._key}), _CODEC).values()
        return repr([int(value) if type(value) is bson.Int64 else value for value in values])

    def change(self, key: Document, encoded: bytes | None, time: int) -> Iterator[_Write]:
        """The writes for a row's new values, or for its removal. One that comes as it was has none."""
        name = self._name_of(key)
        document = None if encoded is None else bson.decode(encoded, _CODEC)
        if last := self._last.get(name):
            is_current = last.get(VALID_TO) is None
            if is_current and document and _are_alike(last, document):
                return
            time = max(time, int(last[VALID_FROM]) + 1 if is_current else int(last[VALID_TO]) + 1)
            if is_current:
                last[VALID_TO] = DatetimeMS(time)
                yield UpdateMany({**_matching(key), VALID_TO: None}, {"$set": {VALID_TO: last[VALID_TO]}})
        if document:
            self._last[name] = {**document, VALID_FROM: DatetimeMS(time), VALID_TO: None}
            yield InsertOne(dict(self._last[name]))


def _are_alike(version: Document, document: Document) -> bool:
    """A missing field is as NULL. The texts are compared too, since a NaN does not equal itself."""
    own = (ID, VALID_FROM, VALID_TO)
    held, given = (
        {name: value for name, value in sorted(one.items()) if value is not None and name not in own}
        for one in (version, document)
    )
    return held == given or repr(held) == repr(given)
