"""The gate's terms in a reviewer's words."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

from sayso.kernel.checks import concerns
from sayso.kernel.lifecycle import State
from sayso.kernel.model import review
from sayso.kernel.model.operations import RELEASE
from sayso.kernel.planning import endings
from sayso.presentation.origins import explained
from sayso.presentation.spans import Span, value, words
from sayso.values import amounts, moments
from sayso.values.text.sentences import label
from sayso.wire.replies import Operation, Origin, Phrase, Plan, UndoCall

STATES = {
    State.PENDING: "Waiting for approval",
    State.HELD: "On hold",
    State.READY: "About to be sent",
    State.RUNNING: "Being sent",
    State.SUCCEEDED: "Done and confirmed",
    State.REFUSED: "Not done",
    State.FAILED: "Failed",
    State.UNKNOWN: "Outcome unknown",
    State.MISMATCH: "Does not match",
    State.UNVERIFIED: "Sent, not confirmed",
    State.RESOLVED: "Settled by a person",
}
PLAN_STATES = {
    "pending": "Waiting for approval",
    "running": "Being carried out",
    "held": "On hold",
    "succeeded": "Done and confirmed",
    "unverified": "Sent, not all confirmed",
    "partial": "Done in part",
    "undone": "Undone",
    "failed": "Failed",
    "refused": "Not done",
}
MAY_HAVE_BEEN_MADE = "Stopped, may have been made"
GUARANTEES = {
    "guarded": "The other system checks with the gate first, so only this exact change can be"
    " made, and only once.",
    "keyed": "The other system ignores repeats, so it happens at most once. The gate then"
    " confirms it there.",
    "observable": "It is sent at most once. The gate then looks in the other system to confirm it.",
    "blind": "It is sent once, and nothing can confirm that it worked.",
}

_ENDINGS = {
    "rejected": "Rejected",
    "superseded": "Replaced by an edit",
    "cancelled": "Cancelled",
    "request_expired": "Expired",
    "done_by_hand": "Taken over by hand",
    "in_line": "Waiting its turn",
    "plan_stopped": "Not sent",
    "plan_refused": "Not sent",
}
_MOST_KINDS_NAMED = 3
_CHANNELS = {
    "api": "through the API",
    "embedded": "from the gate's own process",
    "mcp": "through MCP",
    "inbox": "in the inbox",
    "slack": "in Slack",
}
_LONGEST_IN_A_SENTENCE = 120
_ENDS_IN_A_QUOTE = ("rejected", "cancelled", "done_by_hand", "finding", "declined", "halted")


def standing(op: Operation) -> str:
    """Its state, or the way in which it ended where that says more."""
    if op.undone_by:
        return "Undone"
    if is_settling(op):
        return "Taken, not finished"
    if is_scheduled(op):
        return "Scheduled"
    if may_have_been_made(op):
        return MAY_HAVE_BEEN_MADE
    return _ENDINGS.get(op.reason.code if op.reason else "") or STATES[op.state]


def tone(op: Operation) -> str:
    """The state whose colour it gets. What needs nobody, and is no success, has none."""
    is_plain = (
        op.undone_by or endings.went_with_its_plan(op.reason) or is_settling(op) or is_scheduled(op)
    )
    return "running" if is_plain else op.state


def plan_standing(plan: Plan) -> str:
    code = plan.reason.code if plan.reason else ""
    if (plan.state, code) == ("held", "window_closed"):
        return "Scheduled"
    return _ENDINGS.get(code if plan.state == "refused" else "") or PLAN_STATES[plan.state]


def plan_of(counts: Mapping[str, int], *, was_gathered: bool) -> str:
    """From the number of steps of each tool, such as "A plan of 3 steps: pay (2), add note (1)"."""
    steps, commonest = sum(counts.values()), sorted(counts, key=counts.__getitem__, reverse=True)
    kinds = [f"{label(name).lower()} ({counts[name]:,})" for name in commonest]
    if len(kinds) == 1:
        kinds = [label(commonest[0]).lower()]
    elif len(kinds) > _MOST_KINDS_NAMED + 1:
        kinds[_MOST_KINDS_NAMED:] = [f"and {len(kinds) - _MOST_KINDS_NAMED} other kinds"]
    what = f"{steps:,} request" if was_gathered else f"A plan of {steps:,} step"
    return f"{what}{'s' * (steps != 1)}: {', '.join(kinds)}"


def sums(totals: Mapping[str, str]) -> str:
    return " and ".join(amounts.shown(each, code) for code, each in totals.items()) or "nothing"


def grouped(amount: str) -> str:
    return f"{Decimal(amount):,f}"


def is_settling(op: Operation) -> bool:
    """The source has taken the write and has not finished it, so nobody needs to act."""
    return op.state is State.UNKNOWN and bool(op.reason and op.reason.code == "effect_pending")


def is_scheduled(op: Operation) -> bool:
    """It goes by itself when its window opens, so nobody needs to act."""
    return op.state is State.HELD and bool(op.reason and op.reason.code == "window_closed")


def may_have_been_made(op: Operation) -> bool:
    """It was stopped after a restore, which may have made the gate forget that it had sent it."""
    return concerns.says_to_look_first(op.reason)


def parties(op: Operation) -> str:
    if op.tool == RELEASE:  # the gate is its caller, so that its submitter may decide it too
        return str(op.arguments.get("submitted_by", op.caller))
    return op.caller if op.caller == op.initiator else f"{op.caller} for {op.initiator}"


def approver(name: str, on_behalf_of: str | None) -> str:
    return f"{name} for {on_behalf_of}" if on_behalf_of else name


def credential(it: Mapping[str, Any] | None) -> str:
    """What a call or a decision was made with, from the fields that the record has."""
    if it is None:
        return "a credential that was not recorded"
    channel = _CHANNELS.get(it["channel"], f"through {it['channel']}")
    if it["kind"] == "account":
        return f"the account {it['id']}, {channel}"
    if it["kind"] == "session":
        return f"their sign-in {it['id']}, {channel}"
    issuer = f", issued by {it['issued_by']}" if it["issued_by"] else ""
    return f"the {it['kind']} {it['id']}{issuer}, {channel}"


def seats(roles: list[str], initiator: str) -> str:
    return review.describe(roles, initiator)


def when(moment: datetime) -> str:
    return moments.when(moment)


def time_left(until: datetime, now: float) -> str:
    """Rounded down: nobody should think that they have longer than they do."""
    seconds = until.timestamp() - now
    for unit, size, least in (("day", 86_400, 2), ("hour", 3_600, 2), ("minute", 60, 1)):
        if (count := int(seconds // size)) >= least:
            return f"{count} {unit}{'s' * (count > 1)} left"
    return "Under a minute left" if seconds > 0 else "Expired"


def sentence(op: Operation, phrases: Iterable[Phrase]) -> list[Span]:
    """The effect in the tool's words. It may leave arguments out, so nobody decides on it alone."""
    spans = []
    for phrase in phrases:
        spans.append(words(phrase.words))
        if phrase.argument is not None:
            priced = [()] if phrase.is_amount else []
            shown = value(op.arguments[phrase.argument], (), priced, op.currency)
            # All of a value or none: its start can look harmless when its end is not.
            is_long = len(shown.text) > _LONGEST_IN_A_SENTENCE
            spans.append(words("(too long for this line)") if is_long else shown)
    return spans


def said_in_full(op: Operation, phrases: Iterable[Phrase]) -> set[str]:
    """The arguments that its sentence shows."""
    names = (each.argument for each in phrases if each.argument is not None)
    # An amount is shown with its currency, and is never that long.
    return {name for name in names if len(value(op.arguments[name]).text) <= _LONGEST_IN_A_SENTENCE}


def call(undo: UndoCall) -> list[Span]:
    """An undo that has not been proposed yet, with all its arguments."""
    given = [(name, value(each)) for name, each in (undo.arguments or {}).items()]
    given += [(name, words("as the change will give it")) for name in undo.later]
    return [words(label(undo.tool) + ": " * bool(given)), *named(given)]


def named(values: Iterable[tuple[str, Span]]) -> list[Span]:
    """As in `order id "7", amount 40.00 USD`."""
    return [
        span
        for index, (name, shown) in enumerate(values)
        for span in (words(f"{', ' * bool(index)}{label(name).lower()} "), shown)
    ]


def currencies(op: Operation, phrases: Iterable[Phrase]) -> dict[str, str | None]:
    """Of the amounts in its sentence, by argument. For a list, which has not loaded the tool."""
    return {each.argument: op.currency for each in phrases if each.argument and each.is_amount}


def reason(
    message: str,
    origins: Iterable[Origin],
    code: str = "",
    currencies: Mapping[str, str | None] = {},
) -> list[Span]:
    """A reason's message, with whatever it quotes of a person, a receiver or an agent apart."""
    lead, _, said = message.partition(": ")
    if said and (code in _ENDS_IN_A_QUOTE or lead.endswith(" sent it back")):
        return [words(f"{lead}: "), value(said)]
    quoted = {
        each.explanation: explained(each, currencies.get(each.argument))
        for each in origins
        if each.explanation in message
    }
    if not quoted:
        return [words(message)]
    pattern = "|".join(map(re.escape, sorted(quoted, key=len, reverse=True)))
    return [
        span
        for part in re.split(f"({pattern})", message)
        for span in quoted.get(part) or [words(part)]
    ]
