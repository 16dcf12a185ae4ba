"""sayso openapi: tools for an HTTP service, from its OpenAPI document."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from sayso.cli import consent
from sayso.cli.commands import HOST, Commands, Output
from sayso.cli.host.upstream import setting, settings
from sayso.cli.options import DEFAULT_CONFIG, Config, Yes, argument, option
from sayso.cli.screen import Screen, text
from sayso.values import amounts
from sayso.values.errors import blaming

if TYPE_CHECKING:
    from sayso.project.openapi.drafts import Draft
    from sayso.project.openapi.merging import Change

commands = Commands(HOST)
group = commands.group("openapi", "Make tools for an HTTP service from its OpenAPI document.")

Service = Annotated[str, argument("NAME", "The service's name in sayso.toml.")]
Spec = Annotated[str, argument("SPEC", "The document's file or URL: 3.0 or 3.1, JSON or YAML.")]
Only = Annotated[list[str] | None, option("OPERATION", "Import only this operation.")]
Tags = Annotated[list[str] | None, option("TAG", "Import the operations that have this tag.")]
Money = Annotated[list[str] | None, option("NAME", "This value is money, sent as 12.50.")]
Cents = Annotated[list[str] | None, option("NAME", "This value is money, sent as 1250.")]
Currency = Annotated[str | None, option("CODE", "For money in a write that takes no currency.")]

_SHAPES = ("adds", "sets", "removes")
_OUTCOMES = {"kept": "differs in the document, and stays as you edited it"}


@group.add()
def add(
    out: Output,
    name: Service,
    spec: Spec,
    url: Annotated[str, option("URL", "The service's address, with its base path.", "--url")],
    owner: Annotated[str, option("ROLE", "Who reviews its writes, and accepts its tools.")],
    callers: Annotated[list[str], option("ROLE", "Who may call its tools.")],
    only: Only = None,
    tag: Tags = None,
    blind: Annotated[
        list[str] | None, option("OPERATION", "Let this write run although it has no readback.")
    ] = None,
    header: Annotated[
        list[str] | None, option("NAME=VALUE", "Such as 'Authorization=Token {env:TOKEN}'.")
    ] = None,
    prefix: Annotated[str, option("TEXT", "Put before each tool's name.")] = "",
    money: Money = None,
    cents: Cents = None,
    currency: Currency = None,
    config: Config = DEFAULT_CONFIG,
) -> object:
    """Write a tool for each operation into openapi/NAME.toml, for you to review.

    A value that ends in {env:NAME} is read from the environment, and never written down.
    """
    from sayso.project.openapi import document, importing
    from sayso.project.openapi.drafts import Choices

    choices = Choices(
        owner=owner,
        callers=_each(callers),
        only=_each(only),
        tags=tag or [],
        blind=_each(blind),
        prefix=prefix,
        money=_each(money),
        cents=_each(cents),
        currency=_code(currency),
    )
    given = {"url": setting(url), "headers": settings(header or [], "--header")}
    added = importing.add(config, name, document.read(spec), given, choices)
    counts = _report(out, added.drafts)
    out.heading("Next")
    for line in (
        f"Read {added.file}. Delete the tools that no agent needs: reads wait for nobody.",
        *added.notes,
        *_about_money(name, added.drafts),
        f"Writes wait for someone in {owner}, who is not the person that the agent acts for.",
        "Run sayso check, and start the gate again.",
    ):
        out.item(line)
    tools = [
        {"name": it.name, "request": it.request, "kind": it.kind, "notes": it.said}
        for it in added.drafts
    ]
    about = {"name": name, "file": added.file, "variables": added.variables, "notes": added.notes}
    return about | {"counts": counts, "tools": tools}


def _each(given: list[str] | None) -> list[str]:
    return [each.strip() for typed in given or () for each in typed.split(",") if each.strip()]


def _code(currency: str | None) -> str | None:
    with blaming("--currency"):
        return currency and amounts.currency_code(currency)


def _about_money(name: str, drafts: Sequence["Draft"]) -> list[str]:
    uses = Counter(each for draft in drafts for each in draft.untyped_money)
    found = [each for each, _ in uses.most_common(5)]
    if not found:
        return []
    unit = next(it.untyped_money[found[0]] for it in drafts if found[0] in it.untyped_money)
    return [
        f"No threshold or limit sees {', '.join(found)}. If that is money, say so, with --money"
        " where the service takes 12.50 and --cents where it takes 1250:"
        f" sayso openapi update {name} SPEC {unit} {found[0]} --currency USD"
    ]


def _report(out: Output, drafts: Sequence["Draft"]) -> dict[str, int]:
    for title, kinds in (
        ("Writes with a readback", _SHAPES),
        ("Writes without a readback, which end unverified", ("blind",)),
        ('Writes without a readback, which are off until you set guarantee = "blind"', ("off",)),
        ("Left out", ("left out",)),
    ):
        rows = [
            f"{it.request if it.kind == 'left out' else it.name}: {it.said[0]}"
            for it in drafts
            if it.kind in kinds
        ]
        out.section(title, rows)
    kinds_of = Counter[str](each.kind for each in drafts)
    counts = {"reads": kinds_of["read"], "with_readback": sum(kinds_of[it] for it in _SHAPES)}
    counts |= {
        "without_readback": kinds_of["off"] + kinds_of["blind"],
        "left_out": kinds_of["left out"],
    }
    out.heading(f"Operations: {len(drafts)}")
    labels = ("Reads", "Writes with a readback", "Writes without one", "Left out")
    for label, count in zip(labels, counts.values(), strict=True):
        out.field(f"  {label}", str(count), width=24)
    return counts


@group.add()
def diff(out: Output, name: Service, spec: Spec, config: Config = DEFAULT_CONFIG) -> object:
    """Show what a newer document would change in a service's tools."""
    from sayso.project.openapi import document, importing

    return _show(out, name, importing.compare(config, name, document.read(spec)).changes)


@group.add()
def update(
    out: Output,
    name: Service,
    spec: Spec,
    only: Annotated[list[str] | None, option("OPERATION", "Import this one too.")] = None,
    tag: Annotated[list[str] | None, option("TAG", "Import those with this tag too.")] = None,
    money: Money = None,
    cents: Cents = None,
    currency: Currency = None,
    config: Config = DEFAULT_CONFIG,
    yes: Yes = False,
) -> object:
    """Show what a newer document changes, and write it.

    Your own edits are kept.
    """
    from sayso.project.openapi import document, importing
    from sayso.project.openapi.drafts import Choices

    more = Choices(owner="", callers=[], only=_each(only), tags=tag or [], currency=_code(currency))
    more.money, more.cents = _each(money), _each(cents)
    screen = consent.screen_for(out, yes, f"Read `sayso openapi diff {name} SPEC`, then pass")
    found = importing.compare(config, name, document.read(spec), more)
    shown = _show(screen, name, found.changes)
    if found.changes:
        consent.ask("Write these changes?", yes)
        importing.write(found.files)
        out.say("Written. Run sayso check, and start the gate again.")
    return shown


def _show(screen: Screen, name: str, changes: Sequence["Change"]) -> dict[str, Any]:
    if not changes:
        screen.say(f"The document changes none of the tools of {name}.")
    for change in changes:
        screen.say(
            text(change.name, style="bold"), f": {_OUTCOMES.get(change.outcome, change.outcome)}"
        )
        for line in change.lines if change.outcome != "removed" else ():
            screen.difference(line, is_our_indent=True)
        screen.say()
    return {"name": name, "changes": [each._asdict() for each in changes]}
