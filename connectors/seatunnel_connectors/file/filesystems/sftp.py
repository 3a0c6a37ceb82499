"""An SFTP server as a filesystem, on paramiko."""

from __future__ import annotations

import errno
import logging
import socket
import stat
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any, BinaryIO

import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey
from paramiko.sftp import CMD_EXTENDED, CMD_READ, CMD_STATUS, CMD_WRITE, int64
from pydantic import SecretStr

from seatunnel_connectors.file.filesystems.login import LoginFileSystem, LoginOptions
from seatunnel_connectors.file.filesystems.remote import Status
from seatunnel_core.api import ConfigError, JobContext, option

_PACKET_BYTES = 32 << 10  # the most that every server takes
_WINDOW_BYTES = 64 * _PACKET_BYTES
_KNOWN_HOSTS = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")

# With no handler, it prints a traceback for each fault that we report ourselves.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class SftpOptions(LoginOptions):
    """How to reach an SFTP server, trust it and log in."""

    port: int = option(22, ge=1, le=65535, doc="Its port.")
    keyfile: str | None = option(None, doc="A private key to log in with.")
    keyfile_passphrase: SecretStr | None = option(None, doc="If the key is encrypted.")
    host_key_fingerprint: str | None = option(
        None, pattern=r"^SHA256:\S+$", doc="Trust the host key with this fingerprint alone: `SHA256:...`."
    )
    known_hosts_path: str | None = option(
        None, doc="The trusted host keys. The default is OpenSSH's files, the user's and the system's."
    )
    verify_host_key: bool = option(True, doc="Refuse a server whose key is not trusted.")


class _Socket(socket.socket):
    """A socket that gives up on a server that takes nothing. paramiko would try to send for ever."""

    patience = 0.0

    def send(self, data: Any, flags: int = 0) -> int:
        deadline = time.monotonic() + self.patience
        while True:
            with suppress(TimeoutError):
                return super().send(data, flags)
            if time.monotonic() > deadline:
                raise ConnectionAbortedError("the server takes no more data")


class SftpFileSystem(LoginFileSystem[Any]):
    """The files on an SFTP server."""

    options_class = SftpOptions
    technology = "sftp"

    def __init__(self, options: SftpOptions, job: JobContext) -> None:
        super().__init__(options, job)
        self._options = options
        if not (options.password or options.keyfile):
            raise ConfigError("the option 'password' or 'keyfile' is required. Add one.")

    def _connect(self) -> Any:
        options, client = self._options, paramiko.SSHClient()
        client.set_missing_host_key_policy(self)
        if options.verify_host_key and not options.host_key_fingerprint:
            for entry in self._known_hosts():
                for name in entry.hostnames:
                    client.get_host_keys().add(name, entry.key.get_name(), entry.key)
        key = self._private_key()
        timeouts = dict.fromkeys(("timeout", "banner_timeout", "auth_timeout"), options.timeout_seconds)
        # paramiko has no deadline of its own for the start of SFTP.
        alarm = threading.Timer(options.timeout_seconds, client.close)
        alarm.daemon = True
        link = self._open_socket()
        try:
            client.connect(
                *(self._host, options.port, self._user, self._password, key),
                sock=link,
                allow_agent=False,
                look_for_keys=False,
                **timeouts,
            )
            alarm.start()
            sftp = client.open_sftp()
        except BaseException as error:
            is_up = (transport := client.get_transport()) and transport.is_active()
            client.close()
            link.close()
            # It calls a connection that is lost or silent during the login a failed login too.
            if isinstance(error, paramiko.AuthenticationException) and is_up and "timeout" not in str(error):
                raise self._denied(error, "user, and password or keyfile") from None
            raise
        finally:
            alarm.cancel()
        sftp.get_channel().settimeout(options.timeout_seconds)
        return sftp

    def _open_socket(self) -> _Socket:
        seconds = self._options.timeout_seconds
        link = _Socket(fileno=socket.create_connection((self._host, self._options.port), seconds).detach())
        link.settimeout(seconds)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.patience = seconds
        return link

    def _close(self, connection: Any) -> None:
        connection.get_channel().get_transport().close()

    def _private_key(self) -> Any:
        if not (name := self._options.keyfile):
            return None
        phrase = self._options.keyfile_passphrase
        try:
            return paramiko.PKey.from_path(
                self.job.resolve(name), phrase and phrase.get_secret_value().encode()
            )
        except (OSError, ValueError, TypeError, paramiko.SSHException, paramiko.UnknownKeyType) as error:
            message = f"keyfile is not a readable private key ({error}). Check it and keyfile_passphrase."
            raise ConfigError(message, option="keyfile") from None

    def _known_hosts(self) -> Iterator[Any]:
        """The trusted keys, parsed line by line: paramiko refuses a whole file for one line that it does not
        know.
        """
        chosen, lines = self._options.known_hosts_path, []
        for path in [self.job.resolve(chosen)] if chosen else [Path(p).expanduser() for p in _KNOWN_HOSTS]:
            try:
                lines += path.read_text(errors="replace").splitlines()
            except OSError as error:
                if chosen:
                    message = f"{path} cannot be read ({error.strerror}). Correct the path."
                    raise ConfigError(message, option="known_hosts_path") from None
        revoked = {word for line in lines if line.startswith("@revoked") for word in line.split()[3:4]}
        for line in lines:
            with suppress(paramiko.SSHException, InvalidHostKey, ValueError):
                entry = None if line.startswith(("#", "@")) else HostKeyEntry.from_line(line)
                if entry and entry.key.get_base64() not in revoked:
                    yield entry

    def missing_host_key(self, client: Any, name: str, key: Any) -> None:
        """Refuse an unknown host key unless the options trust it.

        paramiko asks before it sends a password.
        """
        pinned = self._options.host_key_fingerprint
        if self._options.verify_host_key and key.fingerprint != (pinned or "").rstrip("="):
            raise self._untrusted(key, "is not the trusted one" if pinned else "is not known")

    def _untrusted(self, key: Any, problem: str) -> ConfigError:
        return ConfigError(
            f"the host key of {self._host} {problem}. Ask the server's owner whether it is theirs. "
            f'If so, set host_key_fingerprint = "{key.fingerprint}", or put it in known_hosts.',
            option="host",
        )

    def _explain(self, error: Exception, path: PurePath) -> Exception:
        if isinstance(error, paramiko.BadHostKeyException):
            return self._untrusted(error.key, "is not the one in known_hosts")
        if isinstance(error, UnicodeError):
            return ConfigError(f"a name in {self.label(path)} is not UTF-8. Rename that file.", option="path")
        # The server's answers come as OSError, with one of these numbers or none. So does a closed channel.
        is_answer = isinstance(error, OSError) and error.errno in (None, errno.ENOENT, errno.EACCES)
        is_plain = type(error) in (OSError, FileNotFoundError, PermissionError)
        if is_answer and is_plain and str(error) != "Socket is closed":
            return self._refused(error, path)
        if isinstance(error, OSError | EOFError | paramiko.SSHException | paramiko.SFTPError):
            return self._unreachable(error, "host and port")
        return error

    def _status(self, path: PurePath) -> Status | None:
        with self._session(path) as sftp, suppress(FileNotFoundError):
            return _status_of(sftp.stat(str(path)))
        return None

    def _entries(self, folder: PurePath) -> dict[str, Status]:
        found = {}
        with self._session(folder) as sftp, suppress(FileNotFoundError):
            found = {entry.filename: _status_of(entry) for entry in sftp.listdir_attr(str(folder))}
            if not found:  # OpenSSH lists nothing in a folder that may be read but not entered
                sftp.stat(f"{folder}/.")
        for name in [name for name, status in found.items() if status.is_link and name[0] != "."]:
            found[name] = (self._status(folder / name) or Status(False, []))._replace(is_link=True)
        return found

    def _read(self, path: PurePath, start: int, length: int) -> bytes:
        data = bytearray()
        with self._session(path) as sftp, suppress(FileNotFoundError), sftp.open(str(path)) as file:
            while len(data) < length:
                offsets = range(len(data), min(length, len(data) + _WINDOW_BYTES), _PACKET_BYTES)
                requests = [
                    (CMD_READ, file.handle, int64(start + offset), min(_PACKET_BYTES, length - offset))
                    for offset in offsets
                ]
                for offset, reply in zip(offsets, _all_at_once(sftp, requests), strict=True):
                    if offset == len(data):  # after a short reply, the rest is asked for again
                        data += reply.get_string()
        return bytes(data)

    def _write(self, content: BinaryIO, path: PurePath) -> None:
        with self._session(path) as sftp, sftp.open(str(path), "w") as file:
            while data := content.read(_WINDOW_BYTES):
                start = content.tell() - len(data)
                requests = [
                    (CMD_WRITE, file.handle, int64(start + offset), data[offset : offset + _PACKET_BYTES])
                    for offset in range(0, len(data), _PACKET_BYTES)
                ]
                _all_at_once(sftp, requests)
            with suppress(OSError):  # not every server has it
                _all_at_once(sftp, [(CMD_EXTENDED, "fsync@openssh.com", file.handle)])

    def _rename(self, old: PurePath, new: PurePath, *, replace: bool) -> None:
        with self._session(new) as sftp:
            (sftp.posix_rename if replace else sftp.rename)(str(old), str(new))

    def _remove_file(self, path: PurePath) -> None:
        with self._session(path) as sftp:
            sftp.remove(str(path))

    def _make_folder(self, folder: PurePath) -> None:
        with self._session(folder) as sftp:
            sftp.mkdir(str(folder))

    def _remove_folder(self, folder: PurePath) -> None:
        with self._session(folder) as sftp, suppress(FileNotFoundError):
            sftp.rmdir(str(folder))


def _status_of(attributes: Any) -> Status:
    mode, stamp = attributes.st_mode or 0, [attributes.st_size, 1000 * (attributes.st_mtime or 0)]
    # Where a listing leaves these out, they are asked for as those of a link are.
    is_vague = not mode or stamp[0] is None
    return Status(stat.S_ISDIR(mode), [] if stamp[0] is None else stamp, is_vague or stat.S_ISLNK(mode))


class _Replies(dict[int, tuple[int, Any]]):
    """The replies to requests in flight, by number. paramiko delivers them to `_async_response`."""

    def _async_response(self, kind: int, reply: Any, number: int) -> None:
        self[number] = kind, reply


def _all_at_once(sftp: Any, requests: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Sends them all before it waits, and checks every reply.

    paramiko's own pipelining drops the errors of the last writes, and reads ahead on a thread that prints
    a traceback when the connection is lost.
    """
    replies = _Replies()
    numbers = [sftp._async_request(replies, *request) for request in requests]
    while len(replies) < len(numbers):
        sftp._read_response()
    for kind, reply in replies.values():
        if kind == CMD_STATUS:
            sftp._convert_status(reply)
    return [replies[number][1] for number in numbers]
