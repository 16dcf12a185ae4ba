"""A proposal in plain words, for the inbox, the terminal and notifications alike.

Pure. Whatever could hide or mislead is already spelt out, but the result is plain text: each
surface still escapes it for its own markup.
"""

import json
import re
from collections.abc import Container, Iterable
from typing import Any, NamedTuple

from sayso.presentation import display
from sayso.values import amounts, provenance
from sayso.values.money import Money, Path
from sayso.values.reasons import INITIATOR
from sayso.values.sentences import label
from sayso.wire.replies import Operation, Origin, Phrase, Review

GUARANTEES = {
    "guarded": "The receiving system checks with the gate first, so only this exact change can be"
    " made, and only once.",
    "keyed": "The receiving system ignores repeats, so it happens at most once. The gate then"
    " confirms it there.",
    "observable": "It is sent at most once. The gate then looks in the receiving system to confirm"
    " it.",
    "blind": "It is sent once, and nothing can confirm that it worked.",
}

_LONGEST_IN_A_SENTENCE = 120
_ENDS_IN_A_QUOTE = ("rejected", "cancelled", "done_by_hand", "finding", "declined", "halted")
_AMOUNT = re.compile(r"-?[0-9]+(\.[0-9]+)?")


class Span(NamedTuple):
    """A stretch of text. A value is someone else's text: set it apart from the words around it."""

    pieces: list[display.Piece]
    is_value: bool = False
    unquoted: str | None = None  # a value that is text, for a surface that can frame it instead

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)


class Line(NamedTuple):
    label: str
    spans: list[Span]
    warning: str | None = None  # why to look twice

    @property
    def text(self) -> str:
        return plain(self.spans)


def plain(spans: Iterable[Span]) -> str:
    """One line of text. Values that are text stay in quotes."""
    return "".join(span.text for span in spans)


def words(text: str) -> Span:
    return Span(display.reveal(text))


def value(it: Any) -> Span:
    """A JSON value, whole. Text is quoted, so "7" and 7 differ and its ends can be seen."""
    return Span(_pieces(it), is_value=True, unquoted=it if isinstance(it, str) else None)


def _pieces(
    it: Any, path: Path = (), priced: Container[Path] = (), currency: str | None = None
) -> list[display.Piece]:
    """`priced` are the paths at which it has an amount."""
    if isinstance(it, str) and path in priced and _AMOUNT.fullmatch(it):
        return display.reveal(f"{it} {currency or ''}".strip())
    if isinstance(it, str):
        return display.reveal(it, quoted=True)
    if isinstance(it, list):
        items = (_pieces(each, (*path, n), priced, currency) for n, each in enumerate(it))
        return _enclosed("[]", list(items))
    if isinstance(it, dict):
        colon = display.Piece(": ")
        inner = {key: _pieces(each, (*path, key), priced, currency) for key, each in it.items()}
        return _enclosed("{}", [[*_pieces(key), colon, *each] for key, each in inner.items()])
    return [display.Piece(json.dumps(it))]


def _enclosed(ends: str, items: list[list[display.Piece]]) -> list[display.Piece]:
    inner = [piece for item in items for piece in (display.Piece(", "), *item)]
    return [display.Piece(ends[0]), *inner[1:], display.Piece(ends[1])]


def argument(op: Operation, name: str, is_amount: bool) -> Span:
    it = op.arguments[name]
    if is_amount and isinstance(it, str) and _AMOUNT.fullmatch(it):
        return Span(display.reveal(f"{it} {op.currency or ''}".strip()), is_value=True)
    return value(it)


def sentence(review: Review) -> list[Span]:
    """A summary, which may leave arguments out. Nobody should decide without `arguments`."""
    return sentence_of(review.operation, review.sentence)


def sentence_of(op: Operation, phrases: Iterable[Phrase]) -> list[Span]:
    spans = []
    for phrase in phrases:
        spans.append(words(phrase.words))
        if phrase.argument is not None:
            shown = argument(op, phrase.argument, phrase.is_amount)
            # All of a value or none: its start can look harmless when its end is not.
            is_long = len(shown.text) > _LONGEST_IN_A_SENTENCE
            spans.append(words("(too long for this line)") if is_long else shown)
    return spans


def is_amount(review: Review, name: str) -> bool:
    return name in money(review).plain


def money(review: Review) -> Money:
    return Money(review.tool.arguments if review.tool else {})


def total(review: Review) -> str | None:
    """What rules and limits count, where that is not simply the call's one amount."""
    op, places = review.operation, money(review)
    counted = places.total(op.arguments) if places.is_itemised else None
    return amounts.rounded_up(counted, op.currency) if counted and op.currency else None


def in_all(review: Review) -> list[Line]:
    """The line that follows the arguments, if there is such a total."""
    if (counted := total(review)) is None:
        return []
    said = f"{counted} {review.operation.currency} in all. Rules and limits go by this sum."
    return [Line("Counts as", [words(said)])]


def items(review: Review) -> dict[str, list[Span]]:
    """Each list that holds amounts, item by item, for a surface that has room for rows."""
    op, places = review.operation, money(review)
    priced = places.found(op.arguments)
    return {
        name: [
            Span(_pieces(each, (name, n), priced, op.currency), is_value=True)
            for n, each in enumerate(op.arguments[name])
        ]
        for name in places.nested
        if isinstance(op.arguments.get(name), list)
    }


def arguments(review: Review) -> dict[str, Line]:
    """Every argument in full, by name, in the order in which the tool declares them."""
    op = review.operation
    declared = review.tool.arguments.get("properties", {}) if review.tool else {}
    names = [name for name in {**declared, **op.arguments} if name in op.arguments]
    places = money(review)
    priced = places.found(op.arguments)

    def shown(name: str) -> Span:
        if name in places.nested:
            return Span(_pieces(op.arguments[name], (name,), priced, op.currency), is_value=True)
        return argument(op, name, name in places.plain)

    return {
        name: Line(display.visible(label(name)), [shown(name)], oddities(op.arguments[name]))
        for name in names
    }


def oddities(it: Any) -> str | None:
    found = display.unusual(json.dumps(it, ensure_ascii=False))
    return f"Has unusual characters: {'; '.join(found)}." if found else None


def origins(review: Review) -> list[Line]:
    """Where each value that carries authority came from."""
    return [
        Line(
            display.visible(label(each.argument)),
            _explanation(each),
            "Check this value before you approve."
            if each.source in ("untrusted", "unknown") or each.authority == "sensitive"
            else None,
        )
        for each in review.origins
    ]


def _explanation(origin: Origin) -> list[Span]:
    """The gate's sentence begins with the agent's value, which may read like a sentence itself."""
    start = provenance.abridged(origin.value)
    if not (start and origin.explanation.startswith(start)):
        return [words(origin.explanation)]
    rest = origin.explanation.removeprefix(start).replace("the initiator's", "the original")
    is_number = origin.authority == "amount" and _AMOUNT.fullmatch(start)
    shown = Span(display.reveal(start), is_value=True) if is_number else value(start)
    return [shown, words(rest)]


def message(known: Iterable[Origin], text: str) -> list[Span]:
    """A reason's message, with the values apart wherever it quotes an origin."""
    quoted = {each.explanation: each for each in known if each.explanation in text}
    if not quoted:
        return [words(text)]
    pattern = "|".join(map(re.escape, sorted(quoted, key=len, reverse=True)))
    return [
        span
        for part in re.split(f"({pattern})", text)
        for span in (_explanation(quoted[part]) if part in quoted else [words(part)])
    ]


def why(review: Review) -> list[Span]:
    """Why it stands where it does."""
    op = review.operation
    if op.reason is None:
        return []
    text = op.reason.message
    cause, _, _ = text.rpartition(" Approval is needed: ")
    if cause and review.open_seats:
        text = f"{cause} It needs approval from {seats(review.open_seats, op.initiator)}."
    return stated(op.reason.code, text, review.origins)


def stated(code: str, text: str, known: Iterable[Origin]) -> list[Span]:
    """A reason's message, with whatever it quotes of a person, a receiver or an agent apart."""
    lead, _, said = text.partition(": ")
    if said and code in _ENDS_IN_A_QUOTE:
        return [words(f"{lead}: "), value(said)]
    return message(known, text)


def seats(roles: list[str], initiator: str) -> str:
    def who(role: str, count: int) -> str:
        if role == INITIATOR:
            return initiator
        return f"someone in {role}" if count == 1 else f"{count} people in {role}"

    return " and ".join(who(role, roles.count(role)) for role in dict.fromkeys(roles))


def parties(op: Operation) -> str:
    return op.caller if op.caller == op.initiator else f"{op.caller} for {op.initiator}"


def facts(review: Review) -> list[Line]:
    """Who asked, why it stands where it does, and what the receiver promises."""
    op, tool, run = review.operation, review.tool, review.run
    lines = [Line("Asked by", [words(parties(op))])]
    if review.editors:
        lines.append(Line("Edited by", [words(", ".join(review.editors))]))
    if run and run.request:
        lines.append(Line("Their request", [value(run.request)]))
    if op.reason:
        lines.append(Line("Why", why(review)))
    if tool and tool.guarantee:
        lines.append(Line("Guarantee", [words(GUARANTEES[tool.guarantee])]))
    return lines


def lines(review: Review) -> list[Line]:
    """What a message must hold, whole, for a person to decide from it."""
    sources = [each._replace(label=f"{each.label} came from") for each in origins(review)]
    return [*arguments(review).values(), *in_all(review), *sources, *facts(review)]
