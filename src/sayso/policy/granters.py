"""The hosts and issuers of sayso.toml, and what each may grant."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from sayso.kernel.model.runs import Allowance
from sayso.policy import shorthands
from sayso.policy.settings import AllowanceSettings, PolicySettings
from sayso.tools.declaration import Declaration
from sayso.values.documents import Document, key
from sayso.values.errors import SettingError
from sayso.values.text import saved

_PROTECTED = re.compile(r"(https://[^/@\s]+|http://(127\.0\.0\.1|localhost)(:\d+)?)(/\S*)?")


@dataclass(frozen=True, slots=True)
class Granter:
    tenants: frozenset[str]
    allowances: Mapping[str, Allowance]  # by tool


@dataclass(frozen=True, slots=True)
class Issuer(Granter):
    name: str
    issuer: str
    audience: str
    jwks: str | Path
    accepted_keys: frozenset[str] | None = None  # of its file, by fingerprint. None: all count.


def hosts(settings: PolicySettings, tools: Mapping[str, Declaration]) -> dict[str, Granter]:
    return {
        name: Granter(
            frozenset(own.tenants or [settings.tenant]),
            allowances(("hosts", name), own.grants, tools),
        )
        for name, own in settings.hosts.items()
    }


def issuers(
    settings: PolicySettings, tools: Mapping[str, Declaration], folder: Path
) -> dict[str, Issuer]:
    found: dict[str, Issuer] = {}
    for name, own in settings.issuers.items():
        path, is_url = ("issuers", name), "://" in own.jwks
        if is_url and not _PROTECTED.fullmatch(own.jwks):
            raise SettingError(
                (*path, "jwks"), "must be a file, or an https URL with no user name."
            )
        if not is_url and not (folder / own.jwks).is_file():
            raise SettingError((*path, "jwks"), f"there is no file {own.jwks!r}.")
        if any(other.issuer == own.issuer for other in found.values()):
            raise SettingError((*path, "issuer"), "another section has this issuer.")
        found[name] = Issuer(
            frozenset(own.tenants or [settings.tenant]),
            allowances(path, own.grants, tools),
            *(name, own.issuer, own.audience, own.jwks if is_url else folder / own.jwks),
        )
    return found


def fingerprint(jwk: Document) -> str:
    """It gives nothing away, even of a key that is secret."""
    return f"{jwk.get('kid', 'unnamed')} ({key(json.dumps(jwk, sort_keys=True))})"


def keys_in(issuer: Issuer) -> list[str]:
    """The fingerprints of the keys in its file. A file that cannot be read has none."""
    if isinstance(issuer.jwks, Path):
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            keys = json.loads(saved.decode(issuer.jwks.read_bytes()))["keys"]
            return sorted(map(fingerprint, keys))
    return []


def pinned(issuers: Mapping[str, Issuer], accepted: Mapping[str, list[str]]) -> dict[str, Issuer]:
    """A file is read at each use, so a key that is put there must not count until accepted."""
    return {
        name: replace(each, accepted_keys=frozenset(accepted.get(name, ())))
        for name, each in issuers.items()
    }


def allowances(
    section: shorthands.Path,
    grants: Mapping[str, AllowanceSettings],
    tools: Mapping[str, Declaration],
) -> dict[str, Allowance]:
    found = {}
    for name, settings in grants.items():
        path = (*section, "grants", name)
        tool = shorthands.known_tool(name, tools, path)
        if not tool.is_write:
            raise SettingError(path, f"{name} is a read, which needs no grant.")
        if tool.arguments.has_money and not settings.at_most:
            raise SettingError(path, f'{name} takes an amount, so set at_most = "100.00".')
        ceilings = shorthands.by_currency(tool, settings.at_most, path) if settings.at_most else {}
        money = tool.arguments.money
        amount = money.plain[0] if ceilings and not money.is_itemised else None
        found[name] = Allowance(amount, ceilings, settings.uses)
    return found
