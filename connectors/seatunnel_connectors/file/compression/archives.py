"""The files inside zip and tar archives. Their names are only ever labels: nothing is unpacked under them."""

from __future__ import annotations

import errno
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Self

from seatunnel_connectors.formats.files.base import Input
from seatunnel_connectors.formats.files.streams import (
    check_expansion,
    chunks_of,
    open_seekable,
    scratch_file,
    stream_of,
)
from seatunnel_core.api import DataError


def zip_members(archive: Input, size: int, wanted: Callable[[str], bool]) -> Iterator[Input]:
    """The files in a zip archive of `size` bytes whose names are `wanted`."""
    with _reading(archive, "zip"), open_seekable(archive) as stream, zipfile.ZipFile(stream) as listing:
        members = [member for member in listing.infolist() if not member.is_dir() and wanted(member.filename)]
        # The library reads no more than a member says that it holds.
        check_expansion(archive, size, sum(member.file_size for member in members))

        def chunks(member: zipfile.ZipInfo) -> Generator[bytes, None, None]:
            if member.flag_bits & 1:
                raise DataError(f"{archive} has a password. Pack it again without one.")
            with _reading(archive, "zip"), listing.open(member) as content:
                yield from iter(partial(content.read, 1 << 20), b"")

        for member in members:
            yield _member(archive, member.filename, partial(chunks, member))


def tar_members(archive: Input, size: int, wanted: Callable[[str], bool]) -> Iterator[Input]:
    """The files in a tar archive of `size` bytes whose names are `wanted`.

    It can only be read forwards, so each member waits in a scratch file until the next is taken.
    """
    total = 0
    with _reading(archive, "tar"), archive.open() as stream:
        with tarfile.open(fileobj=stream, mode="r|", tarinfo=_WholeHeader) as listing:
            for member in listing:
                total += member.size
                check_expansion(archive, size, total)
                if member.isdir() or not wanted(member.name):
                    continue
                if not member.isfile() or not (content := listing.extractfile(member)):
                    raise DataError(
                        f"{member.name} in {archive} is a link or a device. Pack the file itself."
                    )
                with scratch_file() as copy:
                    shutil.copyfileobj(content, copy, 1 << 20)
                    yield _member(archive, member.name, partial(chunks_of, copy))
        while stream.read(1 << 20):
            pass  # a compressed file's checksum is at its end


class _WholeHeader(tarfile.TarInfo):
    """A tar header that raises for damage, which the library would take for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None


def _member(archive: Input, name: str, chunks: Callable[[], Generator[bytes, None, None]]) -> Input:
    return Input(f"{archive}:{name}", name.removeprefix("./"), lambda: stream_of(chunks()))


@contextmanager
def _reading(archive: Input, kind: str) -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile,
        tarfile.TarError,
        zlib.error,
        lzma.LZMAError,
        EOFError,
        NotImplementedError,
        ValueError,
        OSError,
    ) as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):
            raise  # a fault of the disk, not of the archive
        reason = f"{archive} is not a whole {kind} archive ({error})"
        raise DataError(f"{reason}. Replace it, or correct archive_compress_codec.") from None
