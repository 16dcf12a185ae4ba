"""A write's effect in one sentence, with the tool's words kept apart from the agent's values."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from string import Formatter
from typing import Any, NamedTuple

from sayso.values import amounts

# As `policy.thresholds` and `kernel.limits` word them.
_OWN_AMOUNT = re.compile(r"(?<!\S)[0-9][0-9,.]* [A-Z]{3}(?: in all)?(?= is (?:above|not below) )")
_OWN_USE = re.compile(r"With this, [^;]*?(?= in (?:one|[0-9]+) [a-z]+; up to )")


class Phrase(NamedTuple):
    words: str  # the tool's own
    argument: str | None = None  # whose value follows them


def parse(template: str) -> list[Phrase]:
    """Raises ValueError. A place holds a name alone: no format can shorten or reshape a value."""
    phrases = []
    for words, name, form, conversion in Formatter().parse(template):
        if form or conversion or name == "":
            raise ValueError("a place holds an argument's name and nothing else")
        phrases.append(Phrase(words, name))
    return phrases


def of(tool: str, template: str | None, arguments: Mapping[str, Any]) -> list[Phrase]:
    """Without a template that fits: the tool's name in words, then every argument."""
    phrases = parse(template) if template else []
    if phrases and all(each.argument in (None, *arguments) for each in phrases):
        return phrases
    return [
        Phrase(label(tool)),
        *(
            Phrase(f"{',' if index else ':'} {_spaced(name)} ", name)
            for index, name in enumerate(arguments)
        ),
    ]


def in_all(total: Decimal, currency: str) -> str:
    return f" (counts as {amounts.shown(amounts.rounded_up(total, currency), currency)} in all)"


def in_general(message: str) -> str:
    """A cause for review without the call's own numbers, so that a plan's steps can share it."""
    return _OWN_USE.sub("A limit would be passed", _OWN_AMOUNT.sub("The amount", message))


def action(tool: str) -> str:
    """A tool's name within a sentence."""
    return f"\u201c{label(tool)}\u201d"


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if names[8:] else "")


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def label(name: str) -> str:
    """`issue_refund`, `issue-refund` and `issueRefund` are all "Issue refund"."""
    parted = re.sub(r"(?<=[a-z])[A-Z](?=[a-z])", lambda it: f"_{it[0].lower()}", name)
    return capitalised(_spaced(re.sub(r"[-_]+", "_", parted.removeprefix("sayso."))))


def _spaced(name: str) -> str:
    return name.replace("_", " ").strip() or name
