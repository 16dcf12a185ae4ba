"""Compile the shorthands of sayso.toml into Cedar rules and limits."""

import json
from collections.abc import Mapping

from sayso.kernel.limits import ARGUMENT, DIMENSIONS, Limit
from sayso.policy.rules import Rule, rule
from sayso.policy.settings import LimitSettings, Money, ToolSettings
from sayso.tools.declaration import Declaration
from sayso.values import amounts
from sayso.values.errors import SettingError, did_you_mean
from sayso.values.money import TOTAL

Path = tuple[str | int, ...]

PLACE = "sayso.toml"


def statement(tool: Declaration, effect: str, name: str, condition: str = "", why: str = "") -> str:
    """Stored digests of the policy cover this text, so its spelling must not change."""
    reason = f" @reason({json.dumps(why)})" if why else ""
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
        for currency, ceiling in by_currency(tool, settings.review, path).items():
            if tool.fixed_currency not in (None, currency):
                raise SettingError(path, f"{tool.name} is in {tool.currency}, never {currency}.")
            texts += _threshold(tool, name, currency, ceiling)
    return [rule(text, PLACE, "review") for text in texts]


def _threshold(tool: Declaration, name: str, currency: str, ceiling: str) -> list[str]:
    money = tool.arguments.money
    holder, key = ("context", TOTAL) if money.is_itemised else ("context.args", *money.plain)
    compare = (
        f'context.currency == "{currency}" && {holder} has "{key}" &&'
        f' {holder}["{key}"].%s(decimal("{amounts.for_cedar(ceiling)}"))'
    )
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
