"""Which fields and arguments a rule's outcome depends on, however its conditions are spelt."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sayso.policy.rules import Rule

Node = Mapping[str, Any]

# Where a value lies: ("resource", "notes"), ("context", "args", "amount"), ("Order", "paid").
Place = tuple[str, ...]

_MATCHES = ("==", "!=", "like", "contains", "containsAll", "containsAny", "has")


@dataclass(frozen=True, slots=True)
class Use:
    place: Place
    opens: bool  # a match, or being true, can be what lets the call through
    test: str  # the operator that looks at it
    beside: tuple[Place, ...] = ()  # what it is compared with, where that is no constant


def uses(rule: Rule) -> list[Use]:
    found: list[Use] = []
    for condition in rule.tree["conditions"]:
        helps = (condition["kind"] == "when") != rule.forbids
        found += _tested(condition["body"], {helps})
    return found


def _tested(node: Node, helps: set[bool]) -> Iterator[Use]:
    """For a condition. `helps` says whether its being true helps the call, hinders it, or both."""
    ((operator, inner),) = node.items()
    opposite = {not each for each in helps}
    if operator == "!":
        yield from _tested(inner["arg"], opposite)
    elif operator in ("&&", "||"):
        yield from _tested(inner["left"], helps)
        yield from _tested(inner["right"], helps)
    elif operator == "if-then-else":
        yield from _tested(inner["if"], {True, False})
        yield from _tested(inner["then"], helps)
        yield from _tested(inner["else"], helps)
    elif operator in ("==", "!=") and (flag := _compared_with_a_truth(inner)):
        yield from _tested(flag[0], helps if flag[1] == (operator == "==") else opposite)
    elif operator in (".", "Var", "Value"):
        yield from (Use(place, True in helps, "true") for place in _places(node))
        yield from _inside(node)
    else:
        yield from _compared(operator, inner, opposite if operator == "!=" else helps)


def _compared_with_a_truth(inner: Node) -> tuple[Node, bool] | None:
    for one, other in (("left", "right"), ("right", "left")):
        if isinstance(truth := inner[other].get("Value"), bool):
            return inner[one], truth
    return None


def _compared(operator: str, inner: Any, helps: set[bool]) -> Iterator[Use]:
    operands = _operands(inner)
    places = [place for operand in operands for place in _places(operand)]
    if operator == "has":
        names = [inner["attr"]] if isinstance(inner["attr"], str) else inner["attr"]
        places = _places(inner["left"], tuple(names))
    for place in places:
        others = tuple(other for other in places if other != place)
        opens = True in helps or operator not in _MATCHES
        yield Use(place, opens, operator, others)
    for operand in operands:
        yield from _inside(operand)


def _operands(inner: Any) -> list[Node]:
    if isinstance(inner, list):
        return inner
    return [inner[side] for side in ("left", "right", "arg", "in") if side in inner]


def _places(node: Node, steps: Place = ()) -> list[Place]:
    """Everywhere that this value, followed by these attributes, can come from unchanged."""
    ((operator, inner),) = node.items()
    if operator == "Var":
        return [(inner, *steps)]
    if operator == "Value":
        entity = inner.get("__entity") if isinstance(inner, dict) else None
        return [(entity["type"], *steps)] if entity and steps else []
    if operator == ".":
        return _places(inner["left"], (inner["attr"], *steps))
    if operator == "if-then-else":
        return _places(inner["then"], steps) + _places(inner["else"], steps)
    if operator == "Record" and steps:
        return _places(inner[steps[0]], steps[1:]) if steps[0] in inner else []
    if operator in ("Record", "Set"):
        members = inner.values() if operator == "Record" else inner
        return [place for member in members for place in _places(member)]
    return []


def _inside(node: Node) -> Iterator[Use]:
    """What a value depends on through the conditions and computations within it."""
    ((operator, inner),) = node.items()
    if operator == ".":
        yield from _inside(inner["left"])
    elif operator == "if-then-else":
        yield from _tested(inner["if"], {True, False})
        yield from _inside(inner["then"])
        yield from _inside(inner["else"])
    elif operator in ("Record", "Set"):
        for member in inner.values() if operator == "Record" else inner:
            yield from _inside(member)
    elif operator not in ("Var", "Value"):
        yield from (replace(use, opens=True) for use in _tested(node, {True, False}))
