"""One piece of agent work, and the bounded yeses that the gate holds for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from sayso.kernel.model.proposals import Content
from sayso.values import amounts
from sayso.values.documents import Document, canonical
from sayso.values.money import TOTAL
from sayso.values.provenance import Message

Maker = Literal["person", "service", "issuer"]


@dataclass(frozen=True, slots=True)
class Run:
    id: str
    tenant: str
    agent: str
    initiator: str
    request: str | None
    scope: list[str] | None
    root_id: str  # a run and its sub-agents' runs share what they have read
    parent_id: str | None
    delegators: list[str]  # the agents above it, outermost first
    opened_by: str  # for a sub-agent's run, whoever opened the root
    created_at: float
    expires_at: float
    closed_at: float | None = None
    messages: Sequence[Message] = ()  # the initiator's later words, which the root run holds

    def allows(self, tool: str) -> bool:
        return self.scope is None or tool in self.scope

    def is_open(self, now: float) -> bool:
        return self.closed_at is None and now < self.expires_at


@dataclass(frozen=True, slots=True)
class Grant:
    id: str
    run_id: str
    tool: str
    build: str
    arguments: Document  # fixed values, amounts apart
    exactly: Mapping[str, str]  # fixed amounts
    at_most: Mapping[str, str]  # ceilings for each use: on an amount, or on the sum as `total`
    currency: str | None
    uses: int
    used: int
    maker_kind: Maker
    maker: str
    created_at: float
    expires_at: float
    revoked_at: float | None = None
    operation_id: str | None = None  # if it was made with its maker's approval of that operation

    def is_live(self, now: float) -> bool:
        return self.revoked_at is None and now < self.expires_at

    def covers(self, content: Content, total: Decimal | None) -> bool:
        given = content.arguments
        bounded = {**given, TOTAL: total}  # never less than an argument of that name
        if (self.tool, self.build, self.currency) != (
            content.tool,
            content.build,
            content.currency,
        ):
            return False
        if None in (*map(given.get, self.exactly), *map(bounded.get, self.at_most)):
            return False
        return (
            all(_identical(given.get(name), value) for name, value in self.arguments.items())
            and all(amounts.parse(given[n]) == amounts.parse(v) for n, v in self.exactly.items())
            and all(amounts.parse(bounded[n]) <= amounts.parse(v) for n, v in self.at_most.items())
        )


def _identical(one: object, other: object) -> bool:
    return canonical(one) == canonical(other)  # to Python, [1] == [True]


@dataclass(frozen=True, slots=True)
class Allowance:
    """The most that a host or an issuer may grant for one tool."""

    amount: str | None  # the name of the tool's Amount, where that is the whole sum
    ceilings: Mapping[str, str]  # by currency
    uses: int

    def exceeded_by(self, grant: Grant) -> str | None:
        if grant.uses > self.uses:
            return f"more than {self.uses} uses"
        if not self.ceilings:
            return None
        bound = grant.at_most.get(TOTAL)
        if self.amount:
            bound = grant.exactly.get(self.amount) or grant.at_most.get(self.amount) or bound
        ceiling = self.ceilings.get(grant.currency or "")
        if ceiling is None:
            return f"anything in {grant.currency}"
        if bound is None or amounts.parse(bound) > amounts.parse(ceiling):
            return (
                f"more than {ceiling} {grant.currency}; bound {self.amount or TOTAL} with at_most"
            )
        return None
