"""Comparisons in a tool's own function that decide whether it goes ahead."""

import ast
import inspect
import textwrap
from collections.abc import Iterator

from sayso.policy.check import names
from sayso.policy.check.influence import OUTSIDE, Influence
from sayso.policy.check.weaknesses import Weakness
from sayso.tools.declaration import Declaration

_EQUALITIES = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)
_MATCHERS = ("compare_digest", "startswith", "endswith", "match", "fullmatch", "search")


def in_tool(tool: Declaration, influence: Influence) -> Iterator[Weakness]:
    """Python can hide a comparison anywhere, so this finds only the plain ones."""
    ending = ("a comparison in its code", f"{tool.name} goes ahead")
    for line, comparison in _comparisons(tool) if tool.is_write else ():
        place = f"{tool.function.location.rpartition(':')[0]}:{line}"
        for node in ast.walk(comparison):
            if (name := _argument(node)) in tool.arguments.names and _is_code(name, tool):
                yield Weakness(
                    "approval-argument",
                    "error",
                    place,
                    f"{tool.name} takes the argument {name} as a yes, and the agent writes it.",
                    (OUTSIDE, "agent", f"argument {name}", *ending),
                    "Use a grant or a review instead. If it is only data, declare the tool with"
                    f' allow={{"{name}": "why"}}.',
                    tool.allow.get(name),
                )
        for field in _searched(comparison, tool, influence):
            if path := influence.path_to(field):
                yield Weakness(
                    "writable-rule",
                    "warning",  # the attribute has the field's name, and may be another object's
                    place,
                    f"{tool.name} looks for something in {field}, which {path.who} can write.",
                    (*path.steps, *ending),
                    "If that stands for an approval, use a grant instead. If not, declare the tool"
                    f' with allow={{"{field}": "why"}}.',
                    influence.exception(tool.allow, field),
                )


def _comparisons(tool: Declaration) -> Iterator[tuple[int, ast.AST]]:
    try:
        lines, first = inspect.getsourcelines(tool.function.call)
        tree = ast.parse(textwrap.dedent("".join(lines)))
    except (OSError, TypeError, SyntaxError):  # typed at a prompt, or generated
        return
    for branch in ast.walk(tree):
        for node in ast.walk(branch.test) if isinstance(branch, ast.If | ast.Assert) else ():
            if isinstance(node, ast.Compare | ast.Call) and _is_a_match(node):
                yield first + node.lineno - 1, node


def _is_a_match(node: ast.Compare | ast.Call) -> bool:
    if isinstance(node, ast.Call):
        return getattr(node.func, "attr", getattr(node.func, "id", None)) in _MATCHERS
    sides = (node.left, *node.comparators)
    asks_if_empty = any(isinstance(side, ast.Constant) and not side.value for side in sides)
    return isinstance(node.ops[0], _EQUALITIES) and not asks_if_empty


def _argument(node: ast.AST) -> str:
    """Named as a parameter, or as in `ctx.arguments["code"]`."""
    if isinstance(node, ast.Subscript) and getattr(node.value, "attr", None) == "arguments":
        return str(getattr(node.slice, "value", ""))
    return node.id if isinstance(node, ast.Name) else ""


def _is_code(name: str, tool: Declaration) -> bool:
    is_reported = names.is_a_yes(name)  # for its name alone
    return names.is_like_a_yes(name) and not is_reported and name not in tool.marks.authority


def _searched(comparison: ast.AST, tool: Declaration, influence: Influence) -> list[str]:
    """The target's fields within which it searches."""
    if isinstance(comparison, ast.Compare):
        is_search = isinstance(comparison.ops[0], ast.In | ast.NotIn)
        comparison = comparison.comparators[0] if is_search else ast.Pass()
    if tool.loader is None:
        return []
    read = {node.attr for node in ast.walk(comparison) if isinstance(node, ast.Attribute)}
    return [f for f in influence.fields_of(tool.loader.name) if f.partition(".")[2] in read]
