"""What the gate sent in a period, and on whose word. The log says who; the proposal, how much."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

import jiter

from sayso.kernel.model.principals import THE_HOST
from sayso.statements.log import Entry
from sayso.statements.statements_sql import Sent
from sayso.statements.sums import Total, spelt
from sayso.tools.declaration import Declaration
from sayso.values import amounts, moments
from sayso.values.documents import Document, digest
from sayso.wire import statements as wire

CLAIMS = ("running", "found_sent")
MOST_DOUBTS = 200  # that are listed, for each tool

_OUTCOMES: dict[str, wire.Outcome] = {
    "succeeded": "confirmed",
    "unverified": "unconfirmed",
    "resolved": "settled_by_a_person",
    "failed": "failed",
}


def voters(authority: Document, initiator: str | None) -> tuple[wire.Approver, ...]:
    """From a claim's entry, which names the approvals that the gate relied on."""

    def approver(name: str) -> wire.Approver:
        credential = authority.get("approved_with", {}).get(name)
        issuer = credential.get("issued_by") if isinstance(credential, dict) else None
        return wire.Approver(
            name=name,
            on_behalf_of=authority.get("on_behalf_of", {}).get(name),
            signed=name in authority.get("signed_by", ()),
            with_host_token=issuer == THE_HOST,
            is_initiator=name == initiator,
        )

    return tuple(map(approver, authority.get("approvers") or ()))


class Word(NamedTuple):
    """On whose word a write was sent."""

    kind: Any
    rules: tuple[str, ...] = ()
    granted_by: str = ""
    approvers: tuple[wire.Approver, ...] = ()


def _word(op: Sent, authority: Document, makers: Mapping[str, str]) -> Word:
    if "approvers" not in authority:
        return Word("forgotten")
    if approvers := voters(authority, op.initiator):
        return Word("approved", approvers=approvers)
    if grant := authority.get("grant"):
        return Word("grant", granted_by=makers.get(grant, grant))
    if authority.get("nothing_to_remove"):
        return Word("nothing_to_do")
    return Word("rule", tuple(authority.get("rules") or ()))


def _totals() -> defaultdict[Any, Total]:
    return defaultdict(Total)


@dataclass
class ToolWrites:
    name: str
    declaration: Declaration | None  # None if the tool has been removed since
    parts: defaultdict[str, Total] = field(default_factory=_totals)
    outcomes: defaultdict[wire.Outcome, Total] = field(default_factory=_totals)
    words: defaultdict[Word, Total] = field(default_factory=_totals)
    doubts: list[wire.Doubt] = field(default_factory=list)
    mismatches: int = 0
    erased: int = 0
    altered: int = 0  # their proposals are not those that the log names

    def add(self, op: Sent, entry: Entry, authority: Document, makers: Mapping[str, str]) -> None:
        outcome = _OUTCOMES.get(op.state, "in_doubt")
        parts = {"sent": 1, "in_plans": op.plan_id, "undos": op.undoes, "undone": op.undone_at}
        totals = [self.parts[name] for name, is_one in parts.items() if is_one]
        totals += [self.outcomes[outcome], self.words[_word(op, authority, makers)]]
        amount, currency, is_known = self._money(op, authority["digest"])
        for total in totals:
            total.add(currency, amount)
            total.without_amount += not is_known
        self.mismatches += op.state == "mismatch"
        if outcome == "in_doubt" and len(self.doubts) < MOST_DOUBTS:
            self.doubts.append(
                wire.Doubt(
                    operation=op.id,
                    tool=op.tool,
                    sent_at=moments.utc(entry.at),
                    state=op.state,
                    amount=amount and spelt(Decimal(amount), currency),
                    currency=currency,
                )
            )

    def _money(self, op: Sent, logged: str) -> tuple[str | None, str | None, bool]:
        """The amount, the currency, and whether the gate still knows what it moved."""
        tool, body = self.declaration, bytes(op.body)
        if digest(body) != logged:
            self.erased += op.erased_at is not None
            self.altered += op.erased_at is None
            return None, None, tool is not None and not _may_move_money(tool)
        content = jiter.from_json(body)
        arguments, currency = content["arguments"], content["currency"]
        total = tool.arguments.total(arguments) if tool else None
        if total is None:
            with suppress(ValueError):  # it takes `amount: float`, or was declared otherwise then
                total = amounts.parse(arguments.get("amount"))
        if total is None:
            return None, None, not currency or (tool is not None and not _may_move_money(tool))
        return f"{total:f}", currency, True

    @property
    def shown(self) -> wire.Writes:
        words = sorted(self.words.items(), key=lambda it: (it[0].kind, -it[1].count))
        return wire.Writes(
            tool=self.name,
            **{name: self.parts[name].shown for name in ("sent", "in_plans", "undos", "undone")},
            outcomes={name: total.shown for name, total in self.outcomes.items()},
            authorities=[
                wire.Authority(
                    kind=word.kind,
                    rules=list(word.rules),
                    granted_by=word.granted_by or None,
                    approvers=list(word.approvers),
                    total=total.shown,
                )
                for word, total in words
            ],
        )


def _may_move_money(tool: Declaration) -> bool:
    return tool.arguments.has_money or "amount" in tool.arguments.names


def is_first_claim(op: Sent, entry: Entry, detail: Document) -> bool:
    """A write that a restored gate finds in the source has no claim, unless it had one before."""
    return "approvers" in detail if entry.event == "running" else op.claimed_at == entry.at
