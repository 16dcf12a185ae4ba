"""A proposal laid out for reading: its arguments, its record, and what to look at twice."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sayso.presentation import wording
from sayso.presentation.wording import Line, Span
from sayso.queries import operation_page
from sayso.server.web.visits import Visit
from sayso.values.money import TOTAL
from sayso.values.sentences import label
from sayso.wire import replies, requests, routes

_LONG = 1_000  # characters: more than fits a phone's screen
_MANY_LINES = 15


class Field(NamedTuple):
    label: str
    before: Span
    after: Span | None  # only where it is expected to change
    warning: str | None


@dataclass(frozen=True)
class Sheet:
    dossier: operation_page.Dossier
    arguments: dict[str, Line]
    facts: list[Field]
    outsiders: list[Field]  # anyone may have written these
    cautions: list[str]
    rows: dict[str, list[Span]]  # the items of each list that holds amounts

    @property
    def review(self) -> replies.Review:
        return self.dossier.review

    @property
    def op(self) -> replies.Operation:
        return self.review.operation

    @property
    def ceilings(self) -> dict[str, str]:
        """What a grant made from it must bound, each with the value that it has here."""
        given = {name: self.op.arguments.get(name) for name in wording.money(self.review).plain}
        given |= {TOTAL: total} if (total := wording.total(self.review)) else {}
        return {name: amount for name, amount in given.items() if amount is not None}

    @property
    def may_vary(self) -> list[str]:
        """The arguments that such a grant may leave open. No money is left without a ceiling."""
        money = wording.money(self.review)
        fixed = money.plain if TOTAL in self.ceilings else money.holders
        return [name for name in self.arguments if name not in fixed]

    def origins(self, argument: str) -> list[Line]:
        both = zip(self.review.origins, wording.origins(self.review), strict=True)
        return [line for origin, line in both if origin.argument == argument]

    def was_shown(self, digest: str, grounds: str) -> bool:
        return (digest, grounds) == (self.op.digest, self.dossier.grounds)


async def load(visit: Visit, operation_id: str | None = None) -> Sheet:
    one: requests.One = routes.REVIEW.parse({"id": operation_id or id_of(visit)})
    found = await visit.use(operation_page.of, one.id)
    review = found.review
    arguments = wording.arguments(review)
    facts, outsiders = (_fields(review, is_trusted) for is_trusted in (True, False))
    cautions = _cautions(review, arguments)
    return Sheet(found, arguments, facts, outsiders, cautions, wording.items(review))


def id_of(visit: Visit) -> str:
    return str(visit.request.path_params["id"])


def _fields(review: replies.Review, is_trusted: bool) -> list[Field]:
    record, after = review.record, review.preview or {}
    if record is None:
        return []
    return [
        Field(
            label(name),
            _value(before),
            _value(after[name]) if name in after else None,
            wording.oddities([before, after.get(name)]),
        )
        for name, before in record.fields.items()
        if (name in record.trusted or _is_blank(before, after.get(name))) == is_trusted
    ]


def _is_blank(*values: Any) -> bool:
    """Nobody's text, so nothing to set apart."""
    return all(each in (None, "") for each in values)


def _value(it: Any) -> Span:
    if isinstance(it, bool):
        return wording.words("Yes" if it else "No")
    return wording.words("Not set") if it is None else wording.value(it)


def _cautions(review: replies.Review, arguments: dict[str, Line]) -> list[str]:
    """Said again beside the buttons, which a person can reach without scrolling past the cause."""
    found = []
    if (seen := review.existing) and (not seen.readable or any(it.same for it in seen.effects)):
        found.append(seen.summary)
    for line in arguments.values():
        if len(line.text) > _LONG or line.text.count("\\n") > _MANY_LINES:
            found.append(f"{line.label} is long. Read it to the end.")
        if line.warning:
            found.append(f"{line.label} has unusual characters.")
    for origin in review.origins:
        if origin.authority == "sensitive":
            found.append(f"{label(origin.argument)} may hold sensitive information.")
        elif origin.source == "untrusted":
            found.append(f"{label(origin.argument)} came from text that an outsider can write.")
    return list(dict.fromkeys(found))
