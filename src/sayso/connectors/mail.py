"""Plain-text mail over SMTP, read back over IMAP where the server keeps a sent record."""

import base64
import email.policy
import email.quoprimime
import email.utils
import re
import unicodedata
from collections.abc import Callable, Sequence
from email.headerregistry import Address
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from sayso.connectors import _mail_servers
from sayso.connectors._mail_servers import Imap, Smtp, UnexpectedReply
from sayso.kernel.evidence import Effect
from sayso.tools.builds import Revision
from sayso.tools.context import Attempt
from sayso.tools.options import length_seconds
from sayso.tools.tool import Tool
from sayso.tools.toolset import Toolset
from sayso.values.errors import ConfigError

__all__ = ["Imap", "Smtp", "messages"]

# Narrower than RFC 5322: no quotes or comments, no % or ! routes, and no ? to open an encoded word.
_ATOM = r"[A-Za-z0-9_+'=&#$*~-]+"
_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_ADDRESS = re.compile(rf"{_ATOM}(?:\.{_ATOM})*@{_LABEL}(?:\.{_LABEL})*")

_PLAIN_SUBJECT = re.compile(r"(?!.*=\?)[ -~]{1,69}")
_WORD_LETTERS = 9  # at four bytes each, an encoded word still fits a header's first line


def _one_address(text: str) -> str:
    if not _ADDRESS.fullmatch(text):
        raise ValueError("must be one bare ASCII address, such as name@example.com")
    name, _, domain = text.partition("@")
    return f"{name}@{domain.lower()}"


def _one_line(text: str) -> str:
    if any(unicodedata.category(letter) in ("Cc", "Zl", "Zp") for letter in text):
        raise ValueError("must be one line, without control characters")
    if not text.strip():
        raise ValueError("must not be blank")
    return text.strip()


def _lines(text: str) -> str:
    """Mail keeps neither the kind of line end nor how many of them close a text."""
    return re.sub(r"\r\n?", "\n", text).rstrip("\n")


_Recipient = Annotated[str, Field(max_length=254), AfterValidator(_one_address)]
_Subject = Annotated[str, Field(max_length=500), AfterValidator(_one_line)]
_Body = Annotated[str, Field(max_length=100_000), AfterValidator(_lines)]


def messages(
    toolset: Toolset,
    *,
    sender: str,
    smtp: Smtp,
    sent: Imap | None,
    name: str = "send_email",
    target: Callable[..., Any] | None = None,
    effect: Sequence[str] | None = None,
    confirms: Sequence[str] | None = None,
    lag: str | None = "5m",
    timeout: str = "30s",
    manual: str = "Send the message from a mail program.",
) -> Tool:
    """Declare the tool `name(to, subject, body)`, which sends one message to one address.

    sender: "support@example.com", or "Support <support@example.com>".
    sent: where the server itself files sent mail. With None, a send ends `unverified`.
    target, effect: as for `Toolset.write`.
    confirms, lag: as for `Tool.readback`.
    """
    author, table = _author(name, sender), f"{name}_sent"
    # Ends before the gate stops waiting, so that "not sent" is heard as that.
    seconds = length_seconds(name, "timeout", timeout) * 0.8

    def message_id(ctx: Attempt) -> str:
        return f"<{ctx.operation_id}@{author.domain}>"

    @toolset.write(
        name=name,
        says="Send a mail to {to}, about {subject}",
        target=target,
        writes=[table],
        copies=[],
        authority={"to": "recipient"},
        outside=True,
        effect=effect,
        irreversible=True,
        blind=sent is None,
        timeout=timeout,
        manual=manual,
        code=[Revision("mail.helpers"), Revision("mail.servers")],
    )
    @Revision("mail.write")
    def send(ctx: Attempt, to: _Recipient, subject: _Subject, body: _Body) -> dict[str, str]:
        """Send a plain-text mail to one address. It cannot be called back."""
        message = _compose(author, to, subject, body, message_id(ctx))
        _mail_servers.submit(smtp, author.addr_spec, to, message, seconds)
        return {"message_id": message_id(ctx)}

    if sent is not None:

        @send.readback(reads=[table], confirms=confirms, lag=lag)
        @Revision("mail.readback")
        def filed(ctx: Attempt) -> list[Effect]:
            copies = _mail_servers.search(sent, message_id(ctx), seconds)
            return [
                Effect(_read(copy, message_id(ctx)), operation_id=ctx.operation_id, id=uid)
                for uid, copy in copies.items()
            ]

    return send


def _author(name: str, sender: str) -> Address:
    parts = re.fullmatch(r"(?:([^<>]*)<([^<>]*)>|([^<>]*))", sender)
    try:
        if parts is None or "=?" in sender:
            raise ValueError
        label = (parts[1] or "").strip().strip('"')
        return Address(
            label and _one_line(label), addr_spec=_one_address(parts[2] or parts[3] or "")
        )
    except ValueError:
        example = "Support <support@example.com>"
        raise ConfigError(f"{name}: sender must be one address, such as {example}.") from None


def _compose(author: Address, to: str, subject: str, body: str, message_id: str) -> bytes:
    """All ASCII. EmailMessage would decode a subject that looks encoded, line ends included."""
    text = (body + "\n").encode().decode("latin-1")
    lines = [
        f"From: {email.utils.formataddr((author.display_name, author.addr_spec))}",
        f"To: {to}",
        f"Subject: {_encoded(subject)}",
        f"Date: {email.utils.formatdate(usegmt=True)}",
        f"Message-ID: {message_id}",
        "MIME-Version: 1.0",
        "Content-Type: text/plain; charset=utf-8",
        "Content-Transfer-Encoding: quoted-printable",
        "",
        email.quoprimime.body_encode(text),
    ]
    return "\n".join(lines).replace("\n", "\r\n").encode("ascii")


def _encoded(subject: str) -> str:
    if _PLAIN_SUBJECT.fullmatch(subject):
        return subject
    words = (subject[at : at + _WORD_LETTERS] for at in range(0, len(subject), _WORD_LETTERS))
    return "\n ".join(f"=?utf-8?b?{base64.b64encode(word.encode()).decode()}?=" for word in words)


def _read(copy: bytes, message_id: str) -> dict[str, str]:
    message = email.message_from_bytes(copy, policy=email.policy.default)
    if [str(each).strip() for each in message.get_all("Message-ID", [])] != [message_id]:
        raise UnexpectedReply
    fields = [each for name in ("To", "Cc", "Bcc") for each in message.get_all(name, [])]
    text = message.get_body(("plain",))
    return {
        "to": ", ".join(address.addr_spec for field in fields for address in field.addresses),
        "subject": ", ".join(message.get_all("Subject", [])),
        "body": _lines(text.get_content()) if text is not None else "",
    }
