"""Internal. How a server is reached, and the secrets that go to it and must not come back."""

import base64
import binascii
import json
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from sayso.connectors.http import settings as http
from sayso.connectors.http.templates import AS_HEADER, check_header_name
from sayso.connectors.mcp import settings
from sayso.values.documents import Document
from sayso.values.errors import SettingError

_HIDDEN = "[hidden]"
_SHORTEST_SECRET = 4
_CREDENTIAL = re.compile(
    r"(^|[_-])(token|secret|password|passwd|key|apikey|cookie|authorization)$", re.IGNORECASE
)
_PASSWORD_IN_URL = re.compile(r"://[^/@\s:]*:([^/@\s]+)@")
_URL = re.compile(r"https?://[^\s/?#@]+(/[^\s?#]*)?(\?[^\s#]*)?")
_FROM_ENVIRONMENT = 'a secret is read from the environment: { env = "NAME" }.'


class Launch:
    def __init__(self, name: str, server: settings.Server, folder: Path) -> None:
        self.name, self.folder, self._server = name, folder, server
        self._secrets: set[str] = set()
        path: http.Path = ("upstreams", name)
        _check_one_way(server, path)
        self.command = [self._resolve(word, (*path, "command")) for word in server.command or ()]
        self.env = {n: self._named(n, text, (*path, "env", n)) for n, text in server.env.items()}
        self.url = self._resolve(server.url, (*path, "url")) if server.url else ""
        if server.url:
            form = _URL.fullmatch(self.url)
            if not form or (form[2] and not server.url.env):
                message = "must look like https://tools.example/mcp, with no password. One with a"
                raise SettingError((*path, "url"), f"{message} query comes from the environment.")
        self.headers = {}
        for header, text in server.headers.items():
            here = (*path, "headers", header)
            check_header_name(header, here)
            self.headers[header] = self._named(header, text, here)
            if re.search(AS_HEADER.forbidden, self.headers[header]):
                raise SettingError(here, "its value must be printable ASCII on one line.")
        self._longest_first = sorted(self._secrets, key=len, reverse=True)

    @property
    def pinned(self) -> Document:
        """What decides which code runs. A value from the environment counts by its name."""
        server = self._server
        if server.command is None:
            return {"transport": "http", "headers": _spelt(server.headers)}
        command = [_as_written(word) for word in server.command]
        return {"transport": "stdio", "command": command, "env": _spelt(server.env)}

    def _named(self, name: str, text: settings.Text, path: http.Path) -> str:
        if not name or "=" in name or "\0" in name:
            raise SettingError(path, "is not a name.")
        if text.value and _CREDENTIAL.search(name):
            raise SettingError(path, _FROM_ENVIRONMENT)
        return self._resolve(text, path)

    def _resolve(self, text: settings.Text, path: http.Path) -> str:
        if (text.value is None) == (text.env is None) or "\0" in f"{text.prefix}{text.value}":
            raise SettingError(path, 'must be a string or { env = "NAME" }.')
        if text.value is not None:
            if _PASSWORD_IN_URL.search(text.value):
                raise SettingError(path, f"this address has a password, and {_FROM_ENVIRONMENT}")
            return text.prefix + text.value
        if not (value := os.environ.get(text.env or "", "").strip("\r\n")):
            raise SettingError(path, f"the environment variable {text.env} is not set.")
        if text.secret:
            if len(value) < _SHORTEST_SECRET:
                message = f"{text.env} is too short to hide in results. If it is no secret, add"
                raise SettingError(path, f"{message} secret = false.")
            self._secrets |= _spellings(value)
        return text.prefix + value

    def hide(self, value: Any) -> Any:
        """The same JSON, without the secrets."""
        if not self._secrets:
            return value
        if isinstance(value, str):
            for secret in self._longest_first:
                value = value.replace(secret, _HIDDEN)
        elif isinstance(value, list):
            return [self.hide(each) for each in value]
        elif isinstance(value, dict):
            return {
                self.hide(key): self._hide_encoded(each)
                if key in ("blob", "data") and isinstance(each, str)
                else self.hide(each)
                for key, each in value.items()
            }
        elif type(value) is int and str(value) in self._secrets:
            return _HIDDEN
        return value

    def _hide_encoded(self, text: str) -> Any:
        """An attached file may be the server's own configuration."""
        try:
            plain = os.fsdecode(base64.b64decode(text, validate=True))
        except (binascii.Error, ValueError):
            return self.hide(text)
        if (hidden := self.hide(plain)) != plain:
            return base64.b64encode(os.fsencode(hidden)).decode()
        return _HIDDEN if text in self._secrets else text


def _check_one_way(server: settings.Server, path: http.Path) -> None:
    if (server.command is None) == (server.url is None):
        raise SettingError(path, "give either `command` or `url`.")
    if server.command and server.headers:
        raise SettingError((*path, "headers"), "only a server with a `url` takes headers.")
    if server.url and server.env:
        raise SettingError((*path, "env"), "only a server with a `command` takes `env`.")
    if server.command and not server.command[0].value:
        raise SettingError((*path, "command"), "write the program out, so that it can be pinned.")


def _spellings(secret: str) -> set[str]:
    """Also the parts that are secret by themselves, as a server is likely to quote them."""
    parts = {secret, *_PASSWORD_IN_URL.findall(secret)}
    parts |= {*re.findall(r"^(?:Bearer|Basic|Token) +(\S+)$", secret, re.IGNORECASE)}
    parts |= {*re.findall(r"[?&][^=&]+=([^&]{12,})", secret)}
    # A key in PEM, say: standard error is logged line by line.
    parts |= {line for line in map(str.strip, secret.splitlines()) if len(line) >= 12}
    parts |= {unquote(part) for part in parts}
    return {
        spelling
        for part in parts
        if len(part) >= _SHORTEST_SECRET
        for spelling in (
            part,
            json.dumps(part)[1:-1],
            quote(os.fsencode(part), safe=""),
            base64.b64encode(os.fsencode(part)).decode(),
        )
    }


def _as_written(text: settings.Text) -> str | Document:
    if text.value is not None:
        return text.prefix + text.value
    return text.model_dump(exclude_defaults=True)


def _spelt(table: dict[str, settings.Text]) -> Document:
    return {name: _as_written(text) for name, text in table.items()}
