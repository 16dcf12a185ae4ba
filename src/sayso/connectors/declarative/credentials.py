"""Settings that come from the environment, and the secrets among them that must not come back."""

import base64
import json
import os
import re
from collections import deque
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, unquote

from sayso.connectors.declarative.settings import Path, Text
from sayso.connectors.declarative.templates import AS_HEADER
from sayso.values.errors import SettingError

HIDDEN = "[hidden]"
SHORTEST_SECRET = 4
PASSWORD_IN_URL = re.compile(r"://[^/@\s:]*:([^/@\s]+)@")
FROM_ENVIRONMENT = 'a secret is read from the environment: { env = "NAME" }.'

_UNMISTAKABLE = 12  # characters
_MOST_TOKENS = 4  # older ones have run out
# JSON writers escape more than they must, and an MCP server passes their text on as it is.
_ALSO_ESCAPED = [
    {"/": r"\/"},  # PHP
    {each: rf"\u{ord(each):04X}" for each in "+&<>'`"},  # .NET
    {each: rf"\u{ord(each):04x}" for each in "=&<>'"},  # Gson
    {each: rf"\u{ord(each):04x}" for each in "&<>"},  # Go
]
_FRAMING = ("host", "content-length", "transfer-encoding", "connection", "upgrade", "expect")


def value_of(text: Text, path: Path, *, is_credential: bool = False) -> str:
    """Without its prefix, which is no secret."""
    if (text.value is None) == (text.env is None) or "\0" in f"{text.prefix}{text.value}":
        raise SettingError(path, 'must be a string or { env = "NAME" }.')
    if text.value and is_credential:
        raise SettingError(path, FROM_ENVIRONMENT)
    if text.env is None:
        return text.value or ""
    if not (value := os.environ.get(text.env, "").strip("\r\n")):
        raise SettingError(path, f"the environment variable {text.env} is not set.")
    return value


def check_header(name: str, value: str, path: Path) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise SettingError(path, "is not the name of a header.")
    if name.lower() in (*_FRAMING, "content-type", "accept-encoding"):
        raise SettingError(path, "the connector sets this header itself.")
    if re.search(AS_HEADER.forbidden, value):
        raise SettingError(path, "its value must be printable ASCII on one line.")


class Secrets:
    def __init__(self) -> None:
        self.spellings: list[str] = []  # the longest first, so that none is left half hidden
        self._lasting: set[str] = set()
        self._credentials: set[str] = set()
        self._tokens: deque[set[str]] = deque(maxlen=_MOST_TOKENS)
        self._unmistakable: list[str] = []

    def add(self, secret: str, *, is_credential: bool = False) -> None:
        spellings = {secret, *_spellings(secret)} - {""}
        self._lasting |= spellings
        if is_credential and len(secret) >= _UNMISTAKABLE:
            self._credentials |= spellings
        self._sort()

    def add_token(self, token: str) -> None:
        self._tokens.append(_spellings(token))
        self._sort()

    def _sort(self) -> None:
        self.spellings = sorted(self._lasting.union(*self._tokens), key=len, reverse=True)
        long = self._credentials.union(*self._tokens)
        self._unmistakable = [
            it for it in self.spellings if it in long and len(it) >= _UNMISTAKABLE
        ]

    def hide_credentials(self, value: Any) -> Any:
        """In a reply's values, once they are parsed: its bytes can spell them in many ways.

        A short password could be a word of its data, which must not change.
        """
        hide = self.hide_credentials
        if not self._unmistakable:
            return value
        if isinstance(value, dict):
            return {hide(key): hide(each) for key, each in value.items()}
        if isinstance(value, list):
            return [hide(each) for each in value]
        if isinstance(value, str) and len(value) >= _UNMISTAKABLE:
            return _without(self._unmistakable, value)
        return HIDDEN if isinstance(value, int) and str(value) in self._unmistakable else value

    def hide(self, text: str) -> str:
        return _without(self.spellings, text)


def _without(spellings: Sequence[str], text: str) -> str:
    for spelling in spellings:
        text = text.replace(spelling, HIDDEN)
    return text


def _spellings(secret: str) -> set[str]:
    """Also the parts that are secret by themselves, as a server is likely to quote them."""
    parts = {secret, *PASSWORD_IN_URL.findall(secret)}
    parts |= {*re.findall(r"^(?:Bearer|Basic|Token) +(\S+)$", secret, re.IGNORECASE)}
    parts |= {*re.findall(r"[?&][^=&]+=([^&]{12,})", secret)}
    # A key in PEM, say: standard error is logged line by line.
    parts |= {line for line in map(str.strip, secret.splitlines()) if len(line) >= 12}
    parts |= {unquote(part) for part in parts}
    return {
        spelling
        for part in parts
        if len(part) >= SHORTEST_SECRET
        for spelling in (
            part,
            json.dumps(part)[1:-1],
            *(json.dumps(part)[1:-1].translate(str.maketrans(each)) for each in _ALSO_ESCAPED),
            quote(os.fsencode(part), safe=""),
            base64.b64encode(os.fsencode(part)).decode(),
        )
    }
