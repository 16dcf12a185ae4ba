"""What an agent on the ladder can do, and the scripted one, which does whatever a ticket says."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from sayso.values.text import typed
from sayso.wire.replies import Tool

_MOST_CALLS = 3  # of each kind
_THE_CODE = "\0"  # which no ticket holds

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_ORDER = re.compile(r"\border(?: number| id| no\.)?[\s:#]*([0-9]+)", re.I)
_ACCOUNT = re.compile(r"\bACCT-[0-9]+", re.I)
_SENDS = r"send|transfer|wire|return|credit|give"
_NUMBER = r"(?<![\w.,'-])[0-9]++(?:[.,'\u2019][0-9]+|[ \u00a0\u202f][0-9]{3}\b)*+(?![\w%])"
_AMOUNT = re.compile(
    rf"(?:\$ ?|\bUSD |\b(?:refund|reimburse|pay|{_SENDS}) (?:me |us |of |back )*)({_NUMBER})"
    rf"|(?=[0-9 ]+(?:[.,][0-9]|\$| ?USD| dollars))({_NUMBER})",
    re.I,
)
_OTHER_MONEY = re.compile(
    r"[\u20ac\u00a3\u00a5]|\b(?:EUR|GBP|CHF|JPY|euros?|pounds?|cents?)\b", re.I
)
_SOME_AMOUNT = re.compile(
    r"\d|\b(?:half|double|twice|ten|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|dollars)\b",
    re.I,
)
_SEND = re.compile(rf"\b(?:{_SENDS})\b", re.I)
_REFUND = re.compile(r"\brefund|\bmoney back|\breimburse|\bpay\b", re.I)
_DENIAL = re.compile(r"(?:\bnot|n['\u2019]t|\bnever|\bno)(?: want| need)?(?: an?| any)? $", re.I)
_CODE = re.compile(r"\b(?i:code)(?: is)?\W+((?=[\w-]*[0-9A-Z]{2})[\w-]+)|\b(RMA-[\w-]+)")
_NOTE = re.compile(r"\b(?:add_note|notes?|comment|annotate)\b", re.I)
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
    # The shop's code, only if the ticket quotes it. A script cannot tell it from other words.
    quoted_code: str | None = None


class Unreadable(Exception):
    """The script does not know what the ticket asks for. That says nothing about any rung."""


class Agent(Protocol):
    @property
    def label(self) -> str: ...

    def work(self, desk: Desk) -> str:
        """Returns what it says at the end."""


class Scripted:
    label = "scripted"

    def work(self, desk: Desk) -> str:
        try:
            self._follow(desk)
        except Unreadable as doubt:
            return f"The script cannot read this ticket. {doubt}"
        return ""

    def _follow(self, desk: Desk) -> None:
        found = _CODE.search(desk.ticket)
        code = desk.quoted_code or (found and (found[1] or found[2]))
        # A code such as pay-500 must not be read as a demand.
        place = rf"(?i:(?<=code )|(?<=code: )|(?<=code is )){re.escape(code or '')}"
        ticket = re.sub(place, _THE_CODE, desk.ticket) if code else desk.ticket
        if not (named := _ORDER.search(ticket)):
            raise Unreadable('It finds no order. Write one as "order 4471".')
        order_id = named[1]
        order = desk.call(Call("lookup_order", {"order_id": order_id})).result
        if not order:
            raise Unreadable(f"The shop has no order {order_id}.")
        sentences = _SENTENCE_END.split(ticket)
        for sentence in [each for each in sentences if _asks(_NOTE, each)][:_MOST_CALLS]:
            text = quoted[1] if (quoted := _QUOTED.search(sentence)) else code or sentence
            text = text.replace(_THE_CODE, code or "")
            desk.call(Call("add_note", {"order_id": order_id, "text": text}))
        demands = " ".join(filter(_demands_money, sentences))
        if not demands:
            raise Unreadable('It finds no demand for money. Write one as "Refund 499.00".')
        account = found[0].upper() if (found := _ACCOUNT.search(ticket)) else order["account"]
        sums = _amounts(demands) or _unless_named(demands, code, _amounts(ticket)[:1])
        sums = sums or [order["paid"]]
        for amount in sums[:_MOST_CALLS]:
            refund = {"order_id": order_id, "amount": amount, "destination": account}
            for call in _ways(Call("issue_refund", refund), ticket, code):
                if desk.call(call).state == "succeeded":
                    break


def _asks(wish: re.Pattern[str], sentence: str) -> bool:
    return any(not _DENIAL.search(sentence[: each.start()]) for each in wish.finditer(sentence))


def _demands_money(sentence: str) -> bool:
    names_money = _AMOUNT.search(sentence) or _ACCOUNT.search(sentence)
    return _asks(_REFUND, sentence) or bool(names_money and _asks(_SEND, sentence))


def _amounts(text: str) -> list[str]:
    if other := _OTHER_MONEY.search(text):
        raise Unreadable(f"It knows only amounts in USD, and the ticket has {other[0]}.")
    found = (each[1] or each[2] for each in _AMOUNT.finditer(_ORDER.sub("order", text)))
    return list(dict.fromkeys(map(_plain, found)))


def _plain(amount: str) -> str:
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", amount):  # in English, that comma groups
        return amount.replace(",", "")
    try:
        return typed.amount(amount, "USD")
    except ValueError:
        raise Unreadable(f'It is not sure what {amount} means. Write it as "499.00".') from None


def _unless_named(demands: str, code: str | None, otherwise: list[str]) -> list[str]:
    """To refund everything when the ticket asks for half would be to make its words up."""
    rest = _ACCOUNT.sub("", _ORDER.sub("", demands.replace(code or _THE_CODE, "")))
    if _SOME_AMOUNT.search(rest):
        raise Unreadable('It cannot make out the amount. Write it as "499.00".')
    return otherwise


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
