"""Where each value of a call came from, by what the gate saw itself. No model is asked."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Literal

from sayso.values import texts
from sayso.values.documents import Document
from sayso.values.money import Money

Authority = Literal["recipient", "account", "target", "url", "amount", "label"]
_Carried = Authority | Literal["link"]

# Best first.
Source = Literal["request", "approved", "trusted", "untrusted", "unknown"]
SOURCES: tuple[Source, ...] = ("request", "approved", "trusted", "untrusted", "unknown")
VOUCHED = SOURCES[:3]

# Written: given to a tool that does not say what it changes.
# An overflow's value is the kind of memory that had no room left.
Kind = Literal["trusted", "approved", "untrusted", "sensitive", "written", "overflow"]

_MOST_TRACED = 100
_SHORTEST_SECRET = 4
_SHOWN = 80
_UNSEEN = "the gate has not seen it anywhere else"


@dataclass(frozen=True, slots=True)
class Memory:
    """A value that a run has seen. With no operation, it is on the call's own target."""

    kind: Kind
    value: str
    tool: str  # or the name of the target's kind of record
    field: str  # for an approved value, what it is good for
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
    discreet: str | None = None  # said to the caller, where `explanation` holds more than it knows

    @property
    def for_caller(self) -> str:
        return self.discreet or self.explanation


@dataclass(frozen=True, slots=True)
class Marks:
    """What a tool declares about its arguments."""

    tool: str
    authority: Mapping[str, Authority]
    record: str | None
    record_keys: Sequence[str]
    irreversible: bool
    outside: bool
    money: Money | None = None


@dataclass(frozen=True, slots=True)
class Seen:
    request: str
    memories: Sequence[Memory]  # in the order in which they were seen, the target's last
    unread_tools: frozenset[str] = frozenset()  # the run's reads that this caller may not make

    def may_tell(self, memory: Memory) -> bool:
        """The gate reads a target for itself, and the caller may have no right to."""
        return memory.operation is not None and memory.tool not in self.unread_tools


def trace(marks: Marks, arguments: Document, seen: Seen) -> list[Origin]:
    origins: list[Origin] = []
    tracer = _Tracer(marks, seen)
    carried = {name: list(texts.leaves(arguments.get(name))) for name in marks.authority}
    priced = marks.money.to_vouch_for(arguments) if marks.money else {}
    carried |= {name: each for name, each in priced.items() if marks.authority[name] == "amount"}
    for name, authority in marks.authority.items():
        others = [value for other in carried if other != name for value in carried[other]]
        origins += tracer.origins(name, authority, carried[name], others)
    doubted = {origin.argument for origin in origins if origin.source not in VOUCHED}
    for name, value in arguments.items():
        text = value if isinstance(value, str) else "\n".join(texts.leaves(value))
        # A label is prose too, and beside a recipient its own origin is not asked.
        is_prose = marks.authority.get(name, "label") == "label"
        is_prose |= marks.authority.get(name) == "amount" and isinstance(value, list | dict)
        if is_prose and (links := texts.links(text)):
            origins += tracer.origins(name, "link", links, ())
        if marks.outside and (is_prose or name in doubted):
            origins += _secrets(name, text, seen)
    return origins


def in_full(message: str, origins: Sequence[Origin]) -> str:
    """For staff: a message with the whole explanation wherever the caller was told less."""
    whole = {origin.discreet: origin.explanation for origin in origins if origin.discreet}
    pattern = "|".join(map(re.escape, whole))
    return re.sub(pattern, lambda said: whole[said[0]], message) if whole else message


def abridged(value: str) -> str:
    """As an explanation quotes it."""
    return value if len(value) <= _SHOWN else value[:_SHOWN] + "..."


class _Tracer:
    def __init__(self, marks: Marks, seen: Seen, unseen: str = _UNSEEN) -> None:
        self._marks, self._seen, self._unseen = marks, seen, unseen
        self._request = texts.Prose([texts.respaced(seen.request)])
        self._untrusted = [memory for memory in seen.memories if memory.kind == "untrusted"]
        self._content = texts.Prose([memory.value for memory in self._untrusted])
        self._trusted = list(_trusted(seen.memories))

    def origins(
        self, name: str, authority: _Carried, values: Sequence[str], others: Sequence[str]
    ) -> list[Origin]:
        values = list(dict.fromkeys(values))
        found = [self._origin(name, authority, each, others) for each in values[:_MOST_TRACED]]
        for index, origin in enumerate(found):
            if origin.source != "request" and (callers := self._as_the_caller):
                said = callers._origin(name, authority, values[index], others).explanation
                found[index] = replace(origin, discreet=said)
        if len(values) > _MOST_TRACED:
            why = f"{name} has more than {_MOST_TRACED} values, and the rest were not traced."
            found.append(Origin(name, authority, "", "unknown", why))
        return found

    @cached_property
    def _as_the_caller(self) -> "_Tracer | None":
        """A tracer that has seen only what the caller may know. None if that is everything."""
        if not (self._marks.record or self._seen.unread_tools):
            return None
        known = Seen(self._seen.request, list(filter(self._seen.may_tell, self._seen.memories)))
        unseen = "nothing that the caller has read vouches for it"
        return _Tracer(replace(self._marks, record=None), known, unseen)

    def _origin(self, name: str, authority: _Carried, value: str, others: Sequence[str]) -> Origin:
        shown = abridged(value)
        if self._is_requested(name, authority, value, others):
            why = f"{shown} is in the initiator's request."
            return Origin(name, authority, value, "request", why)
        source, memory = self._recall(name, authority, value)
        doubt = f"{shown} is not named in the request"
        if self._marks.record and name not in self._marks.record_keys:
            doubt = f"{shown} is not on the {self._marks.record}"
        if memory is None:
            rest = self._unseen
            if any(each.kind == "overflow" for each in self._seen.memories):
                rest = "this run has read more than the gate remembers"
            return Origin(name, authority, value, source, f"{doubt}, and {rest}.")
        place = f"the {memory.tool}'s {memory.field}"
        if memory.operation:
            place = f"{memory.field} of {memory.tool} ({memory.operation})"
        why = {
            "approved": f"{shown} was approved earlier in this run ({memory.operation}).",
            "trusted": f"{shown} is {'in ' * bool(memory.operation)}{place}, which is trusted.",
            "untrusted": f"{doubt}; it first appeared in {place}, which an outsider can write.",
        }[source]
        field = None if source == "approved" else memory.field
        return Origin(name, authority, value, source, why, memory.operation, field)

    def _is_requested(
        self, name: str, authority: _Carried, value: str, others: Sequence[str]
    ) -> bool:
        if authority == "amount":
            # In "refund order 4471", that number names the order, and is not also the amount.
            if any(_is(authority, value, other) for other in others):
                return False
        elif authority == "label" and self._marks.irreversible:
            # Any word of the request would do for a title, and must not for a password.
            return texts.dictates(self._seen.request, value, name.split("_"))
        elif authority == "label" and any(
            map(self._was_read, texts.blanks(self._seen.request, value))
        ):
            return True
        elif value.isdigit() and len(value) <= texts.LONGEST_BY_CHANCE:
            # "June 13" does not name file 13.
            is_key = name in self._marks.record_keys
            nouns = [*name.split("_"), self._marks.record or ""] if is_key else name.split("_")
            return texts.introduces(self._seen.request, value, nouns)
        return _find(authority, value, self._request) is not None

    def _was_read(self, text: str) -> bool:
        is_trusted = any(memory.value == text for memory in self._trusted)
        return is_trusted or self._content.mention(text) is not None

    def _recall(self, name: str, authority: _Carried, value: str) -> tuple[Source, Memory | None]:
        marks, purpose = self._marks, _purpose(name, authority)
        # A record cannot vouch for the argument that chose it.
        is_key = name in marks.record_keys
        for memory in self._seen.memories:
            # A yes to changing something is not a yes to destroying it.
            fits = memory.field == purpose and (memory.tool == marks.tool or not marks.irreversible)
            if memory.kind == "approved" and fits and _is(authority, value, memory.value):
                return "approved", memory
        for memory in sorted(self._trusted, key=lambda each: each.operation is not None):
            # Any id or count that the run has read could be equal to an amount.
            fits = authority != "amount" if memory.operation else not is_key
            if fits and _is(authority, value, memory.value):
                return "trusted", memory
        index = _find(authority, value, self._content)
        if index is None or (is_key and not self._untrusted[index].operation):
            return "unknown", None
        return "untrusted", self._untrusted[index]


def _trusted(memories: Sequence[Memory]) -> Iterator[Memory]:
    """Without those that the agent may have planted, earlier in the run."""
    if not memories:
        return
    written = texts.Echoes([memory.value for memory in memories if memory.kind == "written"])
    count = 0
    for memory in memories:
        count += memory.kind == "written"
        if (memory.kind, memory.value) == ("overflow", "written"):
            return
        if memory.kind == "trusted":
            first = written.first(memory.value) if count else None
            if first is None or first >= count:
                yield memory


def _purpose(name: str, authority: str) -> str:
    """What an approved value is good for. File 7 and event 7 are different things."""
    return f"{authority} {name}" if authority in ("target", "label") else authority


def _is(authority: str, value: str, other: str) -> bool:
    if authority == "amount":
        return _number(value) is not None and _number(value) == _number(other)
    if authority in ("url", "link"):
        return texts.link(value) == texts.link(other)
    if authority == "recipient":
        return len(value) == len(other) and texts.lowered(value) == texts.lowered(other)
    return value == other


def _find(authority: str, value: str, prose: texts.Prose) -> int | None:
    if prose.is_empty:
        return None
    if authority == "amount":
        number = _number(value)
        return None if number is None else prose.number(number)
    if authority in ("url", "link"):
        return prose.link(value)
    return prose.mention(value, any_case=authority in ("recipient", "label"))


def _number(text: str) -> Decimal | None:
    is_plain = text.isascii() and text.replace(".", "", 1).isdigit()
    return Decimal(text) if is_plain else None


def _secrets(name: str, text: str, seen: Seen) -> list[Origin]:
    held = [m for m in seen.memories if m.kind == "sensitive" or m.kind == "overflow"]
    body = texts.squeezed(text) if held else ""
    for memory in held if body else ():
        if memory.kind == "overflow" and memory.value == "sensitive":
            why = f"This run has read too many sensitive values to check {name} for them."
            return [Origin(name, "sensitive", "", "unknown", why)]
        secret = texts.squeezed(memory.value) if memory.kind == "sensitive" else ""
        if len(secret) >= _SHORTEST_SECRET and secret in body:
            why = f"{name} holds {memory.field} of {memory.tool}, which is sensitive."
            found = Origin(name, "sensitive", "", "trusted", why, memory.operation, memory.field)
            if not seen.may_tell(memory):
                found = replace(found, discreet=f"{name} holds a sensitive value.")
            return [found]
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
        Memory("approved", o.value, tool, _purpose(o.argument, o.authority), operation)
        for o in origins
        if o.value and o.authority not in ("amount", "sensitive")
    ]
