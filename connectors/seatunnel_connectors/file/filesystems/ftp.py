"""An FTP server as a filesystem, on Python's ftplib."""

from __future__ import annotations

import ftplib
import socket
import ssl
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any, BinaryIO, ClassVar, Literal

from seatunnel_connectors.file.filesystems.login import LoginFileSystem, LoginOptions
from seatunnel_connectors.file.filesystems.remote import Status
from seatunnel_connectors.formats.options import Encoding
from seatunnel_core.api import ConfigError, JobContext, option
from seatunnel_core.kit.options import TlsOptions

_CHUNK_BYTES = 1 << 20


class FtpOptions(TlsOptions, LoginOptions):
    """How to reach an FTP server and log in."""

    ignored: ClassVar[tuple[str, ...]] = ("remote_verification_enabled",)

    port: int = option(21, ge=1, le=65535, doc="Its port.")
    connection_mode: Literal["passive_local", "active_local"] = option(
        "passive_local", doc="Whether we open the data connections, or the server does."
    )
    control_encoding: Encoding = option("utf-8", doc="Of the files' names.")
    tls: bool = option(False, doc="Encrypt the login and the data, with `AUTH TLS`.")


class _Client(ftplib.FTP_TLS):
    """A connection to an FTP server. It is plain FTP until `auth` is called."""

    home = "/"
    has_mlst = False
    """Whether it lists folders in a form meant for programs."""

    def name(self, path: PurePath) -> str:
        """The path as the server is told it.

        It is absolute, so that no name starts with a space or a dash, whatever the current folder is.
        """
        return str(self.home / path)

    def makeport(self) -> socket.socket:
        """Listen for a data connection on one address only. ftplib's own method listens on all."""
        assert self.sock
        listener = socket.create_server((self.sock.getsockname()[0], 0), family=self.af)
        listener.settimeout(self.timeout)
        (self.sendport if self.af == socket.AF_INET else self.sendeprt)(*listener.getsockname()[:2])
        return listener

    def ntransfercmd(self, cmd: str, rest: int | str | None = None) -> tuple[socket.socket, int | None]:
        """Open a data connection in the control connection's TLS session, as many servers demand."""
        data, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        if isinstance(self.sock, ssl.SSLSocket):
            data = self.context.wrap_socket(data, server_hostname=self.host, session=self.sock.session)
        return data, size

    def receive(self, command: str, start: int = 0, length: int = -1) -> bytes:
        """Run a command and return its data: `length` bytes from `start`, or all of it."""
        with self.transfercmd(command, start or None) as data, data.makefile("rb") as stream:
            content = stream.read(length)
            is_cut = len(content) == length and bool(stream.read(1))
            if not is_cut and isinstance(data, ssl.SSLSocket):
                with suppress(OSError):
                    data.unwrap()
        # A server may call it a failure that we stopped listening.
        with suppress(ftplib.error_temp, ftplib.error_perm) if is_cut else nullcontext():
            if "failed to open" in (reply := self.voidresp()):  # vsftpd calls that an empty listing
                raise ftplib.error_perm(reply)
        return content

    def lines(self, command: str) -> list[str]:
        """Run a command and return its lines.

        A line feed by itself is a part of a name, unless the server ends its lines so.
        """
        text = self.receive(command).decode(self.encoding)
        return [line for line in text.split("\r\n" if "\r\n" in text else "\n") if line]


class FtpFileSystem(LoginFileSystem[_Client]):
    """The files on an FTP server, with or without TLS."""

    options_class = FtpOptions
    technology = "ftp"

    def __init__(self, options: FtpOptions, job: JobContext) -> None:
        super().__init__(options, job)
        self._options = options
        if {"\r", "\n"} & {*self._user, *(self._password or "")}:
            raise ConfigError("user or password holds a line break. Remove it.", option="user")
        if not options.tls and (options.tls_ca_path or options.tls_certificate_path):
            raise ConfigError("certificates are named, and TLS is off. Set tls = true.", option="tls")

    def _connect(self) -> _Client:
        options = self._options
        context = options.tls_context(self.job) if options.tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        ftp = _Client(context=context, timeout=options.timeout_seconds, encoding=options.control_encoding)
        try:
            ftp.connect(self._host, options.port)
            self._log_in(ftp)
        except BaseException:
            ftp.close()
            raise
        return ftp

    def _log_in(self, ftp: _Client) -> None:
        options = self._options
        try:
            if options.tls:
                ftp.auth()
        except ftplib.error_perm as error:
            message = f"{self.address} does not offer TLS ({error}). Turn it on there, or remove this option."
            raise ConfigError(message, option="tls") from None
        try:
            ftp.login(self._user, self._password or "", secure=False)
        except ftplib.error_perm as error:
            raise self._denied(error, "user and password, or set tls = true if it asks for that") from None
        if options.tls:
            ftp.prot_p()
        with suppress(ftplib.error_perm):
            ftp.has_mlst = " MLST" in ftp.sendcmd("FEAT").upper()
            if options.control_encoding == "utf-8":
                ftp.sendcmd("OPTS UTF8 ON")
        ftp.voidcmd("TYPE I")
        ftp.set_pasv(options.connection_mode == "passive_local")
        ftp.home = ftp.pwd() or "/"

    def _close(self, connection: _Client) -> None:
        connection.close()

    def _check_name(self, path: PurePath) -> None:
        if {"\r", "\n", "\0"} & set(str(path)):
            raise ConfigError(
                f"{self.label(path)!r} holds a line break or a NUL, which FTP cannot carry. Rename it.",
                option="path",
            )

    def _explain(self, error: Exception, path: PurePath) -> Exception:
        if isinstance(error, ssl.SSLCertVerificationError):
            return ConfigError(
                f"the certificate of {self._host} is not trusted ({error.verify_message}). "
                "Set tls_ca_path to a PEM file of its authority, and host to a name that it is for.",
                option="tls",
            )
        if isinstance(error, UnicodeError):
            message = f"a name at {self.label(path)} is not {self._options.control_encoding}."
            return ConfigError(f"{message} Set control_encoding.", option="control_encoding")
        if isinstance(error, ftplib.error_perm):
            return self._refused(error, path)
        if isinstance(error, ftplib.all_errors):
            return self._unreachable(error, "host, port and connection_mode")
        return error

    def _status(self, path: PurePath) -> Status | None:
        with self._session(path) as ftp:
            if ftp.has_mlst:
                if not (reply := _ask(ftp, "MLST", path)):
                    return None
                if status := _status_of(reply.split("\n")[1].lstrip().partition(" ")[0]):
                    return status
            return _probe(ftp, path)

    def _listing(self, folder: PurePath) -> dict[str, Status | None]:
        """A folder's names, each with its status if the listing gives one."""
        with self._session(folder) as ftp:
            try:
                ftp.cwd(ftp.name(folder))  # as an argument, some servers would take it for a pattern
                if ftp.has_mlst:
                    lines = [line.partition(" ") for line in ftp.lines("MLSD")]
                    return {
                        name: _status_of(facts)
                        for facts, _, name in lines
                        if _facts(facts).get("type") not in ("cdir", "pdir") and name not in (".", "..")
                    }
                return dict.fromkeys(_short_listing(ftp))
            except ftplib.error_perm as error:
                refusal = self._refused(error, folder)
        # One code stands for missing and for forbidden, so only the folder above can tell.
        if folder == folder.parent or folder.name in self._listing(folder.parent):
            raise refusal
        return {}

    def _names(self, folder: PurePath) -> Iterable[str]:
        return self._listing(folder)

    def _entries(self, folder: PurePath) -> dict[str, Status]:
        found, unknown = {}, []
        for name, status in self._listing(folder).items():
            if status is None and not name.startswith("."):
                with self._session(folder / name) as ftp:
                    if (status := _probe(ftp, folder / name)) is None:
                        unknown.append(name)
                    else:
                        status = status._replace(is_link=ftp.has_mlst)
            if status:
                found[name] = status
        if unknown:  # unless they have gone since, they cannot be read, and that must not pass in silence
            found |= dict.fromkeys(self._listing(folder).keys() & unknown, Status(False, []))
        return found

    def _read(self, path: PurePath, start: int, length: int) -> bytes:
        with self._session(path) as ftp:
            return ftp.receive(f"RETR {ftp.name(path)}", start, length)

    def _write(self, content: BinaryIO, path: PurePath) -> None:
        with self._session(path) as ftp:
            ftp.storbinary(f"STOR {ftp.name(path)}", content, _CHUNK_BYTES)

    def _rename(self, old: PurePath, new: PurePath, *, replace: bool) -> None:
        with self._session(new) as ftp:
            ftp.rename(ftp.name(old), ftp.name(new))

    def _remove_file(self, path: PurePath) -> None:
        with self._session(path) as ftp:
            ftp.delete(ftp.name(path))

    def _make_folder(self, folder: PurePath) -> None:
        with self._session(folder) as ftp:
            ftp.voidcmd(f"MKD {ftp.name(folder)}")

    def _remove_folder(self, folder: PurePath) -> None:
        with self._session(folder) as ftp:
            ftp.cwd(ftp.home)  # some servers keep the current folder
            ftp.rmd(ftp.name(folder))


def _ask(ftp: _Client, command: str, path: PurePath) -> str | None:
    """The reply to a command about a path. None if the server has no such file, or will not say."""
    try:
        return ftp.sendcmd(f"{command} {ftp.name(path)}")
    except ftplib.error_perm as error:
        if str(error).startswith("55"):
            return None
        raise


def _probe(ftp: _Client, path: PurePath) -> Status | None:
    if _ask(ftp, "CWD", path):
        return Status(True, [0, 0])
    if (size := _ask(ftp, "SIZE", path)) and (changed := _ask(ftp, "MDTM", path)):
        return Status(False, [int(size[4:]), _milliseconds(changed[4:])])
    return None


def _short_listing(ftp: _Client) -> set[str]:
    """The names in the current folder.

    Some servers show hidden ones only with `-a`, and others take that for a name.
    """
    try:
        names = set(ftp.lines("NLST"))
    except (ftplib.error_perm, ftplib.error_temp) as error:
        if "no files" not in str(error).lower():
            raise
        names = set()
    with suppress(ftplib.error_perm):
        names.update(name for name in ftp.lines("NLST -a") if name.startswith("."))
    return {name.rpartition("/")[2] for name in names} - {".", "..", ""}


def _facts(text: str) -> dict[str, Any]:
    return dict(fact.partition("=")[::2] for fact in text.lower().split(";"))


def _status_of(text: str) -> Status | None:
    """Parse the facts of an MLST line. None for a link, of which they say too little."""
    facts = _facts(text)
    if facts.get("type") in ("dir", "cdir", "pdir"):
        return Status(True, [0, 0])
    if facts.get("type") == "file" and "size" in facts and "modify" in facts:
        return Status(False, [int(facts["size"]), _milliseconds(facts["modify"])])
    return None


def _milliseconds(text: str) -> int:
    return 1000 * int(datetime.strptime(text[:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp())
