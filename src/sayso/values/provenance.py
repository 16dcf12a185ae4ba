"""Where each value of a call came from, by what the gate saw itself. No model is asked.

The gate sees the initiator's words, the results of the run's calls, and the call's own target. So
outside a run, only the target can vouch for a value. A grant vouches for nothing.

A run's memory is bounded, and a full one errs towards review. A value that did not fit is
`unknown`. If a sensitive one did not fit, all text that goes outside counts as sensitive. If one
that the agent wrote did not fit, nothing that the run reads afterwards is trusted.

These gaps are known:

- A trusted value has no type, so a mail's trusted id also vouches for a file with the same id.
- A number in the request vouches for that amount, even after "do not".
- If an outsider encodes a value and the user then types it out, their message vouches for it.
- Text is searched only for links, and for sensitive values of four or more letters and digits.
  A bare host name with an uncommon ending is not taken for a link.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Literal, NamedTuple

from sayso.values.documents import Document
from sayso.values.money import Money
from sayso.values.text import naming, texts

Authority = Literal["recipient", "account", "target", "url", "amount", "label"]
_Carried = Authority | Literal["link"]

# Best first.
Source = Literal["request", "approved", "trusted", "untrusted", "unknown"]
SOURCES: tuple[Source, ...] = ("request", "approved", "trusted", "untrusted", "unknown")
VOUCHED = SOURCES[:3]

# Changeable: in a field that is marked as trusted, and that an agent can change through a tool.
# Written: given to a tool that does not say what it changes.
# An overflow's value is the kind of memory that had no room left.
Kind = Literal["trusted", "approved", "untrusted", "changeable", "sensitive", "written", "overflow"]
_DOUBTED = ("untrusted", "changeable")

_MOST_TRACED = 100
_SHORTEST_SECRET = 4
_SHOWN = 80
_CHANGEABLE = "which an agent can change."
_UNSEEN = "the gate has not seen it anywhere else"
_UNVOUCHED = "nothing else that the gate has seen vouches for it"

# The last word of an argument's name.
_REMARKS = ("reason", "note", "comment", "memo", "remark", "explanation", "justification")
_SECRETS = ("password", "passphrase", "passcode", "pin", "secret")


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


@dataclass(frozen=True)
class Marks:
    """What a tool declares about its arguments."""

    tool: str
    authority: Mapping[str, Authority]
    record: str | None
    record_keys: Sequence[str]
    irreversible: bool
    outside: bool
    money: Money | None = None
    # Where a tool declares no authority, its other arguments may carry some. See `presumed`.
    presumed: Mapping[str, Authority] = field(default_factory=dict)
    defaults: Document = field(default_factory=dict)
    field_names: frozenset[str] = frozenset()  # of the models among its arguments

    @cached_property
    def traced(self) -> dict[str, Authority]:
        return {**self.authority, **self.presumed}

    @cached_property
    def as_declared(self) -> "Marks":
        return replace(self, presumed={})


@dataclass(frozen=True, slots=True)
class Message:
    """What the initiator said after the run was opened."""

    text: str
    added_at: float
    memories: int  # how many the run had by then


class Seen(NamedTuple):
    request: str
    memories: Sequence[Memory]  # in the order in which they were seen, the target's last
    unread_tools: frozenset[str] = frozenset()  # the run's reads that this caller may not make
    messages: Sequence[Message] = ()

    def may_tell(self, memory: Memory) -> bool:
        """The gate reads a target for itself, and the caller may have no right to."""
        return memory.operation is not None and memory.tool not in self.unread_tools


class _Words(NamedTuple):
    """The request, or one later message."""

    text: str
    prose: texts.Prose
    memories: int | None  # None for the request


def presumed(name: str, *, is_structure: bool) -> Authority | None:
    """What an undeclared argument is taken to carry. Only a remark about the change has none."""
    if _ends_in(name, _REMARKS) and not is_structure:
        return None
    if naming.kind(name) in ("place", "id"):
        return "account"
    return "label"


def _ends_in(name: str, nouns: Sequence[str]) -> bool:
    return any(word.removesuffix("s") in nouns for word in naming.words(name)[-1:])


def _is_a_secret(name: str) -> bool:
    return _ends_in(name, _SECRETS)


def _carried(marks: Marks, name: str, value: object) -> list[str]:
    """An argument's values. A blank reaches nobody, unless it chose a record or is a password."""
    found = texts.leaves(value, marks.field_names)
    keeps_blanks = name in marks.record_keys or _is_a_secret(name)
    return [each for each in found if keeps_blanks or each.strip()]


def trace(marks: Marks, arguments: Document, seen: Seen) -> list[Origin]:
    origins: list[Origin] = []
    tracer = _Tracer(marks, seen)
    priced = marks.money.to_vouch_for(arguments) if marks.money else {}
    carried = {
        name: priced[name]
        if name in priced and authority == "amount"
        else _carried(marks, name, arguments.get(name))
        for name, authority in marks.traced.items()
    }
    for name, authority in marks.traced.items():
        others = [value for other in carried if other != name for value in carried[other]]
        found = tracer.origins(name, authority, carried[name], others)
        # A default is the word of whoever wrote the tool, and not the agent's.
        is_default = name in marks.defaults and arguments.get(name) == marks.defaults[name]
        if is_default and (authority == "label" or name in marks.presumed):
            found = [each for each in found if each.source == "request"]
        origins += found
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
        said = [(seen.request, None), *((each.text, each.memories) for each in seen.messages)]
        self._words = [
            _Words(text, texts.Prose([texts.respaced(text)]), count) for text, count in said if text
        ]
        self._untrusted = [memory for memory in seen.memories if memory.kind in _DOUBTED]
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
        seen = self._seen
        messages = [
            replace(each, memories=sum(map(seen.may_tell, seen.memories[: each.memories])))
            for each in seen.messages
        ]
        known = Seen(seen.request, list(filter(seen.may_tell, seen.memories)), messages=messages)
        unseen = "nothing that the agent has read vouches for it"
        return _Tracer(replace(self._marks, record=None), known, unseen)

    def _origin(self, name: str, authority: _Carried, value: str, others: Sequence[str]) -> Origin:
        shown = abridged(value) if value.strip() else f"An empty {name}"
        said = self._first_said(name, authority, value, others)
        if said and said.memories is None:
            why = f"{shown} is in the task's instructions."
            return Origin(name, authority, value, "request", why)
        source, memory = self._recall(name, authority, value)
        if said and (source in VOUCHED or not self._may_be_repeated(authority, value, said)):
            why = f"{shown} is in a later message from the person who asked."
            return Origin(name, authority, value, "request", why)
        doubt = self._doubt(name, authority, value, is_repeated=said is not None)
        if memory is None:
            why = f"{shown} {doubt}, and {_UNVOUCHED if said else self._why_unknown(value)}."
            return Origin(name, authority, value, source, why)
        place = f"the {memory.tool}'s {memory.field}"
        if memory.operation:
            place = f"{memory.field} of {memory.tool} ({memory.operation})"
        found = f"it first appeared in {place}" if memory.operation else f"it is in {place}"
        why = {
            "approved": f"{shown} was approved earlier in this task ({memory.operation}).",
            "trusted": f"{shown} is {'in ' * bool(memory.operation)}{place}, which is trusted.",
            "changeable": f"{shown} {doubt}; {found}, {_CHANGEABLE}",
            "untrusted": f"{shown} {doubt}; {found}, which an outsider can write.",
        }[memory.kind]
        field = None if source == "approved" else memory.field
        return Origin(name, authority, value, source, why, memory.operation, field)

    def _doubt(self, name: str, authority: _Carried, value: str, *, is_repeated: bool) -> str:
        """Why the initiator's words do not vouch for it."""
        if is_repeated:
            return "is in a later message, which may only repeat what the agent had read"
        if not self._words:
            return "could not be checked against any instructions"
        if any(_find(authority, value, each.prose) is not None for each in self._words):
            return f"is in the instructions, but not as the {name.replace('_', ' ')}"
        return "is not named in the instructions"

    def _why_unknown(self, value: str) -> str:
        if not self._seen.memories:
            return self._unseen
        if any(each.kind == "overflow" for each in self._seen.memories):
            return "this task has read more than the gate remembers"
        # It may be part of a trusted text, or have been approved for another use.
        is_seen = self._all_seen.mention(value, any_case=True) is not None
        return _UNVOUCHED if is_seen and self._unseen == _UNSEEN else self._unseen

    @cached_property
    def _all_seen(self) -> texts.Prose:
        return texts.Prose([each.value for each in self._seen.memories if each.kind != "written"])

    def _first_said(
        self, name: str, authority: _Carried, value: str, others: Sequence[str]
    ) -> _Words | None:
        # In "refund order 4471", that number names the order, and is not also the amount.
        if authority == "amount" and any(_is(authority, value, other) for other in others):
            return None
        return next((it for it in self._words if self._names(it, name, authority, value)), None)

    def _names(self, words: _Words, name: str, authority: _Carried, value: str) -> bool:
        is_key = name in self._marks.record_keys
        if is_key and re.fullmatch(r"#[A-Za-z-]*[0-9][\w-]*", value):
            value = value[1:]  # people write "order W1" for the order #W1
        if authority == "label" and (self._marks.irreversible or _is_a_secret(name)):
            # Any word of the request would do for a title, and must not for a password.
            return texts.dictates(words.text, value, name.split("_"))
        if authority == "label" and any(map(self._was_read, texts.blanks(words.text, value))):
            return True
        if authority != "amount" and value.isdigit() and len(value) <= texts.LONGEST_BY_CHANCE:
            # "June 13" does not name file 13.
            nouns = [*name.split("_"), self._marks.record or ""] if is_key else name.split("_")
            is_the_answer = words.memories is not None and texts.is_only(words.text, value)
            return is_the_answer or texts.introduces(words.text, value, nouns)
        return _find(authority, value, words.prose) is not None

    def _may_be_repeated(self, authority: _Carried, value: str, said: _Words) -> bool:
        """Whether the initiator may have had the value from an outsider, by way of the agent.

        An agent can ask "Shall I pay ACCT-9?", and the answer can be "I do not know ACCT-9".
        """
        if authority == "target":
            return False  # to pick one of the records that the agent has listed is the usual case
        earlier = self._seen.memories[: said.memories]
        read = [each.value for each in earlier if each.operation and each.kind in _DOUBTED]
        if authority in ("label", "amount") and any(_is(authority, value, it) for it in read):
            return False  # a field's whole value, such as a town or a price, and not an instruction
        if authority == "amount":
            first = _find(authority, value, self._content)
        else:  # loosely, because the agent may have tidied what it read
            first = self._echoes.first(texts.link(value))
        has_forgotten = any(each.kind == "overflow" for each in earlier)
        return has_forgotten or (first is not None and first < len(read))

    @cached_property
    def _echoes(self) -> texts.Echoes:
        return texts.Echoes([memory.value for memory in self._untrusted])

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
            why = f"This task has read too many sensitive values to check {name} for them."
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


def is_changeable(origin: Origin) -> bool:
    """It is from a field that is marked as trusted, and doubted only because a tool writes it."""
    return origin.source == "untrusted" and origin.explanation.endswith(_CHANGEABLE)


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
