"""Operations, as a caller and as a reviewer must see them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rich.text import Text

from sayso.cli.exits import FOR_STATE, Code
from sayso.cli.screen import Screen, block, pairs, print_json, spans, text, value, when

if TYPE_CHECKING:
    from sayso.wire.replies import Approval, Attempt, AuditEntry, Operation, Page, Review, Tool

GUARANTEES = {
    "guarded": "it checks each write with the gate, so even a direct call needs the approval",
    "keyed": "it enforces the operation id, so there is at most one effect",
    "observable": "it is sent at most once, and read back",
    "blind": "it is sent once, and nothing can confirm the result",
}

_COLOURS = {Code.OK: "green", Code.WAITING: "yellow", Code.NOT_DONE: "red"}
_LONGEST_IN_A_LIST = 220


def outcome(op: Operation, as_json: bool) -> None:
    """What became of a call or a decision."""
    if as_json:
        return print_json(op)
    screen = Screen()
    screen.say(_title(op))
    screen.say(op.summary)
    if op.result is not None:
        screen.field("Result", block(op.result))
    for effect in op.evidence or ():
        screen.field("Source", _effect(effect))
    return None


def listing(page: Page[Operation], when_empty: str) -> None:
    screen = Screen()
    for index, op in enumerate(page.items):
        if index:
            screen.say()
        screen.say(_title(op))
        # All of them or none: the start of an argument can look harmless when its end is not.
        arguments = pairs(op.arguments)
        if len(arguments) > _LONGEST_IN_A_LIST:
            screen.item(f"Long arguments. See them with: sayso show {op.id}")
        elif op.erased_at:
            screen.item(_erased(op))
        elif arguments:
            screen.item(arguments, f" ({op.currency})" if op.currency else "")
        why = f", {op.reason.code}" if op.reason else ""
        screen.item(f"{_parties(op)}, {when(op.created_at)}{why}", style="dim")
    if not (page.items or page.next):
        screen.say(when_empty)
    more(page.next)


def more(cursor: str | None) -> None:
    if cursor:
        Screen(stderr=True).say(f"There may be more. Add: --cursor {cursor}", style="dim")


def proposal(screen: Screen, review: Review) -> None:
    """All that a decision rests on. The arguments come last, so no other text scrolls them away."""
    from sayso.presentation import (
        wording,
    )  # pydantic is slow to load, and `--help` needs none of it

    op = review.operation
    screen.say(_title(op))
    if review.sentence:
        screen.say(spans(wording.sentence(review)), style="bold")
    _standing(screen, review)
    screen.say()
    _context(screen, review)
    _record(screen, review)
    if existing := review.existing:
        screen.heading("Already in the source system")
        is_alarming = not existing.readable or any(each.same for each in existing.effects)
        screen.item(existing.summary, style="bold yellow" * is_alarming)
        for each in existing.effects:
            screen.item(_effect(each.model_dump()))
    if review.origins:
        screen.heading("Where the values came from")
    for origin in review.origins:
        is_doubtful = origin.source in ("untrusted", "unknown") or origin.authority == "sensitive"
        screen.item(f"{origin.argument}: {origin.explanation}", style="yellow" * is_doubtful)
    if review.approvals:
        screen.heading("Approvals")
        for approval in review.approvals:
            screen.item(_approval(approval, op.digest))
    screen.heading(f"Arguments of {op.tool}" + (f", in {op.currency}" if op.currency else ""))
    screen.values(op.arguments)
    for line in wording.in_all(review):
        screen.item(f"{line.label} {line.text}", style="bold")
    if op.erased_at:
        screen.item(_erased(op))
    elif not op.arguments:
        screen.item("None." if review.build else "Withheld: the stored proposal fails its digest.")
    screen.say()
    screen.field("Digest", op.digest)


def aftermath(screen: Screen, review: Review) -> None:
    """What was sent, and what the source system said."""
    op = review.operation
    screen.heading("Attempts")
    for attempt in review.attempts:
        screen.item(_attempt(attempt))
    if not review.attempts:
        screen.item("None on record." if review.observations else "None: nothing was sent.")
    if op.result is not None:
        screen.heading("Returned by the tool (not evidence)")
        screen.item(block(op.result))
    if review.observations or op.evidence:
        screen.heading("Evidence from the source system")
    for seen in review.observations:
        detail = f" ({seen.detail})" if seen.detail else ""
        screen.item(f"{when(seen.observed_at)}, read as {seen.reader}: {seen.verdict}{detail}")
        for effect in seen.effects:
            screen.hang(Text(" " * 4), _effect(effect))
    for effect in () if review.observations else op.evidence or ():
        screen.item(_effect(effect))


def history(screen: Screen, entries: list[AuditEntry], *, of_one: bool) -> None:
    for entry in entries:
        where = "" if of_one or not entry.operation_id else f"  {entry.operation_id}"
        event = text(entry.event, style="bold")
        screen.say(when(entry.recorded_at), "  ", event, f" by {entry.actor or 'the gate'}", where)
        if detail := {name: each for name, each in entry.detail.items() if each is not None}:
            screen.item(pairs(detail), style="dim")


def receiver(tool: Tool) -> str:
    return f"The receiver is {tool.guarantee}: {GUARANTEES[tool.guarantee or 'blind']}."


def _title(op: Operation) -> Text:
    colour = _COLOURS.get(FOR_STATE[op.state], "magenta")
    return text(op.id, "  ", text(op.state, style=f"bold {colour}"), "  ", op.tool)


def _erased(op: Operation) -> str:
    return f"Erased {when(op.erased_at)}, when retention ended." if op.erased_at else ""


def _parties(op: Operation) -> str:
    return op.caller if op.caller == op.initiator else f"{op.caller} for {op.initiator}"


def _standing(screen: Screen, review: Review) -> None:
    op = review.operation
    if why := op.reason:
        screen.field("Why", why.message, text(f" ({why.code})", style="dim"))
        screen.field("Next", why.next_step, " Retrying can help." if why.retry else "")
    else:
        screen.say(op.summary)
    if review.open_seats:
        you = "You can decide it." if review.can_decide else "Your approval would not count."
        screen.field("Needs", f"Approval by {', and by '.join(review.open_seats)}. {you}")
    if op.expires_at and FOR_STATE[op.state] is Code.WAITING:
        screen.field("Expires", when(op.expires_at))


def _context(screen: Screen, review: Review) -> None:
    op, tool = review.operation, review.tool
    screen.field("Asked", f"By {_parties(op)}, in tenant {op.tenant}, {when(op.created_at)}")
    if run := review.run:
        screen.field(
            "Run", run.id, f", handed down by {' > '.join(run.delegators)}" * bool(run.delegators)
        )
        screen.field("Request", value(run.request, in_lines=True) if run.request else "None given.")
    if op.repeat_of:
        screen.field("Repeats", f"{op.repeat_of}, deliberately")
    if op.supersedes:
        screen.field("Edit of", f"{op.supersedes}, by {', '.join(review.editors)}")
    if op.superseded_by:
        screen.field("Now", op.superseded_by)
    if tool is None:
        screen.field("Tool", "The gate no longer has this tool.")
    else:
        about = " ".join(tool.description.split())
        screen.field("Tool", f"{about} " if about else "", f"Its owner is {tool.owner}.")
        if review.build and review.build != tool.build:
            screen.field("Build", "The tool has changed since this was proposed.")
        elif tool.drill == "not_drilled":
            screen.field("Build", "Its owner accepted it not drilled.")
        screen.field("Write", receiver(tool) if tool.kind == "write" else "None: it is a read.")
        if tool.manual:
            screen.field("By hand", tool.manual)
    if op.erased_at:
        return
    screen.field("Target", op.target or "None. The gate has checked it against no record.")
    screen.field("Version", _version(review))


def _version(review: Review) -> Text:
    if review.expected_version is not None:
        is_enforced = review.tool and review.tool.enforces_version
        how = "and the receiver enforces it" if is_enforced else "but the receiver does not"
        return text(value(review.expected_version), f". The gate checks it before sending, {how}.")
    if review.operation.target and review.record is None:
        return text("Not shown: the record was not read, or is not yours to see.")
    if review.operation.target:
        return text("None. Only a change to a trusted field would be noticed before sending.")
    return text("None. A change in the source system would not be noticed before sending.")


def _record(screen: Screen, review: Review) -> None:
    if not (record := review.record):
        return
    for title, is_trusted in (
        ("Record: untrusted fields, which an outsider may have written", False),
        ("Record: trusted fields", True),
    ):
        fields = {k: v for k, v in record.fields.items() if (k in record.trusted) == is_trusted}
        if fields:
            screen.heading(title)
            screen.values(fields)
    if review.preview:
        screen.heading("Record afterwards, as the tool expects it")
        screen.values(review.preview)
    elif review.preview is None and review.writes:
        screen.heading("No preview. The tool says that it writes")
        screen.item(", ".join(review.writes))


def _approval(it: Approval, digest: str) -> Text:
    who = f"{it.approver} as {it.role}" if it.kind == "person" else f"The {it.kind} {it.approver}"
    status = "spent" if it.spent else f"valid until {when(it.expires_at)}"
    if it.digest != digest:
        status = "for an earlier proposal, so it does not count"
    comment = text(": ", value(it.comment)) if it.comment else ""
    return text(f"{who}, {when(it.given_at)}, {status}", comment)


def _attempt(it: Attempt) -> str:
    facts = [f"{it.number}. Claimed {when(it.claimed_at)}", it.outcome or "no answer"]
    if it.redeemed_at:
        facts.append("redeemed by the receiver")
    if it.closed_at:
        facts.append("can no longer land")
    return ", ".join(facts)


def _effect(effect: dict[str, Any]) -> Text:
    about = {name: each for name, each in effect.items() if name != "values" and each is not None}
    return text(pairs(effect.get("values", {})), text(" (", pairs(about), ")") if about else "")
