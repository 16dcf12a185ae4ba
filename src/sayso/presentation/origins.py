"""Where a value came from, in a reviewer's words.

The stored explanation is also for agents, so it names tools and fields as the code does, and it
quotes an amount as a bare number.
"""

import re

from sayso.presentation.spans import Span, value, words
from sayso.values import provenance
from sayso.values.text.sentences import action, label
from sayso.wire.replies import Origin

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_ID = re.compile(r"[A-Z]+-[0-9]+")


def explained(it: Origin, currency: str | None) -> list[Span]:
    """It begins with the value, which may read like a sentence itself, and so is set apart.

    `currency` is None unless its argument holds money.
    """
    start, text = provenance.abridged(it.value), it.explanation
    if start and text.startswith(start):
        rest = _in_words(text.removeprefix(start), it.field)
        if not (currency and it.authority == "amount" and _NUMBER.fullmatch(start)):
            return [_value(start), words(rest)]
        # Only the number was traced, so a tick must not seem to vouch for the currency too.
        subject = ": this number" if it.source in provenance.VOUCHED else ""
        return [value(start, (), [()], currency), words(subject + rest)]
    if text.startswith(f"{it.argument} "):
        text = label(it.argument) + text.removeprefix(it.argument)
    return [words(_in_words(text, it.field))]


def _value(text: str) -> Span:
    # A number, or an id such as ACCT-9, cannot pass for our words, so it needs no quotes.
    is_plain = _NUMBER.fullmatch(text) or _ID.fullmatch(text)
    return words(text)._replace(is_value=True) if is_plain else value(text)


def _in_words(text: str, field: str | None) -> str:
    # Origins that an earlier release stored still speak of the initiator.
    text = text.replace("the initiator's", "the original")
    if not field:
        return text
    stored, name = re.escape(field), label(field).lower().removeprefix("the ")
    in_a_result = rf"(?<= ){stored} of ([\w.-]+)(?= \(op_|, which)"
    on_the_record = rf"(?<= the )([\w.-]+)'s {stored}(?=, which)"
    text = re.sub(in_a_result, lambda it: f"the {name} of {action(it[1])}", text)
    return re.sub(on_the_record, lambda it: f"{label(it[1]).lower()}'s {name}", text)


def doubt(origin: provenance.Origin) -> str:
    """What is said after the name of a value that nothing vouches for."""
    if provenance.is_changeable(origin):
        return "came from a field that an agent can change"
    if origin.source == "untrusted":
        return "came from text that an outsider can write"
    return "is not in the instructions, and nothing trusted vouches for it"
