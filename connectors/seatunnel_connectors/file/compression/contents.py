"""What one stored file holds for a format to read: itself, itself unpacked, or the members of an archive."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

from seatunnel_connectors.file.compression.codecs import open_unpacked
from seatunnel_connectors.file.options import FileTableOptions
from seatunnel_connectors.formats.files.base import Input, log
from seatunnel_connectors.formats.files.registry import FileFormat, file_format

_ARCHIVE = re.compile(r"\.(?:(zip)|tgz|tar(\.(gz|bz2|xz|zst))?)$", re.IGNORECASE)


def archive_kind(name: str, options: FileTableOptions) -> str | None:
    """The kind of archive that a file is: `zip`, `tar`, or None for a single file."""
    chosen = options.archive_compress_codec
    if chosen is None and options.file_format_type != "binary" and (named := _ARCHIVE.search(name)):
        return "zip" if named[1] else "tar"
    return {"zip": "zip", "tar": "tar", "tar_gz": "tar"}.get(chosen or "")


def contents(stored: Input, size: int, options: FileTableOptions, format_name: FileFormat) -> Iterator[Input]:
    """The contents of a stored file of `size` bytes. Each can be opened until the next is taken."""
    kind, codec = archive_kind(stored.name, options), options.compress_codec
    if kind or file_format(format_name).own_codecs is not None:
        codec = "none" if format_name == "binary" and not kind else None
    codec = "gzip" if options.archive_compress_codec == "gz" else codec
    unpacked = replace(stored, open=partial(open_unpacked, stored.open, stored.name, size, codec))
    if kind is None:
        yield unpacked
        return
    from seatunnel_connectors.file.compression.archives import tar_members, zip_members

    def wanted(name: str) -> bool:
        path, extensions = PurePosixPath(name), file_format(format_name).extensions
        if path.name.startswith((".", "~$")) or "__MACOSX" in path.parts:
            return False
        fits = not extensions or path.suffix[1:].lower() in extensions
        if not fits:
            log.warning(
                "%r in %s is not read, since its name does not end in .%s", name, stored, extensions[0]
            )
        return fits

    yield from (zip_members if kind == "zip" else tar_members)(unpacked, size, wanted)
