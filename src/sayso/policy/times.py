"""The windows of sayso.toml, and the rules about `context.time` that could never apply."""

import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from sayso.kernel.checks.windows import WEEKDAYS, Window
from sayso.policy import clock, shorthands
from sayso.policy.check import expressions
from sayso.policy.rules import Node, Rule, path_of
from sayso.policy.settings import PolicySettings
from sayso.tools.declaration import Declaration
from sayso.values.errors import ConfigError, SettingError, did_you_mean

_NEEDS_A_ZONE = 'Put a line such as timezone = "Europe/Berlin" at the top of sayso.toml.'
_VALUES: dict[str, Sequence[Any]] = {
    "weekday": WEEKDAYS,
    "hour": range(24),
    "minute": range(60),
    "day": range(1, 32),
    "month": range(1, 13),
}
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "contains": operator.contains,
}


def zone_of(settings: PolicySettings) -> ZoneInfo | None:
    return clock.zone(settings.timezone) if settings.timezone else None


def windows(settings: PolicySettings, tools: Mapping[str, Declaration]) -> dict[str, Window]:
    """By tool."""
    found: dict[str, Window] = {}
    for index, given in enumerate(settings.windows):
        if not (zone := given.timezone or settings.timezone):
            raise SettingError(("windows", index), f"a window needs a time zone. {_NEEDS_A_ZONE}")
        minutes = frozenset(each for text in given.open for each in clock.minutes_of(text))
        window = Window(given.name, clock.zone(zone), minutes, frozenset(given.closed))
        path = ("windows", index, "tools")
        for name in given.tools:
            if not shorthands.known_tool(name, tools, path).is_write:
                raise SettingError(path, f"{name} is a read, and a window holds writes.")
            if (first := found.setdefault(name, window)) is not window:
                raise SettingError(path, f"{name} has the window {first.name}, and can have one.")
    return found


def reads_the_time(rule: Rule) -> bool:
    return "context.time" in rule.reads


def refuse_the_impossible(rules: Sequence[Rule], settings: PolicySettings) -> None:
    for rule in filter(reads_the_time, rules):
        if not settings.timezone:
            raise ConfigError(f"{rule.place}: context.time needs a time zone. {_NEEDS_A_ZONE}")
        bodies = [each["body"] for each in rule.tree["conditions"]]
        nodes = [node for body in bodies for node in expressions.within(body)]
        whole = expressions.condition(rule, {})
        is_off = expressions.truth(whole) is not None  # as by `when { false }`
        for node in () if is_off else (*nodes, whole):
            if problem := _wrong_value(node) or _never_true(node):
                raise ConfigError(f"{rule.place}: {problem}")


def _wrong_value(node: Node) -> str | None:
    ((test, inner),) = node.items()
    for one, other in (("left", "right"), ("right", "left")) if test in _TESTS else ():
        name, constant = _part_of_time(inner[one]), _constant(inner[other])
        if name is None or constant is None:
            continue
        for value in constant if isinstance(constant, list) else [constant]:
            if problem := _no_such(name, value, is_bound=test in ("<", ">=", "<=", ">")):
                return f"context.time.{name} is never {value!r}. {problem}"
    return None


def _no_such(name: str, value: Any, *, is_bound: bool) -> str | None:
    if name == "date":
        with suppress(ValueError):
            if clock.day(value).isoformat() == value:
                return None
        return 'It is a date such as "2026-12-25".'
    values = _VALUES[name]
    if value in values or (is_bound and value == values[-1] + 1):  # as in hour < 24
        return None
    if name == "weekday":
        meant = [day for day in WEEKDAYS if day.startswith(str(value).title())] or WEEKDAYS
        hint = did_you_mean(meant[0] if len(meant) == 1 else str(value).title(), WEEKDAYS)
        return f'It is a name such as "Monday".{hint}'
    return f"It runs from {values[0]} to {values[-1]}."


def _never_true(node: Node) -> str | None:
    """Such as `hour >= 22 && hour < 6`, which is meant for the night and needs an ||."""
    named = {_part_of_time(each) for each in expressions.within(node)}
    for name in sorted(_VALUES.keys() & named):
        outcomes = (expressions.settled(node, partial(_at, name, it)) for it in _VALUES[name])
        if all(expressions.truth(each) is False for each in outcomes):
            hint = " For hours that run past midnight, use ||." if name == "hour" else ""
            return f"no {name} meets its test of context.time.{name}.{hint}"
    return None


def _at(name: str, value: Any, node: Node) -> bool | None:
    """How a test of this part of the time comes out for this value. None for any other."""
    ((test, inner),) = node.items()
    if test not in _TESTS:
        return None
    sides = (inner["left"], inner["right"])
    left, right = (value if _part_of_time(it) == name else _constant(it) for it in sides)
    return None if left is None or right is None else _TESTS[test](left, right)


def _part_of_time(node: Node) -> str | None:
    """None for a part that the time does not have, too. `check.never` reports that."""
    match path_of(node):
        case ("context", "time", name) if name in (*_VALUES, "date"):
            return name
    return None


def _constant(node: Node) -> Any:
    """None unless it is a literal, or a set of nothing but literals."""
    if "Set" not in node:
        return node.get("Value")
    values = [each.get("Value") for each in node["Set"]]
    return None if None in values else values
