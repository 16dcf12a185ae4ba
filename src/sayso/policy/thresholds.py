"""Why a call needs review, in numbers, where the rules' syntax trees prove it.

Only the call's own amount and currency and a rule's constants are used. So a sentence never
depends on the record, which the agent that hears it may not be allowed to read.
"""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from sayso.kernel.checks.policy import Question
from sayso.kernel.model.principals import Principal
from sayso.policy.rules import FactPath, Node, Rule, path_of
from sayso.values import amounts
from sayso.values.money import TOTAL, Money

NO_RULE = "The rules do not let this run without review."

_SIGNS = {"lessThan": "<", "lessThanOrEqual": "<=", "greaterThan": ">", "greaterThanOrEqual": ">="}
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


class _Terms(NamedTuple):
    """What must be so for a rule to apply."""

    bounds: list[tuple[str, Decimal]]  # on the call's amount
    currencies: set[str]
    is_all: bool  # it has no other condition


class _Ceiling(NamedTuple):
    amount: Decimal
    is_included: bool
    is_all: bool


def no_permit(rules: Sequence[Rule], money: Money, who: Principal, question: Question) -> str:
    """For a call that no permit covers. It names a ceiling only if that alone stops every one."""
    amount, currency = _amount(money, question), question.content.currency
    permits = [_terms(it, money) for it in rules if not it.forbids and it.covers_principal(who)]
    if amount is None or currency is None or not permits:
        return NO_RULE
    ceilings = []
    for terms in (each for each in permits if each.currencies <= {currency}):
        own = [_Ceiling(at, sign == "<=", terms.is_all) for sign, at in terms.bounds if "<" in sign]
        if not own:
            return NO_RULE
        ceilings.append(min(own))
    if not ceilings:
        return f"No amount in {currency} may run without review."
    most = max(ceilings)
    if amount < most.amount or (amount == most.amount and most.is_included):
        return NO_RULE
    subject, limit = _subject(money, question, amount), amounts.shown(most.amount, currency)
    if not most.is_included:
        return f"{subject} is not below {limit}, and only less may run without review."
    if not most.is_all:
        return f"{subject} is above {limit}, and no more than that may ever run without review."
    return f"{subject} is above the {limit} that may run without review."


def of_forbid(rule: Rule, money: Money, question: Question) -> str | None:
    """For a forbid that applies, and whose author gave no reason."""
    amount, currency = _amount(money, question), question.content.currency
    floors = [(at, sign) for sign, at in _terms(rule, money).bounds if ">" in sign]
    if amount is None or currency is None or not floors:
        return None
    (floor, sign), subject = max(floors), _subject(money, question, amount)
    limit = amounts.shown(floor, currency)
    if rule.id.startswith("tools."):  # the shorthand, whose permit has the same ceiling
        return f"{subject} is above the {limit} that may run without review."
    how = "above" if sign == ">" else "not below"
    return f"{subject} is {how} {limit}, so the rule {rule.id!r} asks for review."


def _amount(money: Money, question: Question) -> Decimal | None:
    if question.sums:
        return Decimal(question.sums[TOTAL]) if TOTAL in question.sums else None
    return money.total(question.content.arguments)


def _subject(money: Money, question: Question, amount: Decimal) -> str:
    if question.sums:  # a plan's sum, which the sentence before this one gives
        return "The amount"
    return amounts.shown(amount, question.content.currency) + " in all" * money.is_itemised


def _terms(rule: Rule, money: Money) -> _Terms:
    facts: list[FactPath] = [("context", TOTAL)]
    facts += [] if money.is_itemised else [("context", "args", name) for name in money.plain]
    bounds, currencies, is_all = [], set(), rule.tree["resource"]["op"] in ("All", "is")
    for condition in rule.tree["conditions"]:
        for node, holds in _musts(condition["body"], condition["kind"] == "when"):
            if bound := _bound(node, facts):
                bounds.append((bound[0] if holds else _NEGATED[bound[0]], bound[1]))
                continue
            match node:
                case {"==": {"left": left, "right": {"Value": str(code)}}} if holds and path_of(
                    left
                ) == ("context", "currency"):
                    currencies.add(code)
                case {"has": {"left": left, "attr": name}} if (*path_of(left), name) in facts:
                    is_all &= holds
                case _:
                    is_all = False
    return _Terms(bounds, currencies, is_all and len(bounds) == 1)


def _musts(node: Node, holds: bool) -> Iterator[tuple[Node, bool]]:
    """The parts that must each be true, or each false, for the whole to come out as `holds`."""
    if "!" in node:
        yield from _musts(node["!"]["arg"], not holds)
    elif both := node.get("&&" if holds else "||"):
        yield from _musts(both["left"], holds)
        yield from _musts(both["right"], holds)
    else:
        yield node, holds


def _bound(node: Node, facts: Sequence[FactPath]) -> tuple[str, Decimal] | None:
    for name, sign in _SIGNS.items():
        match node.get(name):
            case [fact, {"decimal": [{"Value": str(at)}]}] if path_of(fact) in facts:
                return sign, Decimal(at)
            case [{"decimal": [{"Value": str(at)}]}, fact] if path_of(fact) in facts:
                return _MIRRORED[sign], Decimal(at)
    return None
