"""Ed25519 keys, signed notes and checkpoints, as c2sp.org/signed-note and /tlog-checkpoint."""

import hashlib
import re
import secrets
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from sayso.values.errors import SaysoError

_ED25519 = b"\x01"
_NOTE = re.compile(r"((?:[^\x00-\x1f]+\n)+)\n((?:\u2014 [^\s+]+ \S+\n){1,16})")
_CHECKPOINT = re.compile(r"(\S+)\n(0|[1-9][0-9]{0,17})\n(\S{44})\n")


class Unproven(SaysoError):
    """Evidence does not show what it claims."""

    code = "unproven"


def encode(data: bytes) -> str:
    return b64encode(data).decode()


def decode(text: str) -> bytes:
    """Only the one spelling: base64's spare bits would let a changed character pass."""
    data = b64decode(text, validate=True)
    if encode(data) != text:
        raise ValueError("is not base64")
    return data


@dataclass(frozen=True)
class PublicKey:
    name: str
    raw: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        name, _, material = text.split("+", 2)
        key = cls(name, decode(material)[1:])
        if len(key.raw) != 32 or str(key) != text:
            raise ValueError("is not a public key")
        return key

    @cached_property
    def id(self) -> bytes:
        return hashlib.sha256(f"{self.name}\n".encode() + _ED25519 + self.raw).digest()[:4]

    @property
    def label(self) -> str:
        return f"{self.name}+{self.id.hex()}"

    def __str__(self) -> str:
        return f"{self.label}+{encode(_ED25519 + self.raw)}"


class PrivateKey:
    def __init__(self, seed: bytes, name: str = "sayso") -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.public = PublicKey(name, self._key.public_key().public_bytes_raw())

    @classmethod
    def new(cls) -> Self:
        return cls(secrets.token_bytes(32))

    @classmethod
    def parse(cls, secret: str) -> Self:
        return cls(decode(secret))

    @property
    def secret(self) -> str:
        return encode(self._key.private_bytes_raw())

    def sign(self, text: str) -> str:
        signature = self.public.id + self._key.sign(text.encode())
        return f"{text}\n\u2014 {self.public.name} {encode(signature)}\n"


@dataclass(frozen=True)
class Note:
    text: str
    signatures: list[tuple[str, bytes]]  # by their keys' labels

    @classmethod
    def parse(cls, note: str) -> Self:
        try:
            if form := _NOTE.fullmatch(note):
                lines = (line.split(" ") for line in form[2].splitlines())
                signed = [(name, decode(signature)) for _, name, signature in lines]
                return cls(form[1], [(f"{name}+{it[:4].hex()}", it[4:]) for name, it in signed])
        except ValueError:
            pass
        raise Unproven("The signed note is damaged.")

    def signer(self, keys: Sequence[PublicKey]) -> PublicKey | None:
        """None if none of these keys claims to have signed it."""
        for label, signature in self.signatures:
            for key in keys:
                if key.label == label:
                    try:
                        public = Ed25519PublicKey.from_public_bytes(key.raw)
                        public.verify(signature, self.text.encode())
                    except InvalidSignature:
                        raise Unproven(f"The signature by {label} does not match.") from None
                    return key
        return None


def opened(note: str, keys: Sequence[PublicKey]) -> str:
    """The text of a note as the gate made it: with one signature, by one of these keys."""
    parsed = Note.parse(note)
    if len(parsed.signatures) > 1:
        raise Unproven("A signature has been added.")
    if parsed.signer(keys) is None:
        raise Unproven(
            f"It is signed by {parsed.signatures[0][0][:80]}, which is not among the keys given."
            " If the gate's key was rotated, get the new one from someone you trust."
        )
    return parsed.text


@dataclass(frozen=True, slots=True)
class Checkpoint:
    origin: str  # which log
    size: int
    root: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            if form := _CHECKPOINT.fullmatch(text):
                return cls(form[1], int(form[2]), decode(form[3]))
        except ValueError:
            pass
        raise Unproven("The signed note is not a checkpoint.")

    def __str__(self) -> str:
        return f"{self.origin}\n{self.size}\n{encode(self.root)}\n"
