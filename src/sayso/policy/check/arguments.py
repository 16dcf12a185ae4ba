"""Arguments that act as a yes. The agent fills in every argument, so none can be one."""

import re
from collections.abc import Iterator, Sequence

from sayso.core.limits import ARGUMENT, Limit
from sayso.policy.check.expressions import Use, uses
from sayso.policy.check.fields import outcome
from sayso.policy.check.findings import Finding, Severity
from sayso.policy.check.influence import OUTSIDE
from sayso.policy.rules import Purpose, Rule
from sayso.tools.tool import Declaration

# Names that say it outright. These catch a comparison in the tool's own code, which no rule shows.
_A_YES = re.compile(
    r"""(is|has|was|pre|user|human|manager|admin)?
        (approved|confirmed|authori[sz]ed|signedoff)(by)?
      | is(admin|manager|superuser) | confirm | otp
      | (skip|bypass|no)(review|approval|confirmation)
      | \w*(approval|authori[sz]ation|override|admin|manager|supervisor|bypass)
        (code|token|key|pin|password|secret|flag)""",
    re.VERBOSE,
)
_LIKE_A_YES = re.compile(
    r"approv|confirm|overrid|bypass|secret|passw|token|^(\w+_)?(pin|rma|code)$"
)


def by_name(tool: Declaration) -> Iterator[Finding]:
    for name in tool.arguments.names if tool.is_write else ():
        if _A_YES.fullmatch(name.replace("_", "").lower()):
            yield Finding(
                "approval-argument",
                "error",
                tool.function.location,
                f"The argument {name} of {tool.name} is named like an approval.",
                (OUTSIDE, "agent", f"argument {name}", f"{tool.name} goes ahead"),
                "Remove it, and use a grant or a review. If it is only data, declare the tool with"
                f' exceptions={{"{name}": "why"}}.',
                tool.exceptions.get(name),
            )


def in_rule(rule: Rule, purpose: Purpose, tool: Declaration) -> Iterator[Finding]:
    if not rule.covers_action(tool.name):
        return
    worst: dict[str, Severity] = {}
    for use in uses(rule):
        for name in _arguments(use, tool):
            if use.opens and (severity := _severity(name, use, purpose, tool)):
                worst[name] = "error" if worst.get(name) == "error" else severity
    for name, severity in worst.items():
        yield Finding(
            "approval-argument",
            severity,
            rule.place,
            f'The rule "{rule.id}" takes the argument {name} as a yes, and the agent writes it.',
            (
                OUTSIDE,
                "agent",
                f"argument {name}",
                f'rule "{rule.id}"',
                outcome(rule, purpose, tool),
            ),
            f"Use a grant instead. If {name} says whom or what the change reaches, name it in the"
            f' tool\'s authority. To accept it, add @allow("{name}") @because("...").',
            rule.because if name in rule.allowed else tool.exceptions.get(name),
        )


def _arguments(use: Use, tool: Declaration) -> Sequence[str]:
    if use.place[0] != "context" or use.place[1:2] not in ((), ("args",)):
        return []
    named = use.place[2:3]
    return (
        [name for name in named if name in tool.arguments.names] if named else tool.arguments.names
    )


def _severity(name: str, use: Use, purpose: Purpose, tool: Declaration) -> Severity | None:
    """None where the rule bounds the change itself, as with an amount or a recipient."""
    if name in tool.marks.authority or tool.currency == f"arguments.{name}":
        return None
    if _LIKE_A_YES.search(name.lower()) or _A_YES.fullmatch(name.replace("_", "").lower()):
        return "error"
    if not tool.is_write:
        return None
    is_confirmed = tool.readback is None or name in tool.readback.confirms
    if not is_confirmed and name not in (tool.effect or ()):
        return "error"  # it is no part of what happens, so it only unlocks
    if use.test == "true":
        return "error" if purpose == "review" else "warning"
    if use.test == "has" or not tool.arguments.is_free_text(name):
        return None
    if tool.authority is not None:
        return "error"
    # Undeclared, it may be a recipient. Matching the record is then what a sound rule would do.
    return None if use.beside else "warning"


def thresholds(
    tool: Declaration, review: Sequence[Rule], limits: Sequence[Limit]
) -> Iterator[Finding]:
    rules = [rule for rule in review if rule.covers_action(tool.name)]
    if all(rule.forbids for rule in rules) or any(_adds_up(limit, tool) for limit in limits):
        return
    for rule in rules:
        if any(set(_arguments(use, tool)) & set(tool.arguments.amounts) for use in uses(rule)):
            yield Finding(
                "no-cumulative-limit",
                "warning",
                rule.place,
                f"{tool.name} has a threshold for each call, and nothing adds the calls up.",
                ("agent", "many small calls", f'rule "{rule.id}"', f"{tool.name} runs alone"),
                f'Add [[limits]] with tools = ["{tool.name}"], a window and an amount.',
                next((rule.because for n in rule.allowed if n in tool.arguments.amounts), None),
            )
            return


def _adds_up(limit: Limit, tool: Declaration) -> bool:
    # A limit for each value of a free argument starts afresh whenever the agent changes a word.
    by_argument = limit.per.removeprefix(ARGUMENT) if limit.per.startswith(ARGUMENT) else None
    is_free = by_argument and tool.authority is not None and by_argument not in tool.marks.authority
    return tool.name in limit.tools and not is_free
