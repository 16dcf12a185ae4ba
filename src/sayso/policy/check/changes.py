"""Whether a change to one field of the target can change a rule's answer."""

import json
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, Literal

from sayso.policy.check.expressions import paths_read, settled, truth
from sayso.policy.rules import Node, path_of

Direction = Literal["up", "down"]

OTHER = object()  # any value that no rule names

_MOST_CASES = 4_096
_SAME = [(False, False), (True, True)]
_ANY = [*_SAME, (False, True), (True, False)]
_BELOW = ("<", "<=", "lessThan", "lessThanOrEqual")
_ABOVE = (">", ">=", "greaterThan", "greaterThanOrEqual")
_EQUALITIES = {"==": operator.eq, "!=": operator.ne}


@dataclass(frozen=True, slots=True)
class Change:
    """From one value to another, or else by any distance in one direction."""

    field: str
    before: Any = None
    after: Any = None
    direction: Direction | None = None

    def describe(self) -> str:
        if self.direction:
            return f"move it {self.direction}"
        start = "" if self.before is OTHER else f" from {json.dumps(self.before)}"
        return f"move it{start} to {json.dumps(self.after)}"


def can_become(condition: Node, change: Change, answers: set[bool]) -> bool:
    """Whether the change can turn the condition into one of these answers. True if in doubt.

    It tries every way in which the tests inside the condition can come out, before and after.
    """
    tests = dict(_tests(condition))
    options = [_outcomes(test, change) for test in tests.values()]
    if prod(map(len, options)) > _MOST_CASES:
        return True
    for case in product(*options):
        before, after = (
            _given(condition, {key: pair[side] for key, pair in zip(tests, case, strict=True)})
            for side in (0, 1)
        )
        if before != after and after in answers:
            return True
    return False


def answer(condition: Node, field: str, value: Any) -> bool | None:
    """While the field has this value. None if that depends on more."""
    return truth(settled(condition, lambda test: _answer(test, field, value)))


def _tests(node: Node) -> Iterator[tuple[str, Node]]:
    ((name, inner),) = node.items()
    if name in ("!", "&&", "||", "if-then-else"):
        for part in inner.values():
            yield from _tests(part)
    elif truth(node) is None:
        yield json.dumps(node), node


def _given(condition: Node, answers: Mapping[str, bool]) -> bool | None:
    return truth(settled(condition, lambda test: answers.get(json.dumps(test))))


def _reads(node: Node, field: str) -> bool:
    """Also by way of a literal, as in `Order::"7".status`."""
    return any(path[1:2] == (field,) and path[0] != "context" for path in paths_read(node))


def _outcomes(test: Node, change: Change) -> list[tuple[bool, bool]]:
    if not _reads(test, change.field):
        return _SAME
    if change.direction:
        return _when_shifted(test, change)
    before, after = (_answer(test, change.field, each) for each in (change.before, change.after))
    return [pair for pair in _ANY if before in (None, pair[0]) and after in (None, pair[1])]


def _when_shifted(test: Node, change: Change) -> list[tuple[bool, bool]]:
    ((name, inner),) = test.items()
    if name == "has":
        return _SAME
    if name in _BELOW + _ABOVE:
        left, right = inner if isinstance(inner, list) else (inner["left"], inner["right"])
        for own, other, is_a_ceiling in (
            (left, right, name in _BELOW),
            (right, left, name in _ABOVE),
        ):
            if path_of(own) == ("resource", change.field) and not _reads(other, change.field):
                becomes = is_a_ceiling == (change.direction == "down")
                return [*_SAME, (not becomes, becomes)]
    return _ANY


def _answer(test: Node, field: str, value: Any) -> bool | None:
    """None unless it is a plain test of the field against constants."""
    ((name, inner),) = test.items()
    own = ("resource", field)
    if path_of(test) == own:
        return value if isinstance(value, bool) else None
    if name == "has" and (*path_of(inner["left"]), inner["attr"]) == own:
        return value is not None
    if name in _EQUALITIES:
        for one, other in (("left", "right"), ("right", "left")):
            if path_of(inner[one]) == own and _is_plain(inner[other]):
                return bool(_EQUALITIES[name](value, inner[other]["Value"]))
    if name == "contains" and path_of(inner["right"]) == own:
        members = inner["left"].get("Set")
        if members is not None and all(map(_is_plain, members)):
            return any(value == each["Value"] for each in members)
    return None


def _is_plain(node: Node) -> bool:
    return isinstance(node.get("Value"), str | int)
