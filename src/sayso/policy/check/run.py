"""Run every part of the check."""

import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sayso.kernel.model.limits import Limit
from sayso.policy import schema
from sayso.policy.check import arguments, code, fields, never
from sayso.policy.check.expressions import actions_of
from sayso.policy.check.influence import Influence
from sayso.policy.check.moves import Moves
from sayso.policy.check.weaknesses import Weakness
from sayso.policy.rules import Purpose, Rule
from sayso.tools.declaration import Declaration


def check(
    tools: Mapping[str, Declaration],
    rules: Mapping[Purpose, Sequence[Rule]],
    limits: Sequence[Limit],
    influence: Influence,
    folder: Path,
) -> list[Weakness]:
    """Errors first. A rule that can never apply raises ConfigError, since nobody may accept it."""
    never.refuse(tools, rules)
    found: list[Weakness] = []
    moves = Moves(tools, rules["access"], influence)
    for tool in tools.values():
        found += _in_rules(tool, rules, influence, moves)
        found += arguments.thresholds(tool, rules, limits)
        found += arguments.stated_totals(tool, rules)
        in_code = (
            *arguments.by_name(tool),
            *code.in_tool(tool, influence),
            *fields.in_readback(tool, influence, moves),
            *fields.undeclared(tool, tools, influence),
        )
        found += (_with_folder(weakness, tool, folder) for weakness in in_code)
    return sorted(dict.fromkeys(found), key=lambda weakness: not weakness.blocks)


def unconfirmed(tools: Mapping[str, Declaration], folder: Path) -> list[Weakness]:
    writes = [it for it in tools.values() if it.is_write and not (it.readback or it.blind)]
    return [_with_folder(fields.unconfirmed(writes), writes[0], folder)] if writes else []


def _with_folder(weakness: Weakness, tool: Declaration, folder: Path) -> Weakness:
    """A function's place has only its file's name, and a code host needs the path."""
    name, _, line = weakness.place.rpartition(":")
    for function in (tool.function, tool.readback.function if tool.readback else tool.function):
        with suppress(TypeError, ValueError):  # no file, or one outside the project
            file = Path(os.path.realpath(inspect.getfile(inspect.unwrap(function.call))))
            if file.name == name:
                path = file.relative_to(os.path.realpath(folder)).as_posix()
                return replace(weakness, place=f"{path}:{line}")
    return weakness


def _in_rules(
    tool: Declaration, rules: Mapping[Purpose, Sequence[Rule]], influence: Influence, moves: Moves
) -> Iterator[Weakness]:
    for purpose, own in rules.items():
        actions = actions_of(tool, purpose)
        for rule in own:
            is_asked = any(map(rule.covers_action, actions))
            if is_asked and rule.covers_resource_type(schema.resource_type(tool)):
                yield from fields.in_rule(rule, purpose, tool, influence, moves)
                yield from arguments.in_rule(rule, purpose, tool)
