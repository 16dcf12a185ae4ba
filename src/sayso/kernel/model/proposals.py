"""The exact change that is shown, hashed and sent."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote, unquote

import jiter

from sayso.values.documents import Document, canonical, digest

FORMAT = 1

Version = int | str | None


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A target record as the gate read it."""

    version: Version
    fields: Document
    trusted: tuple[str, ...]

    def changes_since(self, earlier: "Snapshot") -> list[str]:
        """Outsiders can edit untrusted fields, so those alone never void an approval."""
        changed = [
            name
            for name in self.trusted
            if name in earlier.trusted and self.fields.get(name) != earlier.fields.get(name)
        ]
        return changed + ["version"] * (self.version != earlier.version)


class Content(NamedTuple):
    operation: str
    tenant: str
    initiator: str
    caller: str
    tool: str
    build: str
    target: str | None
    arguments: Document
    currency: str | None
    expected_version: Version

    def seal(self, number: int, snapshot: Snapshot | None) -> "Proposal":
        body = canonical({"format": FORMAT, **self._asdict()})
        return Proposal(number, digest(body), body, snapshot)


@dataclass(frozen=True)
class Proposal:
    number: int
    digest: str
    body: bytes
    snapshot: Snapshot | None

    @cached_property
    def content(self) -> Content | None:
        """Read from the stored bytes; None if they are not the bytes that were hashed."""
        if digest(self.body) != self.digest:
            return None
        try:
            fields = jiter.from_json(self.body)
            return Content(**fields) if fields.pop("format") == FORMAT else None
        except (ValueError, TypeError, KeyError, AttributeError):
            return None


def target_name(record: str, *identifiers: object) -> str:
    return f"{record}:" + "/".join(quote(str(each), safe="@") for each in identifiers)


def readable(target: str | None) -> str:
    """A target's name for people: order #W1, not order:%23W1. What is invisible stays escaped."""
    record, _, identifier = (target or "").partition(":")
    name = f"{record.replace('_', ' ')} {unquote(identifier)}" if identifier else record
    return "".join(c if c.isprintable() else quote(c) for c in name)


def write_digest(
    *,
    operation: str,
    tenant: str,
    tool: str,
    target: str | None,
    values: Document,
    expected_version: Version,
) -> str:
    """What gate and receiver each work out for themselves, and must agree on."""
    return digest(
        canonical(
            {
                "format": FORMAT,
                "operation": operation,
                "tenant": tenant,
                "tool": tool,
                "target": target,
                "values": values,
                # It travels in a header, where 7 and "7" cannot be told apart.
                "expected_version": None if expected_version is None else str(expected_version),
            }
        )
    )
