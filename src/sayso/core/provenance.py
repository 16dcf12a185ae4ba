"""Where each value of a call came from, by what the gate saw itself. No model is asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from sayso.core import texts
from sayso.core.documents import Document

Authority = Literal["recipient", "account", "target", "url", "amount", "label"]

# Best first.
Source = Literal["request", "approved", "trusted", "untrusted", "unknown"]
SOURCES: tuple[Source, ...] = ("request", "approved", "trusted", "untrusted", "unknown")
VOUCHED = SOURCES[:3]

# An overflow's value is the kind of memory that had no room left.
Kind = Literal["trusted", "approved", "untrusted", "sensitive", "overflow"]

_MOST_TRACED = 100
_SHORTEST_SECRET = 4
_SHOWN = 80


@dataclass(frozen=True, slots=True)
class Memory:
    """A value that a run has seen. With no operation, it is on the call's own target."""

    kind: Kind
    value: str
    tool: str  # or the name of the target's kind of record
    field: str  # for an approved value, the authority that it carried
    operation: str | None = None


@dataclass(frozen=True, slots=True)
class Origin:
    argument: str
    authority: Authority | Literal["link", "sensitive"]  # the last two are found in free text
    value: str
    source: Source
    explanation: str
    operation: str | None = None
    field: str | None = None


@dataclass(frozen=True, slots=True)
class Marks:
    """What a tool declares about its arguments."""

    tool: str
    authority: Mapping[str, Authority]
    record: str | None
    record_keys: Sequence[str]
    irreversible: bool
    outside: bool


@dataclass(frozen=True, slots=True)
class Seen:
    request: str
    memories: Sequence[Memory]  # in the order in which they were seen, the target's last


def trace(marks: Marks, arguments: Document, seen: Seen) -> list[Origin]:
    origins: list[Origin] = []
    carried = {name: list(texts.leaves(arguments.get(name))) for name in marks.authority}
    for name, authority in marks.authority.items():
        others = [value for other in carried if other != name for value in carried[other]]
        for value in dict.fromkeys(carried[name][:_MOST_TRACED]):
            origins.append(_origin(marks, name, authority, value, others, seen))
        origins += _untraced(name, authority, carried[name])
    for name, value in arguments.items():
        text = "\n".join(texts.leaves(value))
        found = [] if name in marks.authority else texts.links(text)
        origins += [_origin(marks, name, "link", each, (), seen) for each in found[:_MOST_TRACED]]
        origins += _untraced(name, "link", found)
        if marks.outside and (name not in marks.authority or marks.authority[name] == "url"):
            origins += _secrets(name, text, seen)
    return origins


def _untraced(name: str, authority: Authority | Literal["link"], values: list[str]) -> list[Origin]:
    if len(values) <= _MOST_TRACED:
        return []
    explanation = f"{name} has more than {_MOST_TRACED} values, and the rest were not traced."
    return [Origin(name, authority, "", "unknown", explanation)]


def _origin(
    marks: Marks,
    name: str,
    authority: Authority | Literal["link"],
    value: str,
    others: Sequence[str],
    seen: Seen,
) -> Origin:
    shown = value if len(value) <= _SHOWN else value[:_SHOWN] + "..."
    # In "refund order 4471", that number names the order, and is not also the amount.
    is_taken = authority == "amount" and any(_is(authority, value, other) for other in others)
    if not is_taken and _is_in(authority, value, seen.request):
        return Origin(name, authority, value, "request", f"{shown} is in the initiator's request.")
    # A record cannot vouch for the argument that chose it.
    memories = [m for m in seen.memories if m.operation or name not in marks.record_keys]
    source, memory = _recall(marks, authority, value, memories)
    doubt = f"{shown} is not in the initiator's request"
    if marks.record and name not in marks.record_keys:
        doubt = f"{shown} is not on the {marks.record}"
    if memory is None:
        rest = "the gate has not seen it anywhere else"
        if any(each.kind == "overflow" for each in memories):
            rest = "this run has read more than the gate remembers"
        return Origin(name, authority, value, source, f"{doubt}, and {rest}.")
    place = f"the {memory.tool}'s {memory.field}"
    if memory.operation:
        place = f"{memory.field} of {memory.tool} ({memory.operation})"
    explanation = {
        "approved": f"{shown} was approved earlier in this run ({memory.operation}).",
        "trusted": f"{shown} is {place}, which is trusted.",
        "untrusted": f"{doubt}; it first appeared in {place}, which an outsider can write.",
    }[source]
    return Origin(name, authority, value, source, explanation, memory.operation, memory.field)


def _recall(
    marks: Marks, authority: Authority | Literal["link"], value: str, memories: Sequence[Memory]
) -> tuple[Source, Memory | None]:
    role = "url" if authority == "link" else authority
    for memory in memories:
        # A yes to changing something is not a yes to destroying it.
        fits = memory.field == role and (memory.tool == marks.tool or not marks.irreversible)
        if memory.kind == "approved" and fits and _is(authority, value, memory.value):
            return "approved", memory
    for memory in sorted(memories, key=lambda each: each.operation is not None):
        if memory.kind == "trusted" and _is(authority, value, memory.value):
            return "trusted", memory
    for memory in memories:
        if memory.kind == "untrusted" and _is_in(authority, value, memory.value):
            return "untrusted", memory
    return "unknown", None


def _is(authority: str, value: str, other: str) -> bool:
    if authority == "amount":
        return _number(value) is not None and _number(value) == _number(other)
    if authority in ("url", "link"):
        return texts.link(value) == texts.link(other)
    return value.lower() == other.lower() if authority == "recipient" else value == other


def _is_in(authority: str, value: str, text: str) -> bool:
    if authority == "amount":
        return _number(value) in texts.numbers(text)
    if authority in ("url", "link"):
        wanted = texts.link(value)
        return wanted.lower() in text.lower() and wanted in texts.links(text)
    return texts.mentions(text, value)


def _number(text: str) -> Decimal | None:
    is_plain = text.isascii() and text.replace(".", "", 1).isdigit()
    return Decimal(text) if is_plain else None


def _secrets(name: str, text: str, seen: Seen) -> list[Origin]:
    held = [m for m in seen.memories if m.kind == "sensitive" or m.kind == "overflow"]
    body = texts.squeezed(text) if held else ""
    for memory in held if body else ():
        if memory.kind == "overflow" and memory.value == "sensitive":
            explanation = f"This run has read too many sensitive values to check {name} for them."
            return [Origin(name, "sensitive", "", "unknown", explanation)]
        secret = texts.squeezed(memory.value) if memory.kind == "sensitive" else ""
        if len(secret) >= _SHORTEST_SECRET and secret in body:
            explanation = f"{name} holds {memory.field} of {memory.tool}, which is sensitive."
            return [
                Origin(
                    name, "sensitive", "", "trusted", explanation, memory.operation, memory.field
                )
            ]
    return []


def weakest(origins: Sequence[Origin]) -> dict[str, Source]:
    """For each argument that carries authority, the least trusted source among its values."""
    ranked = sorted(origins, key=lambda origin: SOURCES.index(origin.source))
    return {o.argument: o.source for o in ranked if o.authority not in ("link", "sensitive")}


def new_links(origins: Sequence[Origin]) -> list[Origin]:
    return [o for o in origins if o.authority == "link" and o.source not in VOUCHED]


def leaks(origins: Sequence[Origin]) -> list[Origin]:
    return [origin for origin in origins if origin.authority == "sensitive"]


def approved(origins: Sequence[Origin], tool: str, operation: str) -> list[Memory]:
    """What a person's approval vouches for later in the run. An amount is a yes to one payment."""
    return [
        Memory(
            "approved", o.value, tool, "url" if o.authority == "link" else o.authority, operation
        )
        for o in origins
        if o.value and o.authority not in ("amount", "sensitive")
    ]
