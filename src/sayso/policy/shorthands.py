"""Compile the shorthands of sayso.toml into Cedar rules and limits."""

import json
import re
from collections.abc import Container, Mapping
from dataclasses import replace

from sayso.kernel.model.limits import ARGUMENT, DIMENSIONS, Limit
from sayso.policy.rules import Rule, rule
from sayso.policy.settings import LimitSettings, Money, StageSettings, ToolSettings
from sayso.tools.declaration import Declaration
from sayso.values import amounts, durations
from sayso.values.errors import SettingError, did_you_mean
from sayso.values.money import TOTAL
from sayso.values.reasons import INITIATOR
from sayso.values.text.sentences import action

Path = tuple[str | int, ...]

PLACE = "sayso.toml"
_FOR_CALLERS = re.compile(
    r'@id\("[^"]+"\)\npermit \(principal in Role::"[^"]+", action == Action::"([^"]+)", resource\);'
)


def statement(tool: Declaration, effect: str, name: str, condition: str = "", why: str = "") -> str:
    """Stored digests of the policy cover this text, so its spelling must not change."""
    reason = f" @reason({json.dumps(why, ensure_ascii=False)})" if why else ""
    scope = f'(principal, action == Action::"{tool.name}", resource)'
    when = f"\nwhen {{ {condition} }}" if condition else ""
    return f'@id("{name}"){reason}\n{effect} {scope}{when};'


def access_rules(tool: Declaration, settings: ToolSettings) -> list[Rule]:
    texts = [
        f'@id("tools.{tool.name}.callers.{role}")\n'
        f'permit (principal in Role::"{role}", action == Action::"{tool.name}", resource);'
        for role in dict.fromkeys(settings.callers)
    ]
    return [rule(text, PLACE, "access") for text in texts]


def only_names_callers(given: Rule, actions: Container[str]) -> bool:
    """Whether it is exactly what `access_rules` writes, for one of these actions."""
    form = _FOR_CALLERS.fullmatch(given.text)
    return bool(form and form[1] in actions)


def review_rules(tool: Declaration, settings: ToolSettings) -> list[Rule]:
    path = ("tools", tool.name, "review")
    name, texts = ".".join(path), []
    if settings.review and not tool.is_write:
        raise SettingError(path, "a read never waits for review.")
    if settings.review == "never":
        texts = [statement(tool, "permit", name)]
    elif settings.review == "always":
        texts = [statement(tool, "forbid", name, why=f"{tool.name} is always reviewed.")]
    elif isinstance(settings.review, dict):
        for currency, ceiling in _ceilings(tool, settings.review, path).items():
            texts += _threshold(tool, name, currency, ceiling)
    # The reason within the text is fixed, so the one that people read is given beside it.
    why = f"{action(tool.name)} is always reviewed." if settings.review == "always" else None
    return [replace(rule(text, PLACE, "review"), reason=why) for text in texts]


def with_first_stage(tool: Declaration, settings: ToolSettings) -> ToolSettings:
    """The first of `stages` is another way to write the tool's own settings for review."""
    if not settings.stages:
        return settings
    path = ("tools", tool.name, "stages")
    if not tool.is_write:
        raise SettingError(path, "a read never waits for review.")
    if settings.review == "never":
        raise SettingError(path, 'with review = "never", nobody is asked. Remove one of the two.')
    first = {name: value for name, value in settings.stages[0] if value is not None}
    del first["signed"]  # the tool's own setting would cover the later stages too
    if above := first.pop("above", None):
        _ceilings(tool, above, (*path, 0, "above"))
        first["review"] = above
    for name, value in first.items():
        if getattr(settings, name) not in (None, value):
            message = "the first of `stages` says otherwise. Remove one of the two."
            raise SettingError(("tools", tool.name, name), message)
    return settings.model_copy(update=first)


def later_stage_rules(tool: Declaration, settings: ToolSettings) -> list[Rule]:
    """A stage without a threshold of its own has that of the stage before it."""
    above, rules = settings.review if isinstance(settings.review, dict) else None, []
    for number, stage in enumerate(settings.stages[1:], start=2):
        path, above = ("tools", tool.name, "stages", number - 1), stage.above or above
        if stage.reviewers == INITIATOR and (stage.quorum or 1) > 1:
            message = "the initiator is one person, and cannot make up a quorum."
            raise SettingError((*path, "quorum"), message)
        condition, why = "", f"{tool.name} is reviewed in stages."
        said = f"{action(tool.name)} is reviewed in stages."
        if above:
            # Whatever is not known to be within a ceiling goes on, such as another currency.
            ceilings = _ceilings(tool, above, (*path, "above")).items()
            within = (_comparison(tool, *each) % "lessThanOrEqual" for each in ceilings)
            condition = " && ".join(f"!({each})" for each in within)
            most = " or ".join(f"{ceiling} {currency}" for currency, ceiling in ceilings)
            unlisted = "" if tool.fixed_currency else ", or in another currency"
            why = f"Above {most}{unlisted}, it also goes to {stage.reviewers}."
            shown = " or ".join(amounts.shown(ceiling, currency) for currency, ceiling in ceilings)
            whom = "the person it is for" if stage.reviewers == INITIATOR else stage.reviewers
            said = f"Above {shown}{unlisted}, it also goes to {whom}."
        forbid = statement(tool, "forbid", f"tools.{tool.name}.stages.{number}", condition, why)
        made = rule(_annotations(number, stage) + forbid, PLACE, "review")
        rules.append(replace(made, reason=said))
    return rules


def _annotations(number: int, stage: StageSettings) -> str:
    notes = {
        "stage": number,
        "reviewers": stage.reviewers,
        "quorum": stage.quorum or 1,  # or two managers would mean two CFOs as well
        "escalate_to": stage.escalate_to,
        "escalate_after": stage.escalate_after and durations.describe(stage.escalate_after),
        "signed": stage.signed and "true",
    }
    return "".join(f'@{name}("{note}") ' for name, note in notes.items() if note)


def _ceilings(tool: Declaration, money: Money, path: Path) -> dict[str, str]:
    ceilings = by_currency(tool, money, path)
    for currency in ceilings:
        if tool.fixed_currency not in (None, currency):
            raise SettingError(path, f"{tool.name} is in {tool.currency}, never {currency}.")
    return ceilings


def _comparison(tool: Declaration, currency: str, ceiling: str) -> str:
    """Cedar that compares the call's sum with the ceiling, with `%s` for the operator."""
    money = tool.arguments.money
    holder, key = ("context", TOTAL) if money.is_itemised else ("context.args", *money.plain)
    return (
        f'context.currency == "{currency}" && {holder} has "{key}" &&'
        f' {holder}["{key}"].%s(decimal("{amounts.for_cedar(ceiling)}"))'
    )


def _threshold(tool: Declaration, name: str, currency: str, ceiling: str) -> list[str]:
    money, compare = tool.arguments.money, _comparison(tool, currency, ceiling)
    what = "The amounts add up to more than" if money.is_itemised else "The amount is above"
    why = f"{what} {ceiling} {currency}."
    return [
        statement(tool, "permit", f"{name}.{currency}", compare % "lessThanOrEqual"),
        statement(tool, "forbid", f"{name}.above.{currency}", compare % "greaterThan", why),
    ]


def limit(index: int, settings: LimitSettings, tools: Mapping[str, Declaration]) -> Limit:
    path = ("limits", index)
    if settings.amount is None and settings.count is None:
        raise SettingError(path, "a limit needs an amount, a count or both.")
    ceilings: dict[str, str] = {}
    for name in settings.tools:
        tool = known_tool(name, tools, (*path, "tools"))
        if not tool.is_write:
            raise SettingError((*path, "tools"), f"{name} is a read, and limits count writes.")
        choices = [each for each in DIMENSIONS if each != "target" or tool.loader]
        choices += [ARGUMENT + argument for argument in tool.arguments.names]
        if settings.per not in choices:
            raise SettingError((*path, "per"), f"for {name}, use one of: {', '.join(choices)}.")
        if settings.amount:
            ceilings |= by_currency(tool, settings.amount, (*path, "amount"))
    # By its code, or "usd" and "USD" would each have an allowance.
    is_per_currency = any(tools[name].currency == settings.per for name in settings.tools)
    return Limit(
        name=settings.name,
        tools=tuple(dict.fromkeys(settings.tools)),
        per="currency" if is_per_currency else settings.per,
        window_seconds=settings.window,
        count=settings.count,
        ceilings=ceilings,
        refuses=settings.then == "refuse",
        reviewers=settings.reviewers,
    )


def known_tool(name: str, tools: Mapping[str, Declaration], path: Path) -> Declaration:
    if name not in tools:
        raise SettingError(path, f"no tool is named {name!r}.{did_you_mean(name, tools)}")
    return tools[name]


def by_currency(tool: Declaration, money: Money, path: Path) -> dict[str, str]:
    if not tool.arguments.has_money:
        raise SettingError(path, f"{tool.name} must take an Amount for this.")
    table = {}
    for named, amount in money.items():
        currency = named or tool.fixed_currency
        if currency is None:
            example = f'{{ USD = "{amount}" }}'
            raise SettingError(path, f"{tool.name} takes any currency; name them: {example}.")
        try:
            table[currency] = amounts.normalise(amount, currency)
        except ValueError as error:
            raise SettingError(path, f"{error}.") from None
    return table
