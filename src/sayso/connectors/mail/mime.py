"""Addresses and text as mail can carry them, and a message to and from its bytes."""

import base64
import email.policy
import email.quoprimime
import email.utils
import re
import unicodedata
from email.headerregistry import Address

from sayso.connectors.mail.servers import UnexpectedReply
from sayso.values.errors import ConfigError

# Narrower than RFC 5322: no quotes or comments, no % or ! routes, and no ? to open an encoded word.
_ATOM = r"[A-Za-z0-9_+'=&#$*~-]+"
_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_ADDRESS = re.compile(rf"{_ATOM}(?:\.{_ATOM})*@{_LABEL}(?:\.{_LABEL})*")

_PLAIN_SUBJECT = re.compile(r"(?!.*=\?)[ -~]{1,69}")
_WORD_LETTERS = 9  # at four bytes each, an encoded word still fits a header's first line


def one_address(text: str) -> str:
    if not _ADDRESS.fullmatch(text):
        raise ValueError("must be one bare ASCII address, such as name@example.com")
    name, _, domain = text.partition("@")
    return f"{name}@{domain.lower()}"


def one_line(text: str) -> str:
    if any(unicodedata.category(letter) in ("Cc", "Zl", "Zp") for letter in text):
        raise ValueError("must be one line, without control characters")
    if not text.strip():
        raise ValueError("must not be blank")
    return text.strip()


def lines(text: str) -> str:
    """Mail keeps neither the kind of line end nor how many of them close a text."""
    return re.sub(r"\r\n?", "\n", text).rstrip("\n")


def author_of(name: str, sender: str) -> Address:
    parts = re.fullmatch(r"(?:([^<>]*)<([^<>]*)>|([^<>]*))", sender)
    try:
        if parts is None or "=?" in sender:
            raise ValueError
        label = (parts[1] or "").strip().strip('"')
        return Address(label and one_line(label), addr_spec=one_address(parts[2] or parts[3] or ""))
    except ValueError:
        example = "Support <support@example.com>"
        raise ConfigError(f"{name}: sender must be one address, such as {example}.") from None


def compose(author: Address, to: str, subject: str, body: str, message_id: str) -> bytes:
    """All ASCII. EmailMessage would decode a subject that looks encoded, line ends included."""
    text = (body + "\n").encode().decode("latin-1")
    parts = [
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
    return "\n".join(parts).replace("\n", "\r\n").encode("ascii")


def _encoded(subject: str) -> str:
    if _PLAIN_SUBJECT.fullmatch(subject):
        return subject
    words = (subject[at : at + _WORD_LETTERS] for at in range(0, len(subject), _WORD_LETTERS))
    return "\n ".join(f"=?utf-8?b?{base64.b64encode(word.encode()).decode()}?=" for word in words)


def read(copy: bytes, message_id: str) -> dict[str, str]:
    message = email.message_from_bytes(copy, policy=email.policy.default)
    if [str(each).strip() for each in message.get_all("Message-ID", [])] != [message_id]:
        raise UnexpectedReply
    fields = [each for name in ("To", "Cc", "Bcc") for each in message.get_all(name, [])]
    text = message.get_body(("plain",))
    return {
        "to": ", ".join(address.addr_spec for field in fields for address in field.addresses),
        "subject": ", ".join(message.get_all("Subject", [])),
        "body": lines(text.get_content()) if text is not None else "",
    }
