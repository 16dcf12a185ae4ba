"""Rules that are valid Cedar and test for something that can never be so.

Cedar's validator refuses `context.args.contry`, but `context.args has contry` is simply false.
A `forbid` behind it would load and never apply, so the gate refuses to start instead.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

from sayso.kernel.model.principals import NAME, PRINCIPAL_SPELLING, is_principal_name
from sayso.policy import schema
from sayso.policy.check import expressions
from sayso.policy.check.expressions import actions_of
from sayso.policy.rules import TENANTS, FactPath, Node, Purpose, Rule, path_of
from sayso.tools.declaration import Declaration
from sayso.tools.records import schema_of
from sayso.values import amounts, provenance, schemas
from sayso.values.documents import Document
from sayso.values.errors import ConfigError, did_you_mean

_NAMES = (("context", "caller"), ("context", "initiator"), ("principal", "name"))
_UNSEEN = (
    "Rules cannot see a float, a Decimal, a dict, a tuple, a mixed union, or a model nested more"
    " than two deep. For money, use sayso.Amount, or test context.total; else use int, str or bool."
)


class _Call(NamedTuple):
    """One kind of question that a rule may be asked."""

    tool: Declaration
    action: str  # the tool's name, or its readback's permission

    @property
    def known(self) -> dict[str, str]:
        return expressions.known_of(self.tool, self.action)


class _Test(NamedTuple):
    """One comparison in a rule, as it comes out for one kind of call."""

    spelt: str  # the same for every kind of call
    problem: str | None = None  # why it can never be true
    choices: Sequence[str] = ()  # what would have been right in place of `wrong`
    wrong: str = ""
    is_hidden: bool = False  # the tool has the value, and Cedar has no type for it


def refuse(tools: Mapping[str, Declaration], rules: Mapping[Purpose, Sequence[Rule]]) -> None:
    """Raises ConfigError. A rule for several tools may test for what only some of them have."""
    for purpose, own in rules.items():
        asked = [_Call(it, each) for it in tools.values() for each in actions_of(it, purpose)]
        for rule in own:
            if calls := [call for call in asked if rule.covers_action(call.action)]:
                _check_conditions(rule, _in_scope(rule, calls))


def _in_scope(rule: Rule, calls: list[_Call]) -> list[_Call]:
    """Cedar's validator has checked the types in the scope, and not the name of a `Tool`."""
    what = rule.tree["resource"]
    record = what.get("in", what).get("entity")
    fitting = [
        call
        for call in calls
        if what.get("entity_type") in (None, call.known["resource"])
        and (record is None or _may_be_the_resource(record, call))
    ]
    if not fitting:
        tool = calls[0].tool
        actual = schema.resource_type(tool) if tool.loader else f'Tool::"{tool.name}"'
        _fail(rule, f"no action of this rule has that resource. That of {tool.name} is {actual}.")
    return fitting


def _check_conditions(rule: Rule, calls: list[_Call]) -> None:
    seen: dict[str, list[_Test]] = {}
    applies = False
    for call in calls if rule.tree["conditions"] else ():
        condition = expressions.condition(rule, call.known)
        for test in _tests_in(condition, call):
            seen.setdefault(test.spelt, []).append(test)
        rest = expressions.settled(condition, partial(_foregone, call))
        applies |= expressions.truth(rest) is not False
        for test in _tests_in(rest, call):
            if test.is_hidden:
                _fail(rule, f"{test.problem} {_UNSEEN}")
    for tests in seen.values():
        if all(test.problem for test in tests):
            choices = [each for test in tests for each in test.choices]
            listed = ", ".join(sorted(set(choices))[:20])
            hint = did_you_mean(tests[0].wrong, choices) or f" There is only: {listed}."
            _fail(rule, f"{tests[0].problem}{hint if choices else ''}")
    # `when { false }` is how people switch a rule off.
    is_off = expressions.truth(expressions.condition(rule, {})) is not None
    if not (applies or is_off):
        _fail(rule, "its conditions cannot all hold for any of its actions, so it never applies.")


def _fail(rule: Rule, problem: str) -> NoReturn:
    raise ConfigError(f"{rule.place}: {problem}")


def _tests_in(condition: Node, call: _Call) -> Iterator[_Test]:
    for node in expressions.within(condition):
        yield from _tests(node, call)


def _foregone(call: _Call, node: Node) -> bool | None:
    """How a test that can never match comes out. None for any other."""
    tests = list(_tests(node, call))
    is_hopeless = tests and all(test.problem and not test.is_hidden for test in tests)
    return "!=" in node if is_hopeless else None


def _tests(node: Node, call: _Call) -> Iterator[_Test]:
    """The node is false, or for `!=` true, if each of these has a problem."""
    ((operator, inner),) = node.items()
    if operator == "has":
        names = [inner["attr"]] if isinstance(inner["attr"], str) else inner["attr"]
        for path in expressions.paths(inner["left"], tuple(names)):
            yield _has(path, call)
    elif operator == "hasTag":
        yield _Test("hasTag", "nothing has tags, so hasTag is never true. Use has.")
    elif operator == "is" and inner["left"] == {"Var": "principal"}:
        kind = inner["entity_type"]
        yield _Test(f"is {kind}", None if kind in schema.KINDS else _not_a_principal(kind))
    elif operator in ("==", "!=", "in", "contains", "containsAny", "containsAll"):
        for one, other in (("left", "right"), ("right", "left")):
            path, constants = path_of(inner[one]), _constants(inner[other])
            for each in constants if path else ():
                yield _equals(path, each, call, or_in=operator == "in")


def _constants(node: Node) -> list[Any]:
    """Empty unless it is a literal, or a set of nothing but literals."""
    items = node.get("Set", [node])
    return [each["Value"] for each in items] if all("Value" in each for each in items) else []


def _has(path: FactPath, call: _Call) -> _Test:
    spelt, shape = ".".join(path), _shape_of(path[0], call)
    if shape is None:  # another tool's kind of record
        return _Test(spelt)
    for depth, name in enumerate(path[1:], 1):
        attributes: Document = shape.get("attributes", {})
        if name in attributes:
            shape = attributes[name]
            continue
        holder = ".".join(path[:depth])
        if _declared(path[: depth + 1], call):
            problem = f"`{holder} has {name}` is never true for {call.tool.name}."
            return _Test(spelt, problem, is_hidden=True)
        problem = f"{holder} never has {name!r}, so `has` is never true."
        return _Test(spelt, problem, list(attributes), name)
    return _Test(spelt)


def _shape_of(root: str, call: _Call) -> Document | None:
    if root == "context":
        return schema.context_shape(call.tool if call.action == call.tool.name else None)
    if root in ("resource", call.known["resource"]):
        return schema.resource_shape(call.tool)
    if root in ("principal", *schema.KINDS):
        return schema.PRINCIPAL
    return {"attributes": {}} if root in ("action", "Role") else None


def _declared(path: FactPath, call: _Call) -> list[Document]:
    """What the tool says that an argument or a field may be, whether or not Cedar sees it."""
    if path[:2] == ("context", "args") and call.action == call.tool.name:
        root, steps = call.tool.arguments.schema, path[2:]
    elif path[0] == "resource" and call.tool.loader and path[1:] != ("version",):
        root, steps = schema_of(call.tool.loader.model), path[1:]
    else:
        return []
    found = [root]
    for step in steps:
        named = [each.get("properties", {}) for each in schemas.choices(found, root)]
        found = [each[step] for each in named if step in each]
    found = schemas.choices(found, root)
    items = [each.get("items", each) for each in found if each.get("type") != "null"]
    return schemas.choices(items, root) or found


def _equals(path: FactPath, value: Any, call: _Call, *, or_in: bool) -> _Test:
    name = ".".join(path)
    spelt, never = f"{name} == {value!r}", f"{name} is never {value!r}."
    if isinstance(value, dict) and (entity := value.get("__entity")):
        kinds = (*schema.KINDS, "Role") if or_in else schema.KINDS
        if path == ("principal",) and entity["type"] not in kinds:
            return _Test(f"{spelt} {or_in}", _not_a_principal(entity["type"]))
        if path == ("resource",) and not _may_be_the_resource(entity, call):
            return _Test(spelt, f'the resource is never {entity["type"]}::"{entity["id"]}".')
    elif path in _NAMES and not is_principal_name(str(value)):
        return _Test(spelt, f"{never} A name has {PRINCIPAL_SPELLING}")
    elif path in TENANTS and not re.fullmatch(NAME, str(value)):
        return _Test(spelt, f"{never} A name has lower-case letters, digits and _ . @ + -")
    elif path == ("context", "currency") and not amounts.is_code(value):
        return _Test(spelt, f"{never} It is an ISO 4217 code in capitals, such as USD.")
    elif (allowed := _allowed(path, call)) is not None and value not in allowed:
        return _Test(spelt, never, [str(each) for each in allowed], str(value))
    return _Test(spelt)


def _allowed(path: FactPath, call: _Call) -> Sequence[Any] | None:
    """None where the values are no closed set."""
    if path[:2] == ("context", "origin"):
        return provenance.SOURCES
    declared = _declared(path, call)
    sets = [values for each in declared if (values := schemas.allowed(each)) is not None]
    is_closed = declared and len(sets) == len(declared)
    return [value for values in sets for value in values] if is_closed else None


def _may_be_the_resource(entity: Node, call: _Call) -> bool:
    is_named = call.tool.loader is not None or entity["id"] == call.tool.name
    return entity["type"] == call.known["resource"] and is_named


def _not_a_principal(kind: str) -> str:
    hint = ' To test a role, write: principal in Role::"NAME".' if kind == "Role" else ""
    return f"the principal is a Person, an Agent or a Service, and never a {kind}.{hint}"
