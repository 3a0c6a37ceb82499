"""Connects to MongoDB, names its collections, and turns the driver's errors into ours."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias, cast
from urllib.parse import quote

from bson import Code, CodecOptions, DatetimeConversion, decode_all
from bson.codec_options import TypeDecoder, TypeRegistry
from bson.errors import InvalidBSON
from pymongo import MongoClient, errors
from pymongo.collection import Collection
from pymongo.command_cursor import RawBatchCommandCursor
from pymongo.cursor import RawBatchCursor

from seatunnel_connectors.mongodb.extended_json import Script
from seatunnel_core.api import ConfigError, DataError, Dataset, SeaTunnelError, TableId, TransientError
from seatunnel_core.kit.messages import suggest

Document: TypeAlias = dict[str, Any]
Client: TypeAlias = MongoClient[Document]


class _CodeDecoder(TypeDecoder):
    bson_type = Code

    def transform_bson(self, value: Code) -> Script:
        return Script(value)


CODEC: CodecOptions[Document] = CodecOptions(
    # With these, no value fails to decode. One that Arrow cannot hold is then refused with its place.
    datetime_conversion=DatetimeConversion.DATETIME_AUTO,
    unicode_decode_error_handler="surrogateescape",
    type_registry=TypeRegistry([_CodeDecoder()]),
)
_URI = re.compile(r"(mongodb(?:\+srv)?)://(?:[^/?@]*@)?([^/?@]+)(?:/[^?@]*)?(?:\?(?:\w+=.*)?)?", re.DOTALL)
_DEFAULTS = {"serverSelectionTimeoutMS": 10_000, "appname": "seatunnel"}
_UNAUTHORIZED, _WRONG_LOGIN = 13, 18
# An election or a shutdown, a lock or a conflict, and a cursor that the server has dropped.
_PASSING = {
    6,
    7,
    24,
    43,
    89,
    91,
    112,
    133,
    134,
    175,
    189,
    237,
    251,
    262,
    9001,
    10107,
    11600,
    11602,
    13435,
    13436,
}


def hosts_of(uri: str, option: str) -> str:
    """The servers that a URI names, in a fixed order and with no credentials. It looks up no name."""
    if not (match := _URI.fullmatch(uri)):
        raise ConfigError(
            "write it as mongodb://user:password@host:27017, and escape a `@`, `/` or `%` in the password.",
            option=option,
        )
    return ",".join(sorted(host.removesuffix(":27017") for host in match[2].lower().split(",")))


def dataset_of(hosts: str, collection: TableId) -> Dataset:
    """A collection as an asset. A pattern stands for its database."""
    names = [name for name in (collection.database, collection.name) if name and "*" not in name]
    uri = "/".join([f"mongodb://{hosts}", *(quote(name, safe="") for name in names)])
    return Dataset(uri, ("mongodb", *names), ("mongodb",), table_name=".".join(names))


def connect(uri: str, **settings: Any) -> Client:
    """A client, which connects at its first use. The `settings` win over the URI's own."""
    defaults: dict[str, Any] = {
        name: value for name, value in _DEFAULTS.items() if f"{name.lower()}=" not in uri.lower()
    }
    try:
        with translated_errors():
            return MongoClient(uri, datetime_conversion=CODEC.datetime_conversion, **defaults | settings)
    except (ValueError, OSError) as error:
        raise ConfigError(f"the connection's settings are wrong: {error}") from None


def has_transactions(client: Client) -> bool:
    """Whether it reaches a replica set or a sharded cluster, which have change streams too."""
    if not client.nodes:
        client.admin.command("ping")
    servers = client.topology_description.known_servers
    return any(server.server_type_name != "Standalone" for server in servers)


def collection_of(client: Client, name: TableId) -> Collection[Document]:
    """The driver's handle of a collection, which need not exist."""
    return client.get_database(name.database, CODEC)[name.name]


def look_up(client: Client, name: TableId) -> Mapping[str, Any] | None:
    """What the server lists of a collection: its `type`, its `options` and its `info`. None if missing."""
    return next(client[str(name.database)].list_collections(filter={"name": name.name}), None)


def identity_of(listed: Mapping[str, Any] | None) -> str | None:
    """The UUID of a collection that `look_up` has given. It outlasts a rename, but not a drop."""
    return bytes(listed["info"]["uuid"]).hex() if listed and "uuid" in listed["info"] else None


def list_names(client: Client, database: str, only_type: str | None = None) -> list[str]:
    """A database's collections and views. A user with rights to only some may ask, and is told of those."""
    listed = client[database].list_collections(nameOnly=True, authorizedCollections=True)
    return sorted(one["name"] for one in listed if only_type in (None, one["type"]))


def no_collection(client: Client, name: TableId) -> ConfigError:
    """The error for a collection that is not there."""
    hint = suggest(name.name, list_names(client, str(name.database)))
    hint = hint or " Check its name, its database and the user's privileges."
    return ConfigError(f"there is no collection {name}.{hint}", option="collection")


def decoded(cursor: RawBatchCursor[Document] | RawBatchCommandCursor[Document]) -> Iterator[list[Document]]:
    """The documents of each reply. The server keeps one to 16 MB, which bounds the memory that they take."""
    with cursor:
        for raw in cursor:
            if documents := decode_all(cast(bytes, raw), CODEC):
                yield documents


@contextmanager
def translated_errors() -> Iterator[None]:
    """Raise the driver's errors as ours."""
    try:
        yield
    except errors.PyMongoError as error:
        raise _translate(error) from None
    except InvalidBSON:
        raise DataError(
            "MongoDB has given a document that is not valid BSON. Correct or remove it."
        ) from None


def _translate(error: errors.PyMongoError) -> SeaTunnelError:
    if isinstance(error, errors.ConnectionFailure):
        cause = re.split(r" \(configured timeouts|, Timeout: |, full error", str(error))[0]
        return TransientError(f"MongoDB cannot be reached: {cause}")
    if not isinstance(error, errors.OperationFailure):
        return ConfigError(f"MongoDB cannot be used so: {error}")
    # The error as a whole would quote the documents at fault.
    details = error.details or {}
    said = str(details.get("errmsg", details.get("writeConcernErrors", "no reason"))).partition(" { ")[0]
    if error.code == _WRONG_LOGIN:
        return ConfigError("MongoDB refuses the login. Check the user, the password and authSource.")
    if error.code == _UNAUTHORIZED:
        return ConfigError(f"MongoDB says: {said}. Give a user who has that right.")
    is_unconfirmed = isinstance(error, errors.WriteConcernError) or details.get("writeConcernErrors")
    if error.code in _PASSING or is_unconfirmed or error.has_error_label("TransientTransactionError"):
        return TransientError(f"MongoDB says: {said}")
    return DataError(f"MongoDB says: {said}")
