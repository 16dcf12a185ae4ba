"""Talk to SMTP and IMAP servers, within a limit of time and of size.

A mail has certainly not gone if the server refused it up to DATA, or answered the message with 550
to 554. After a hang-up, silence or any other refusal of the message, the outcome is not known.

The sent folder is opened read-only, because a copy that the gate filed would prove nothing.
"""

import base64
import imaplib
import io
import re
import smtplib
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from os import PathLike
from typing import Any, ClassVar, Literal

from sayso.connectors.network.oauth import OAuth
from sayso.tools.context import Declined, NotSent
from sayso.values.errors import ConfigError
from sayso.values.hosts import LOOPBACK

# A server may scan a message before it answers (RFC 5321, 4.5.3.2.6), and may deliver it even if
# the client has hung up by then.
AFTER_THE_MESSAGE_SECONDS = 600.0

_MOST_SMTP_BYTES = 256 * 1024
_MOST_IMAP_BYTES = 16 * 1024 * 1024
_MOST_COPIES = 10
_CHUNK_BYTES = 16 * 1024


class UnexpectedReply(Exception):
    """Too large, malformed or inconclusive. It proves nothing, one way or the other."""


@dataclass(frozen=True)
class _Server:
    _PORTS: ClassVar[dict[str, int]]

    host: str
    port: int | None = field(default=None, kw_only=True)
    """The server's port. By default, the usual one."""
    user: str | None = field(default=None, kw_only=True)
    password: str | None = field(default=None, kw_only=True, repr=False)
    oauth: OAuth | None = field(default=None, kw_only=True, repr=False)
    """An `OAuth`, in place of `password`."""
    security: Literal["tls", "starttls", "plain"] = field(default="tls", kw_only=True)
    """Or `"starttls"`, or `"plain"`, which encrypts nothing."""
    ca_file: str | PathLike[str] | None = field(default=None, kw_only=True)
    """The certificates to trust. By default, the system's."""

    def __post_init__(self) -> None:
        kind = type(self).__name__
        if not re.fullmatch(r"[\w.-]+|[0-9A-Fa-f:]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*", self.host):
            raise ConfigError(f"{kind}: host is a name or an address, without a scheme or a port.")
        if self.port is not None and not (isinstance(self.port, int) and 0 < self.port < 65_536):
            raise ConfigError(f"{kind}: port must be a number from 1 to 65535.")
        if self.security not in self._PORTS:
            raise ConfigError(f'{kind}: security must be "tls", "starttls" or "plain".')
        if self.oauth and (self.password is not None):
            raise ConfigError(f"{kind}: oauth takes the place of a password.")
        if self.oauth and not self.user:
            raise ConfigError(f"{kind}: oauth needs the mailbox's address as user.")
        if self.oauth and self.security == "plain" and self.host not in LOOPBACK:
            raise ConfigError(
                f"{kind}: oauth needs TLS, or anyone on the way could take its token."
            )
        if not self.oauth and (self.user is None) != (self.password is None):
            raise ConfigError(f"{kind}: give both user and password, or neither.")
        if self.security != "plain":
            try:
                _ = self._tls
            except OSError:
                raise ConfigError(f"{kind}: ca_file is not a readable PEM certificate.") from None

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        # Left to themselves, smtplib and imaplib check no certificate.
        return ssl.create_default_context(cafile=self.ca_file and str(self.ca_file))


@dataclass(frozen=True)
class Smtp(_Server):
    """The server that takes the mail. `ca_file` replaces the system's trusted certificates."""

    _PORTS: ClassVar[dict[str, int]] = {"tls": 465, "starttls": 587, "plain": 25}

    def __post_init__(self) -> None:
        super().__post_init__()
        if not f"{self.user}{self.password}".isascii():
            raise ConfigError("Smtp: user and password must be ASCII.")


@dataclass(frozen=True)
class Imap(_Server):
    """As `Smtp`, with the `folder` in which the server itself files what it has sent."""

    _PORTS: ClassVar[dict[str, int]] = {"tls": 993, "starttls": 143, "plain": 143}

    folder: str = field(default="Sent", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.user is None:
            raise ConfigError("Imap: give a user and a password, or oauth.")


class _Line:
    """Stands in for the socket and the TLS context of smtplib and imaplib, to bound both.

    They time each read by itself, so a server that drips could hold a thread for ever.
    """

    def __init__(self, server: _Server, seconds: float, most_bytes: int) -> None:
        self._server, self._bytes_left = server, most_bytes
        self._deadline = time.monotonic() + seconds
        self._socket: socket.socket | None = None

    def wait_longer(self, seconds: float) -> None:
        self._deadline = max(self._deadline, time.monotonic() + seconds)

    def log_in_with_a_token(self, is_taken: Callable[[str], bool]) -> bool:
        """By XOAUTH2. A token can be revoked before it runs out, so a new one is tried too."""
        oauth = self._server.oauth
        assert oauth
        for _ in range(2):
            token = oauth.token(self._seconds_left())
            if is_taken(f"user={self._server.user}\x01auth=Bearer {token}\x01\x01"):
                return True
            oauth.forget(token)
        return False

    def connect(self) -> None:
        server = self._server
        address = server.host, server.port or server._PORTS[server.security]
        self._socket = socket.create_connection(address, self._seconds_left())
        if server.security == "tls":
            self.wrap_socket()

    def wrap_socket(self, sock: object = None, server_hostname: object = None) -> "_Line":
        server = self._server
        self._socket = server._tls.wrap_socket(self._timed(), server_hostname=server.host)
        return self

    def sendall(self, data: bytes) -> None:
        for start in range(0, len(data), _CHUNK_BYTES):
            self._timed().sendall(data[start : start + _CHUNK_BYTES])

    def recv(self, size: int) -> bytes:
        data = self._timed().recv(min(size, _CHUNK_BYTES))
        self._bytes_left -= len(data)
        if self._bytes_left < 0:
            raise UnexpectedReply
        return data

    def makefile(self, mode: str) -> "io.BufferedReader[_Reader]":
        return io.BufferedReader(_Reader(self))

    def shutdown(self, how: int) -> None:
        self.close()

    def close(self) -> None:
        if self._socket:
            self._socket.close()

    def _timed(self) -> socket.socket:
        assert self._socket
        self._socket.settimeout(self._seconds_left())
        return self._socket

    def _seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left


class _Reader(io.RawIOBase):
    def __init__(self, line: _Line) -> None:
        self._line = line

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._line.recv(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class _SmtpClient(smtplib.SMTP):
    _host = ""  # STARTTLS reads it, and Python 3.14 sets it only when smtplib itself connects


def submit(server: Smtp, sender: str, to: str, message: bytes, seconds: float) -> None:
    """Hand over one message, whose lines end in CRLF. Until its last dot nothing can be sent."""
    client = _SmtpClient(local_hostname=sender.rpartition("@")[2])
    with closing(_Line(server, seconds, _MOST_SMTP_BYTES)) as line:
        try:
            _greet(client, line, server)
            _expect("the sender", client.docmd("MAIL", f"FROM:<{sender}>"), 250)
            _expect("the recipient", client.docmd("RCPT", f"TO:<{to}>"), 250, 251)
            _expect("DATA", client.docmd("DATA"), 354)
        except (OSError, ValueError, UnexpectedReply) as error:
            raise NotSent(_trouble(error)) from None
        line.sendall(re.sub(rb"(?m)^\.", b"..", message) + b".\r\n")
        line.wait_longer(AFTER_THE_MESSAGE_SECONDS)
        reply = client.getreply()
        with suppress(OSError):
            line.sendall(b"QUIT\r\n")
    # A 4xx or a 500 here may come from a relay or a filter after the message has gone on.
    if reply[0] != 250 and not 550 <= reply[0] <= 554:
        raise UnexpectedReply
    _expect("the message", reply, 250)


def _greet(client: smtplib.SMTP, line: Any, server: Smtp) -> None:
    line.connect()
    client.sock = line
    _expect("the connection", client.getreply(), 220)
    client.ehlo_or_helo_if_needed()
    if server.security == "starttls":
        client.starttls(context=line)
        client.ehlo_or_helo_if_needed()
    if server.user is not None and server.password is not None:
        client.login(server.user, server.password)
    if server.oauth and "XOAUTH2" not in client.esmtp_features.get("auth", "").upper().split():
        raise NotSent("the mail server offers no login by OAuth (XOAUTH2)")
    if server.oauth and not line.log_in_with_a_token(partial(_smtp_takes, client)):
        raise smtplib.SMTPAuthenticationError(535, b"")


def _smtp_takes(client: smtplib.SMTP, login: str) -> bool:
    # On a line of its own, because a token is longer than a command may be (RFC 4954, 4).
    code, _ = client.docmd("AUTH", "XOAUTH2")
    if code == 334:
        code, _ = client.docmd(base64.b64encode(login.encode()).decode())
    if code == 334:  # Gmail first says why it will refuse, and waits for an empty line
        code, _ = client.docmd("")
    if 400 <= code < 500:  # the token may well be good
        raise smtplib.SMTPAuthenticationError(code, b"")
    return code == 235


def _expect(what: str, reply: tuple[int, bytes], *good: int) -> None:
    code, text = reply
    if 400 <= code < 600:
        words = " ".join(text[:300].decode(errors="replace").split())
        raise Declined(f"the mail server refused {what} ({code} {words})")
    if code not in good:
        raise UnexpectedReply


def _trouble(error: Exception) -> str:
    """In our own words: the server's may repeat the login."""
    if isinstance(error, smtplib.SMTPAuthenticationError) and 400 <= error.smtp_code < 500:
        return "the mail server cannot check a login just now"
    causes: dict[Any, str] = {
        ssl.SSLCertVerificationError: "the mail server's certificate is not trusted for its name",
        ssl.SSLError: "TLS could not be set up; check the port and the security setting",
        smtplib.SMTPAuthenticationError: "the mail server refused the login",
        smtplib.SMTPNotSupportedError: "the mail server does not offer STARTTLS, or no login",
        smtplib.SMTPServerDisconnected: "the mail server hung up or fell silent before the message",
        (smtplib.SMTPException, ValueError, UnexpectedReply): "the mail server answered oddly",
    }
    known = (cause for kinds, cause in causes.items() if isinstance(error, kinds))
    return next(known, "no connection to the mail server could be made")


class _ImapClient(imaplib.IMAP4):
    def __init__(self, line: _Line) -> None:
        self._line = line
        super().__init__()

    def _create_socket(self, timeout: object) -> _Line:
        self._line.connect()
        return self._line


def search(server: Imap, message_id: str, seconds: float) -> dict[str, bytes]:
    """The messages whose Message-ID contains this one, by UID. It changes nothing there."""
    with closing(_Line(server, seconds, _MOST_IMAP_BYTES)) as line:
        try:
            client = _open_folder(line, server)
            found = {uid: _fetch(client, uid) for uid in _uids(client, message_id)}
        except imaplib.IMAP4.abort:
            raise NotSent("the IMAP server hung up or answered oddly") from None
        with suppress(OSError):
            line.sendall(b"end LOGOUT\r\n")
    return found


def _open_folder(line: Any, server: Imap) -> imaplib.IMAP4:
    client = _ImapClient(line)
    if server.security == "starttls":
        if "STARTTLS" not in client.capabilities:
            raise NotSent("the IMAP server does not offer STARTTLS")
        client.starttls(line)
    if not (
        line.log_in_with_a_token(partial(_imap_takes, client, "XOAUTH2"))
        if server.oauth
        else _imap_takes(client, "PLAIN", f"\0{server.user}\0{server.password}")
    ):
        raise Declined("the IMAP login failed")
    if client.select(_folder_name(server.folder), readonly=True)[0] != "OK":
        raise Declined(f"the IMAP folder {server.folder} cannot be opened")
    return client


def _imap_takes(client: imaplib.IMAP4, mechanism: str, login: str) -> bool:
    answers = iter([login.encode()])  # a second challenge is a refusal, and gets an empty line
    try:
        client.authenticate(mechanism, lambda _: next(answers, b""))
    except client.abort:  # a kind of `error` that says nothing about the login
        raise
    except client.error as error:
        if str(error).upper().startswith("[UNAVAILABLE]"):  # RFC 5530
            raise NotSent("the IMAP server cannot check a login just now") from None
        return False
    return True


def _uids(client: imaplib.IMAP4, message_id: str) -> list[str]:
    status, lists = client.uid("SEARCH", "HEADER", "Message-ID", f'"{message_id}"')
    # Without a SEARCH line there is no answer; an empty one says that nothing matched.
    if status != "OK" or None in lists:
        raise UnexpectedReply
    uids = list(dict.fromkeys(b" ".join(lists).split()))
    if len(uids) > _MOST_COPIES or not all(uid.isdigit() for uid in uids):
        raise UnexpectedReply
    return [uid.decode() for uid in uids]


def _fetch(client: imaplib.IMAP4, uid: str) -> bytes:
    status, parts = client.uid("FETCH", uid, "(BODY.PEEK[])")
    bodies: list[bytes] = [part[1] for part in parts if isinstance(part, tuple)]
    if status != "OK" or len(bodies) != 1:
        raise UnexpectedReply
    return bodies[0]


def _folder_name(name: str) -> str:
    """Quoted, and in IMAP's own kind of UTF-7 (RFC 3501, 5.1.3)."""

    def shifted(run: re.Match[str]) -> str:
        return "&" + base64.b64encode(run[0].encode("utf-16-be"), b"+,").decode().rstrip("=") + "-"

    seven_bit = re.sub(r"[^ -~]+", shifted, name.replace("&", "&-"))
    return '"' + re.sub(r'["\\]', r"\\\g<0>", seven_bit) + '"'
