"""Which fields and arguments a rule's outcome depends on, however its conditions are spelt."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sayso.policy import schema
from sayso.policy.rules import FactPath, Node, Purpose, Rule
from sayso.tools.declaration import Declaration

MATCHES = ("==", "!=", "like", "contains", "containsAll", "containsAny", "has")


@dataclass(frozen=True, slots=True)
class Use:
    path: FactPath
    opens: bool  # a match, or being true, can be what lets the call through
    test: str  # the operator that looks at it
    beside: tuple[FactPath, ...] = ()  # what it is compared with, where that is no constant
    texts: tuple[str, ...] = ()  # the strings that it is compared with; a pattern keeps its *


def actions_of(tool: Declaration, purpose: Purpose) -> list[str]:
    """Those under which the rules are asked about it: its name, and its readback's permission."""
    if purpose == "review":
        return [tool.name] if tool.is_write else []
    permission = tool.readback and tool.readback.permission
    return [tool.name, permission] if permission else [tool.name]


def known_of(tool: Declaration, action: str | None = None) -> dict[str, str]:
    return {"action": action or tool.name, "resource": schema.resource_type(tool)}


def uses(rule: Rule, known: Mapping[str, str]) -> list[Use]:
    return list(_tested(condition(rule, known), {not rule.forbids}))


def paths_read(node: Node) -> list[FactPath]:
    """Everything that a condition depends on."""
    return [use.path for use in _tested(node, {True, False})]


def condition(rule: Rule, known: Mapping[str, str]) -> Node:
    """All of its conditions as one, less the branches that cannot matter.

    `known` may give the name of the "action", and the types of "resource" and "principal".
    """
    whole: Node = {"Value": True}
    for each in rule.tree["conditions"]:
        body = each["body"] if each["kind"] == "when" else {"!": {"arg": each["body"]}}
        whole = {"&&": {"left": whole, "right": body}}
    return settled(whole, partial(_by_kind, known))


def truth(node: Node) -> bool | None:
    value = node.get("Value")
    return value if isinstance(value, bool) else None


def settled(node: Node, answer: Callable[[Node], bool | None]) -> Node:
    """What is left of a condition once `answer` has answered each test in it that it can."""
    ((operator, inner),) = node.items()
    if operator == "!":
        arg = settled(inner["arg"], answer)
        return {"!": {"arg": arg}} if truth(arg) is None else {"Value": not truth(arg)}
    if operator in ("&&", "||"):
        left, right = settled(inner["left"], answer), settled(inner["right"], answer)
        if (decisive := operator == "||") in (truth(left), truth(right)):
            return {"Value": decisive}
        if truth(left) is None and truth(right) is None:
            return {operator: {"left": left, "right": right}}
        return left if truth(left) is None else right
    if operator == "if-then-else":
        parts = {name: settled(part, answer) for name, part in inner.items()}
        choice = truth(parts["if"])
        return {operator: parts} if choice is None else parts["then" if choice else "else"]
    return node if (given := answer(node)) is None else {"Value": given}


def _by_kind(known: Mapping[str, str], test: Node) -> bool | None:
    ((operator, inner),) = test.items()
    subject = inner["left"].get("Var", "") if operator in ("is", "in", "==", "!=") else ""
    if subject == "action" and subject in known and operator != "is":
        entities = [_entity(each) for each in inner["right"].get("Set", [inner["right"]])]
        if all(entities):
            is_named = any(entity["id"] == known["action"] for entity in entities)
            return is_named != (operator == "!=")
    elif subject != "action" and subject in known and operator == "is":
        if inner["entity_type"] != known[subject]:
            return False
        return None if "in" in inner else True
    return None


def _entity(node: Node) -> Node:
    value = node.get("Value")
    return value.get("__entity", {}) if isinstance(value, dict) else {}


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
        yield from _tested(inner["if"], _choosing(inner, helps))
        yield from _tested(inner["then"], helps)
        yield from _tested(inner["else"], helps)
    elif operator in ("==", "!=") and (flag := _compared_with_a_truth(inner)):
        yield from _tested(flag[0], helps if flag[1] == (operator == "==") else opposite)
    elif operator in (".", "Var", "Value"):
        yield from (Use(path, True in helps, "true") for path in paths(node))
        yield from _inside(node)
    else:
        yield from _compared(operator, inner, opposite if operator == "!=" else helps)


def _choosing(branches: Node, helps: set[bool]) -> set[bool]:
    """With a constant for one branch, an `if` is an && or an || in other words."""
    then, otherwise = truth(branches["then"]), truth(branches["else"])
    if then is None and otherwise is None:
        return {True, False}
    return helps if then is True or otherwise is False else {not each for each in helps}


def _compared_with_a_truth(inner: Node) -> tuple[Node, bool] | None:
    for one, other in (("left", "right"), ("right", "left")):
        if (constant := truth(inner[other])) is not None:
            return inner[one], constant
    return None


def _compared(operator: str, inner: Any, helps: set[bool]) -> Iterator[Use]:
    operands = _operands(inner)
    found = [path for operand in operands for path in paths(operand)]
    texts = [text for operand in operands for text in _texts(operand)]
    if operator == "has":
        names = [inner["attr"]] if isinstance(inner["attr"], str) else inner["attr"]
        found = paths(inner["left"], tuple(names))
    elif operator == "like":
        texts.append("".join("*" if p == "Wildcard" else p["Literal"] for p in inner["pattern"]))
    for path in found:
        others = tuple(other for other in found if other != path)
        opens = True in helps or operator not in MATCHES
        yield Use(path, opens, operator, others, tuple(texts))
    for operand in operands:
        yield from _inside(operand)


def within(node: Node) -> Iterator[Node]:
    """This expression, and every one inside it."""
    yield node
    ((operator, inner),) = node.items()
    if operator in ("Record", "if-then-else"):
        inner = list(inner.values())
    for operand in _operands(inner) if operator not in ("Var", "Value") else ():
        yield from within(operand)


def _operands(inner: Any) -> list[Node]:
    if isinstance(inner, list):
        return inner
    return [inner[side] for side in ("left", "right", "arg", "in") if side in inner]


def _parts(node: Node) -> list[Node]:
    """The values that this one is put together, or picked, from."""
    ((operator, inner),) = node.items()
    if operator in ("Record", "Set"):
        return list(inner.values() if operator == "Record" else inner)
    names = {".": ("left",), "if-then-else": ("then", "else")}.get(operator, ())
    return [inner[name] for name in names]


def _texts(node: Node) -> list[str]:
    value = node.get("Value")
    return [value] if isinstance(value, str) else [t for part in _parts(node) for t in _texts(part)]


def paths(node: Node, steps: FactPath = ()) -> list[FactPath]:
    """Everywhere that this value, followed by these attributes, can come from unchanged."""
    ((operator, inner),) = node.items()
    if operator == "Var":
        return [(inner, *steps)]
    if entity := _entity(node):
        return [(entity["type"], *steps)] if steps else []
    if operator == ".":
        return paths(inner["left"], (inner["attr"], *steps))
    if operator == "Record" and steps:
        return paths(inner[steps[0]], steps[1:]) if steps[0] in inner else []
    return [path for part in _parts(node) for path in paths(part, steps)]


def _inside(node: Node) -> Iterator[Use]:
    """What a value depends on through the conditions and computations within it."""
    ((operator, inner),) = node.items()
    if operator == "if-then-else":
        yield from _tested(inner["if"], {True, False})
    elif operator not in (".", "Record", "Set", "Var", "Value"):
        yield from (replace(use, opens=True) for use in _tested(node, {True, False}))
    for part in _parts(node):
        yield from _inside(part)
