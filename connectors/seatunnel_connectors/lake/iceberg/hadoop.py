"""The `hadoop` catalog, which pyiceberg lacks: a table is a folder, and a commit its next numbered file."""

from __future__ import annotations

import re
import uuid
from contextlib import suppress
from typing import Any

from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import CommitFailedException, NoSuchTableError, TableAlreadyExistsError
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.metadata import TableMetadata, new_table_metadata
from pyiceberg.table.update import update_table_metadata

from seatunnel_connectors.lake.iceberg.files import TableFiles, access_to
from seatunnel_connectors.lake.paths import local_path
from seatunnel_connectors.lake.storage import create_exclusively

_HINT = "version-hint.text"
_VERSION = re.compile(r"v(\d+)(?:\.gz)?\.metadata\.json$")


class HadoopCatalog(NoopCatalog):  # type: ignore[misc]
    """Loads, creates and commits to tables, as Java's HadoopCatalog does. It can do nothing else."""

    def __init__(self, name: str, **properties: str) -> None:
        super().__init__(name, **properties)
        self._io = TableFiles(properties)
        self._access = access_to(properties["warehouse"], properties)

    def load_table(self, identifier: Any) -> Table:
        folder = self._folder(identifier)
        while path := self._latest(folder):
            with suppress(FileNotFoundError):  # many commits have come since, and have deleted it
                metadata = FromInputFile.table_metadata(self._io.new_input(path))
                return Table(identifier, metadata, path, self._io, self)
        raise NoSuchTableError(identifier)

    def create_namespace_if_not_exists(self, namespace: Any, properties: Any = None) -> None:
        """A namespace is only a folder."""

    def create_table(self, identifier: Any, schema: Any, *arguments: Any, **named: Any) -> Table:
        folder = self._folder(identifier)
        metadata = new_table_metadata(
            schema,
            named["partition_spec"],
            named["sort_order"],
            folder.removesuffix("/metadata"),
            named["properties"],
        )
        if self._latest(folder) or not self._create(folder, 1, metadata):
            raise TableAlreadyExistsError(identifier)
        self._write_hint(folder, 1)
        return self.load_table(identifier)

    def commit_table(self, table: Table, requirements: Any, updates: Any) -> CommitTableResponse:
        current, folder = self.load_table(table.name()), self._folder(table.name())
        for requirement in requirements:
            requirement.validate(current.metadata)
        metadata = update_table_metadata(
            current.metadata, updates, metadata_location=current.metadata_location
        )
        version = _number(current.metadata_location) + 1
        path = self._create(folder, version, metadata)
        # Old files are deleted in order. So if ours is gone, the next may have been taken and deleted too.
        if path and not self._exists(current.metadata_location):
            self._io.delete(path)
            path = None
        if not path:
            raise CommitFailedException(f"another writer has made version {version}")
        self._write_hint(folder, version)
        return CommitTableResponse.model_construct(metadata=metadata, metadata_location=path)

    def _folder(self, identifier: Any) -> str:
        return "/".join([self.properties["warehouse"], *identifier, "metadata"])

    def _exists(self, path: str) -> bool:
        return bool(self._io.new_input(path).exists())

    def _find(self, folder: str, version: int) -> str | None:
        names = (f"{folder}/v{version}{codec}.metadata.json" for codec in ("", ".gz"))
        return next(filter(self._exists, names), None)

    def _latest(self, folder: str) -> str | None:
        """The hint may be behind, or missing, if a writer was killed."""
        path = None
        with suppress(FileNotFoundError, ValueError), self._io.new_input(f"{folder}/{_HINT}").open() as hint:
            path = self._find(folder, int(hint.read()))
        path = path or self._find(folder, max(map(_number, self._list(folder)), default=0))
        while path and (later := self._find(folder, _number(path) + 1)):
            path = later
        return path

    def _list(self, folder: str) -> list[str]:
        from pyarrow.fs import FileSelector

        scheme, host, path = self._io.parse_location(folder)
        listed = self._io.fs_by_scheme(scheme, host).get_file_info(FileSelector(path, allow_not_found=True))
        return [found.base_name for found in listed if _VERSION.fullmatch(found.base_name)]

    def _create(self, folder: str, version: int, metadata: TableMetadata) -> str | None:
        """Write a version's file and return its path, unless it exists."""
        path = f"{folder}/v{version}.metadata.json"
        return path if create_exclusively(path, metadata.model_dump_json().encode(), self._access) else None

    def _write_hint(self, folder: str, version: int) -> None:
        if hint := local_path(f"{folder}/{_HINT}"):
            # Hadoop would check the new text against the checksum of the old.
            hint.with_name(f".{_HINT}.crc").unlink(missing_ok=True)
            draft = hint.with_name(f".{uuid.uuid4().hex}.tmp")
            draft.write_text(str(version))
            draft.replace(hint)
        else:
            with self._io.new_output(f"{folder}/{_HINT}").create(overwrite=True) as stream:
                stream.write(str(version).encode())


def _number(path: str) -> int:
    match = _VERSION.search(path)
    assert match, "only versions are listed"
    return int(match[1])
