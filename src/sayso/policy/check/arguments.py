"""Arguments that act as a yes. The agent fills in every argument, so none can be one.

A rule may bound what a call does, as by its amount, its recipient or a prefix of a name. It may not
let an argument unlock the call, as `urgent` or `memo like "*manager said*"` would. The two are told
apart by English names, types and constants. So a code with an innocent name passes if it is a
number, is checked in Python, or is compared with a field whose name is innocent too.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sayso.kernel.model.limits import ARGUMENT, Limit
from sayso.policy import schema
from sayso.policy.check import names
from sayso.policy.check.expressions import MATCHES, Use, known_of, uses
from sayso.policy.check.fields import outcome
from sayso.policy.check.influence import OUTSIDE
from sayso.policy.check.weaknesses import Severity, Weakness
from sayso.policy.rules import DECIMAL_COMPARISONS, Purpose, Rule
from sayso.tools.declaration import Declaration
from sayso.values.money import reads_as_the_whole


def by_name(tool: Declaration) -> Iterator[Weakness]:
    for name in tool.arguments.names if tool.is_write else ():
        if names.is_a_yes(name):
            yield Weakness(
                "approval-argument",
                "error",
                tool.function.location,
                f"The argument {name} of {tool.name} is named like an approval.",
                (OUTSIDE, "agent", f"argument {name}", f"{tool.name} goes ahead"),
                "Remove it, and use a grant or a review. If it is only data, declare the tool with"
                f' allow={{"{name}": "why"}}.',
                tool.allow.get(name),
            )


def in_rule(rule: Rule, purpose: Purpose, tool: Declaration) -> Iterator[Weakness]:
    worst: dict[str, Severity] = {}
    for use in _uses(rule, tool):
        for name in _arguments(use, tool):
            seen = _as_a_flag(name, use, tool)
            if seen.opens and (severity := _severity(name, seen, purpose, tool)):
                worst[name] = "error" if worst.get(name) == "error" else severity
    ending = (f'rule "{rule.id}"', outcome(rule, purpose, tool))
    for name, severity in worst.items():
        yield Weakness(
            "approval-argument",
            severity,
            rule.place,
            f'The rule "{rule.id}" takes the argument {name} as a yes, and the agent writes it.',
            (OUTSIDE, "agent", f"argument {name}", *ending),
            f"Use a grant instead. If {name} says whom or what the change reaches, name it in the"
            " tool's authority; if it is one of a few choices, make it a Literal. To accept it, add"
            f' @allow("{name}") @because("...").',
            rule.because if name in rule.allowed else tool.allow.get(name),
        )


def _uses(rule: Rule, tool: Declaration) -> list[Use]:
    return uses(rule, known_of(tool)) if rule.covers_action(tool.name) else []


def _arguments(use: Use, tool: Declaration) -> Sequence[str]:
    if use.path[0] != "context" or use.path[1:2] not in ((), ("args",)):
        return []
    return [name for name in tool.arguments.names if use.path[2:3] in ((), (name,))]


def _as_a_flag(name: str, use: Use, tool: Declaration) -> Use:
    """Where a flag is compared inside a set or a record, either value may let the call through."""
    described = tool.arguments.schema["properties"][name]
    is_flag = any(each.get("type") == "boolean" for each in described.get("anyOf", [described]))
    matches_a_field = any(path[0] != "context" for path in use.beside)
    if is_flag and use.test not in ("true", "has") and not matches_a_field:
        return replace(use, opens=True, test="true")
    return use


def _severity(name: str, use: Use, purpose: Purpose, tool: Declaration) -> Severity | None:
    """None where the rule bounds the change itself, as with an amount or a recipient."""
    if tool.currency == f"arguments.{name}":
        return None
    # A model that holds an amount may also hold a flag or a code.
    holds_more = name in tool.arguments.money.nested and name not in (tool.authority or ())
    if use.test in DECIMAL_COMPARISONS if holds_more else name in tool.marks.authority:
        return None
    compared = [name, *use.path[3:], *(path[-1] for path in use.beside)]
    if any(map(names.is_like_a_yes, compared)):
        return "error"
    if not tool.is_write or use.test not in ("true", *MATCHES) or use.test == "has":
        return None
    doubt: Severity = "error" if purpose == "review" else "warning"
    if use.test == "true":
        return None if names.does_less(name) else doubt
    is_free = tool.arguments.is_free_text(name)
    # Where no argument is declared to carry authority, this one may be a recipient.
    is_declared = tool.authority is not None
    is_aside = _is_aside(name, tool)
    if is_free and any(map(names.is_password, use.texts)):
        return "error" if is_declared or is_aside or names.is_prose(name) else "warning"
    if is_aside and (purpose == "review" or is_free):
        return doubt if is_declared or not use.beside else None
    if not is_free or use.beside:
        return None
    if names.is_prose(name):
        return doubt
    return None if use.test == "like" else "warning"  # a prefix or a suffix bounds a name


def _is_aside(name: str, tool: Declaration) -> bool:
    """The tool declares it no part of the change, so all that it can do is satisfy a rule."""
    if tool.effect is not None:
        return name not in tool.effect
    return tool.readback is not None and name not in tool.readback.confirms


def thresholds(
    tool: Declaration, rules: Mapping[Purpose, Sequence[Rule]], limits: Sequence[Limit]
) -> Iterator[Weakness]:
    always_waits = all(rule.forbids for rule in rules["review"] if rule.covers_action(tool.name))
    if not tool.is_write or always_waits or any(_adds_up(limit, tool) for limit in limits):
        return
    for rule in (*rules["review"], *rules["access"]):
        named = [name for use in _uses(rule, tool) for name in _money_compared(use, tool)]
        if named:
            yield Weakness(
                "no-cumulative-limit",
                "warning",
                rule.place,
                f"{tool.name} has a threshold for each call, and nothing adds the calls up.",
                ("agent", "many small calls", f'rule "{rule.id}"', f"{tool.name} runs alone"),
                f'Add [[limits]] with tools = ["{tool.name}"], a window and an amount.',
                rule.because if named[0] in rule.allowed else tool.allow.get(named[0]),
            )
            return


def stated_totals(tool: Declaration, rules: Mapping[Purpose, Sequence[Rule]]) -> Iterator[Weakness]:
    """An agent can state a total of 900 for lines of 12,000, unless the tool validates it."""
    money = tool.arguments.money
    if not (tool.is_write and money.nested) or tool.validator:
        return
    for rule in (*rules["review"], *rules["access"]):
        compared = {use.path for use in _uses(rule, tool) if use.test in DECIMAL_COMPARISONS}
        for name in filter(reads_as_the_whole, money.plain):
            if ("context", "args", name) in compared and ("context", "total") not in compared:
                yield Weakness(
                    "partial-threshold",
                    "error",
                    rule.place,
                    f'The rule "{rule.id}" bounds the argument {name}, and {tool.name} takes more'
                    f" money in {money.nested[0]}.",
                    ("agent", f"a small {name}", f'rule "{rule.id}"', f"any {money.nested[0]}"),
                    "Compare context.total, which is the sum of all its amounts. To accept it, add"
                    f' @allow("{name}") @because("...").',
                    rule.because if name in rule.allowed else None,
                )


def _money_compared(use: Use, tool: Declaration) -> list[str]:
    money = tool.arguments.money
    if use.test == "has":
        return []
    if use.path in [("context", each) for each in schema.SUMS]:
        return money.holders
    compared = money.holders if use.test in DECIMAL_COMPARISONS else money.plain
    return [name for name in _arguments(use, tool) if name in compared]


def _adds_up(limit: Limit, tool: Declaration) -> bool:
    # A limit for each value of a free argument starts afresh whenever the agent changes a word.
    by_argument = limit.per.removeprefix(ARGUMENT) if limit.per.startswith(ARGUMENT) else None
    is_free = by_argument and tool.authority is not None and by_argument not in tool.marks.authority
    return tool.name in limit.tools and not is_free
