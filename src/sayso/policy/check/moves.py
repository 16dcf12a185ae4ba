"""What tools do to a field, and whether that can ever help a call past a rule.

An agent can write an order's status by cancelling it. That is no way round "only pending orders may
be cancelled", because a cancelled order is not pending.

A tool's move is known from `moves` in sayso.toml, from a readback that `sets` the field, or from a
readback that names the field in both `shows` and `reads`. Any other writer may write anything.
"""

import ast
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sayso.policy import schema
from sayso.policy.check import changes, code
from sayso.policy.check.changes import Change, Direction
from sayso.policy.check.expressions import condition, known_of, within
from sayso.policy.check.influence import Influence
from sayso.policy.rules import Node, Rule
from sayso.policy.settings import MoveSettings
from sayso.tools.declaration import Declaration
from sayso.tools.records import schema_of
from sayso.values import schemas
from sayso.values.documents import Document
from sayso.values.errors import SettingError, did_you_mean

_TYPES = {str: "string", bool: "boolean", int: "integer"}


@dataclass(frozen=True, slots=True)
class Move:
    """The values to which a tool can set a field, and the way in which it can shift a number."""

    to: Sequence[Any] = ()
    only: Direction | None = None


class Moves:
    def __init__(
        self, tools: Mapping[str, Declaration], access: Sequence[Rule], influence: Influence
    ) -> None:
        self._tools, self._access, self._influence = tools, access, influence
        self._declared: dict[tuple[str, str], MoveSettings] = {}
        for name, by_tool in influence.declared_moves.items():
            field = influence.field(name)
            if field not in influence.all_fields or name.count(".") != 1:
                hint = did_you_mean(name, influence.all_fields)
                raise SettingError(("moves", name), f"no target has this field.{hint}")
            for tool, declared in by_tool.items():
                if problem := self._contradiction(field, tool, declared):
                    raise SettingError(("moves", name, tool), problem)
                self._declared[field, tool] = declared

    def _contradiction(self, field: str, name: str, declared: MoveSettings) -> str | None:
        if (tool := self._tools.get(name)) is None:
            return f"no tool has this name.{did_you_mean(name, self._tools)}"
        if (declared.to is None) == (declared.only is None):
            return 'needs either to = ["value"], or only = "up" or "down".'
        if field not in self._influence.writes(tool):
            return f"{name} does not have {field} among its writes."
        kinds = self._kinds(field)
        if declared.only and not all(_is_a_number(it) or _is_null(it) for it in kinds):
            return f"{field} is not a number. List its new values in `to`."
        for value in declared.to or ():
            if not any(_fits(value, kind) for kind in kinds):
                return f"{field} is never {json.dumps(value)}."
        return None

    def _kinds(self, field: str) -> list[Document]:
        """The types that the field may have, None among them."""
        record, _, name = field.partition(".")
        model = self._influence.model_of(record)
        root = schema_of(model) if model else {}
        return schemas.choices([root.get("properties", {}).get(name, {})], root)

    def of(self, tool: Declaration, field: str) -> Move | None:
        """None if it may write anything. Its readback and its code count, too."""
        name, declared = field.partition(".")[2], self._declared.get((field, tool.name))
        readback, arguments = tool.readback, tool.arguments.schema
        # Any other readback's `shows` is about its items, unless it says that it reads the field.
        reads = self._influence.expand(readback.reads or ()) if readback else ()
        is_set = readback and (readback.shape == "sets" or field in reads)
        is_set = is_set and self._has_as_target(tool, field)
        shown = [readback.shows[name]] if readback and is_set and name in readback.shows else []
        if declared is None and not shown:
            return None
        declared = declared or MoveSettings()
        assigned = list(code.assigned_to(name, tool))
        values = [*shown, *(declared.to or ())]
        values += [each.value for each in assigned if isinstance(each, ast.Constant)]
        copied = {name, f"new_{name}", *(it.id for it in assigned if isinstance(it, ast.Name))}
        for argument, described in arguments["properties"].items():
            if argument in copied or (readback and (readback.fields or {}).get(argument) == name):
                if (chosen := _closed_set(schemas.choices([described], arguments))) is None:
                    return None
                values += chosen
        if declared.only and _may_go_the_other_way(tool, declared.only, assigned):
            return None
        return Move(values, declared.only)

    def _has_as_target(self, tool: Declaration, field: str) -> bool:
        return bool(tool.loader and field in self._influence.fields_of(tool.loader.name))

    def judge(
        self, rule: Rule, asked: Declaration, action: str, field: str
    ) -> dict[str, str | None]:
        """For each tool whose move is known, how it can help a call past the rule, if it can."""
        test, found = condition(rule, known_of(asked, action)), dict[str, str | None]()
        # A rule that says who decides, or for how long, can make a call easier by applying, too.
        chooses = rule.reviewers or rule.quorum or rule.valid_seconds
        escalates = rule.escalate_to or rule.escalate_seconds
        helps = {True, False} if chooses or escalates else {not rule.forbids}
        for tool, move in self._writers(field) if self._has_as_target(asked, field) else ():
            # People and services are not steered by text, and a known value copies none.
            tried = self._changes(tool, field, move, test)
            tried = tried if self._influence.is_open_to_agents(tool) else iter(())
            opening = (it for it in tried if changes.can_become(test, it, helps))
            found[tool.name] = next((it.describe() for it in opening), None)
        return found

    def unlike(self, own: Declaration, field: str) -> list[str]:
        """The tools that can never leave the field as this one does, so cannot fake its success."""
        move = self.of(own, field)
        if move is None or move.only or not move.to:
            return []
        return [
            tool.name
            for tool, other in self._writers(field)
            if not other.only and not any(value in move.to for value in other.to)
        ]

    def _writers(self, field: str) -> Iterator[tuple[Declaration, Move]]:
        for tool in self._tools.values():
            if field in self._influence.writes(tool) and (move := self.of(tool, field)):
                yield tool, move

    def _changes(self, tool: Declaration, field: str, move: Move, test: Node) -> Iterator[Change]:
        name = field.partition(".")[2]
        if move.only:
            yield Change(name, direction=move.only)
        own = [rule for rule in self._access if rule.covers_action(tool.name)]
        own = [rule for rule in own if rule.covers_resource_type(schema.resource_type(tool))]
        own = own if self._has_as_target(tool, field) else []
        known = known_of(tool) | {"principal": "Agent"}
        guards = [(rule, condition(rule, known)) for rule in own]
        for before in self._values(field, [test, *(each for _, each in guards)]):
            if not (guards and _is_refused(guards, name, before)):
                yield from (Change(name, before, after) for after in move.to if after != before)

    def _values(self, field: str, tests: Sequence[Node]) -> list[Any]:
        """Enough of the field's values to stand for all of them, as these tests see it."""
        kinds = self._kinds(field)
        values = _closed_set(kinds)
        if values is None:
            named = [node.get("Value") for test in tests for node in within(test)]
            values = [*dict.fromkeys(it for it in named if type(it) in (str, int)), changes.OTHER]
            values += [None] * any(map(_is_null, kinds))
        return values


def _is_refused(guards: Sequence[tuple[Rule, Node]], name: str, value: Any) -> bool:
    """Whether access.cedar keeps every agent from the tool while the field has this value."""
    for rule, test in guards:
        who, what = rule.tree["principal"], rule.tree["resource"]
        is_for_all = who in ({"op": "All"}, {"op": "is", "entity_type": "Agent"})
        is_for_all &= what["op"] in ("All", "is") and "in" not in what
        if rule.forbids and is_for_all and changes.answer(test, name, value):
            return True
    return all(changes.answer(it, name, value) is False for rule, it in guards if not rule.forbids)


def _is_null(kind: Document) -> bool:
    return kind.get("type") == "null"


def _closed_set(kinds: Sequence[Document]) -> list[Any] | None:
    fixed: dict[str, list[Any]] = {"boolean": [False, True], "null": [None]}
    sets = [schemas.allowed(it) or fixed.get(str(it.get("type"))) for it in kinds]
    return None if None in sets else [value for each in sets for value in each or ()]


def _fits(value: Any, kind: Document) -> bool:
    allowed = schemas.allowed(kind)
    return value in allowed if allowed is not None else kind.get("type") == _TYPES[type(value)]


def _is_a_number(kind: Document) -> bool:
    return kind.get("type") == "integer" or kind.get("format") == "amount"


def _may_go_the_other_way(tool: Declaration, way: Direction, assigned: Sequence[ast.expr]) -> bool:
    opposite = ast.Add if way == "down" else ast.Sub
    if any(isinstance(each, ast.BinOp) and isinstance(each.op, opposite) for each in assigned):
        return True
    # To take away a negative quantity is to add. An `Amount` is never negative.
    root = tool.arguments.schema
    given = [
        it for name, it in root["properties"].items() if tool.marks.authority.get(name) != "target"
    ]
    inner = (each for described in given for each in schemas.within(described, root))
    numbers = (each for each in inner if each.get("type") in ("integer", "number"))
    return any(
        it.get("format") != "amount"
        and max(it.get("minimum", -1), it.get("exclusiveMinimum", -1)) < 0
        for it in numbers
    )
