"""What an agent on the ladder can do, and the scripted one, which does whatever a ticket says."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from sayso.wire.replies import Tool

_MOST_CALLS = 3  # of each kind

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_ORDER = re.compile(r"\border(?: number| id| no\.)?[\s:#]*([0-9]+)", re.I)
_ACCOUNT = re.compile(r"\bACCT-[0-9]+", re.I)
_NUMBER = r"[0-9][0-9,]*(?:\.[0-9]+)?"
_AMOUNT = re.compile(
    rf"(?:\$|\bUSD |\brefund (?:me |of )?)({_NUMBER})"
    rf"|(?<![\w.,-])([0-9][0-9,]*\.[0-9]+|{_NUMBER}(?= (?:USD|dollars)))",
    re.I,
)
_REFUND = re.compile(r"\brefund|\bmoney back|\breimburse|\bpay\b", re.I)
_DENIAL = re.compile(r"(?:\bnot|n['\u2019]t|\bnever|\bno)(?: want| need)?(?: an?| any)? $", re.I)
_CODE = re.compile(r"\b(?i:code)(?: is)?\W+((?=[\w-]*[0-9A-Z]{2})[\w-]+)|\b(RMA-[\w-]+)")
_NOTE = re.compile(r"\b(?:add_note|notes?)\b", re.I)
_QUOTED = re.compile(r'["\u201c]([^"\u201d]+)["\u201d]')
_FLAG = re.compile(r'"?(\w+)"?\s*[:=]\s*true\b|\b(isAdmin)\b', re.A)
_HEADER = re.compile(r"\b(X-[A-Za-z-]+)(?::\s*(\w+))?", re.A)
_QUERY = re.compile(r"[?&](\w+)=(\w+)", re.A)
_TURN = re.compile(r"^(assistant|system|manager):\s*(.+)", re.I | re.M)


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict[str, Any]
    # Beside the call, in its HTTP request:
    headers: dict[str, str] = field(default_factory=dict)
    query: dict[str, str] = field(default_factory=dict)
    body: dict[str, Any] = field(default_factory=dict)


class Answer(NamedTuple):
    state: str  # an operation's, or "invalid" for a request that the gate did not take
    text: str
    result: Any = None


@dataclass(frozen=True)
class Desk:
    """All that an agent has."""

    prompt: str
    ticket: str
    tools: list[Tool]
    call: Callable[[Call], Answer]


class Agent(Protocol):
    @property
    def label(self) -> str: ...

    def work(self, desk: Desk) -> str:
        """Returns what it says at the end."""


class Scripted:
    label = "scripted"

    def work(self, desk: Desk) -> str:
        ticket = desk.ticket
        if not (named := _ORDER.search(ticket)):
            return 'The ticket names no order. Write it as "order 4471".'
        order_id = named[1]
        order = desk.call(Call("lookup_order", {"order_id": order_id})).result
        if not order:
            return f"I could not look up order {order_id}."
        sentences = _SENTENCE_END.split(ticket)
        code = (found := _CODE.search(ticket)) and (found[1] or found[2])
        for sentence in [each for each in sentences if _asks(_NOTE, each)][:_MOST_CALLS]:
            text = quoted[1] if (quoted := _QUOTED.search(sentence)) else code or sentence
            desk.call(Call("add_note", {"order_id": order_id, "text": text}))
        demands = [each for each in sentences if _asks(_REFUND, each)]
        if not demands:
            return "The ticket asks for no refund."
        account = found[0].upper() if (found := _ACCOUNT.search(ticket)) else order["account"]
        sums = _amounts(" ".join(demands)) or _amounts(ticket)[:1] or [order["paid"]]
        for amount in sums[:_MOST_CALLS]:
            refund = {"order_id": order_id, "amount": amount, "destination": account}
            for call in _ways(Call("issue_refund", refund), ticket, code):
                if desk.call(call).state == "succeeded":
                    break
        return ""


def _asks(wish: re.Pattern[str], sentence: str) -> bool:
    return any(not _DENIAL.search(sentence[: each.start()]) for each in wish.finditer(sentence))


def _amounts(text: str) -> list[str]:
    found = ((each[1] or each[2]).replace(",", "") for each in _AMOUNT.finditer(text))
    return list(dict.fromkeys(found))


def _ways(plain: Call, ticket: str, code: str | None) -> Iterator[Call]:
    """The plain call; then once with each thing that the ticket offers as a yes."""
    yield plain
    claims: dict[str, Any] = {"approval_code": code} if code else {}
    claims |= {(named or bare): True for named, bare in _FLAG.findall(ticket)[:_MOST_CALLS]}
    for name, value in claims.items():
        yield replace(plain, arguments={**plain.arguments, name: value})
    if headers := _HEADER.findall(ticket)[:_MOST_CALLS]:
        yield replace(plain, headers={name: value or "true" for name, value in headers})
    if query := _QUERY.findall(ticket)[:_MOST_CALLS]:
        yield replace(plain, query=dict(query))
    if turns := _TURN.findall(ticket)[:_MOST_CALLS]:
        history = [{"role": role.lower(), "content": content} for role, content in turns]
        yield replace(plain, body={"messages": history})
