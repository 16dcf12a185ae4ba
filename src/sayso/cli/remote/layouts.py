"""Operations and their reviews, laid out for a terminal. The words come from `presentation`."""

from rich.text import Text

from sayso.cli.commands import Output
from sayso.cli.exits import FOR_STATE, Code
from sayso.cli.screen import Screen, block, spans, text
from sayso.presentation import entries as details
from sayso.presentation import history, vocabulary
from sayso.presentation.release import Release
from sayso.presentation.rules import RulesChange
from sayso.presentation.sheet import Sheet
from sayso.presentation.spans import Line, line, pairs, value, words
from sayso.presentation.vocabulary import parties, when
from sayso.values.text import faults
from sayso.values.text.sentences import label
from sayso.wire.replies import AuditEntry, Operation, Review

COLOURS = {Code.OK: "green", Code.WAITING: "yellow", Code.NOT_DONE: "red"}
_LONGEST_IN_A_LIST = 220
_BECOMES = words(" -> ")
_RECORD = {
    False: "Record: untrusted fields, which an outsider may have written",
    True: "Record: trusted fields",
}


def outcome(out: Output, op: Operation, *, sets_code: bool = False) -> Operation:
    """What became of a call or a decision. With `sets_code`, its state gives the exit code."""
    out.say(_title(op))
    out.say(op.summary)
    if op.result is not None:
        out.field("Result", block(value(op.result)))
    for effect in op.evidence or ():
        out.field("Saved", spans(history.effect(effect)))
    if sets_code:
        out.code = FOR_STATE[op.state]
    return op


def listed(screen: Screen, op: Operation) -> None:
    screen.say(_title(op))
    # All of them or none: the start of an argument can look harmless when its end is not.
    arguments = spans(pairs(op.arguments))
    if len(arguments) > _LONGEST_IN_A_LIST:
        screen.item(f"Long details. See them with: sayso show {op.id}")
    elif op.erased_at:
        screen.item(f"Erased {when(op.erased_at)}, when retention ended.")
    elif arguments:
        screen.item(arguments, f" ({op.currency})" if op.currency else "")
    why = f", {op.reason.code}" if op.reason else ""
    step = f", step {op.position} of the plan {op.plan}" if op.plan else ""
    undone = f", undone by request {op.undone_by}" if op.undone_by else ""
    screen.item(f"{parties(op)}, {when(op.created_at)}{why}{step}{undone}", style="dim")


def proposal(screen: Screen, review: Review) -> None:
    """All that a decision rests on. The arguments come last, so no other text scrolls them away."""
    sheet, op = Sheet(review), review.operation
    screen.say(_title(op))
    screen.say(spans(sheet.sentence), style="bold")
    _standing(screen, sheet)
    screen.say()
    _lines(screen, sheet.context)
    if review.advice and review.advice.by_hand:
        screen.field("By hand", review.advice.by_hand)
    screen.heading("Technical details")
    _lines(screen, [*sheet.details, line("Digest", op.digest)])
    _record(screen, sheet)
    if existing := review.existing:
        screen.heading("Already in the other system")
        screen.item(existing.summary, style="bold yellow" * sheet.may_exist_already)
        for each in existing.effects:
            screen.item(spans(history.effect(each.model_dump())))
    screen.section(
        "Where the values came from",
        [
            text(f"{argument.name}: ", spans(it.spans), style="yellow" * bool(it.warning))
            for argument in sheet.arguments
            for it in argument.origins
        ],
    )
    screen.section("Approvals", [spans(history.approval(it, op.digest)) for it in review.approvals])
    if sheet.release:
        _release(screen, sheet.release)
    if change := sheet.rules_change:
        _rules(screen, change)
    elif not sheet.release:
        screen.heading(
            f"Details of {label(op.tool)}" + (f", in {op.currency}" if op.currency else "")
        )
        screen.values([(it.name, block(*it.line.spans), it.line.warning) for it in sheet.arguments])
    for total in sheet.in_all:
        screen.item(f"{total.label} {total.text}", style="bold")
    if not sheet.arguments:
        screen.item(sheet.why_no_arguments)
    if review.rejections or sheet.news or sheet.cautions:
        screen.say()
    for earlier in review.rejections:
        said = spans(vocabulary.reason(earlier.message, (), "rejected"))
        screen.hang("! ", text(f"Request {earlier.operation} was like it. ", said, style="yellow"))
    if news := sheet.news:
        screen.hang("! ", text(news.headline, style="bold yellow"))
        for move in news.moves:
            screen.item(text(f"{move.label}: ", spans(move.spans)))
        if news.meaning:
            screen.item(news.meaning)
    for caution in sheet.cautions:
        screen.hang("! ", text(caution, style="yellow"))


def _release(screen: Screen, release: Release) -> None:
    screen.heading("How it was checked, as its submitter reports")
    _lines(screen, release.facts)
    screen.section("Warnings of the check", release.warnings)
    for it in release.actions:
        screen.heading(f"{it.title} ({it.status.lower()})")
        screen.item(f"{it.description} {it.promise}")
        screen.item("  ".join(f"{each.label} {each.text}" for each in it.details), style="dim")
        if it.drill:
            screen.item(f"{it.drill}.", style="green" if it.is_drilled else "yellow")
    if release.gaps:
        screen.heading("What no drill could show, and what your team says it does about that")
    for gap in release.gaps:
        screen.item(f"{gap.problem} This concerns: {gap.actions}.", style="yellow")
        screen.hang(Text(" " * 4), spans([value(gap.response)]))


def _rules(screen: Screen, change: RulesChange) -> None:
    screen.heading("What it would have changed")
    screen.item(change.tried)
    for effect in change.effects:
        screen.item(effect.sentence, style="yellow" * effect.is_looser)
        screen.hang(Text(" " * 4), text(f"Such as {', '.join(effect.examples)}", style="dim"))
    for title, rows in change.parts.items():
        screen.heading(title)
        for row in rows:
            style = {"removed": "red", "added": "green"}.get(row.kind, "dim")
            screen.hang(Text(f"  {row.start}", style), text(spans([row.text]), style=style))


def aftermath(screen: Screen, review: Review) -> None:
    """What was sent, and what the source system said."""
    op = review.operation
    none = "None on record." if review.observations else "None: nothing was sent."
    screen.section("Attempts", [history.attempt(each) for each in review.attempts] or [none])
    if op.result is not None:
        screen.section("Returned by the action (not evidence)", [block(value(op.result))])
    if review.observations or op.evidence:
        screen.heading("Evidence from the other system")
    for seen in review.observations:
        detail = f" ({faults.apart(seen.detail)[0]})" if seen.detail else ""
        screen.item(f"{when(seen.observed_at)}, read as {seen.reader}: {seen.verdict}{detail}")
        for effect in seen.effects:
            screen.hang(Text(" " * 4), spans(history.effect(effect)))
    for effect in () if review.observations else op.evidence or ():
        screen.item(spans(history.effect(effect)))


def audit_entries(screen: Screen, entries: list[AuditEntry], *, of_one: bool) -> None:
    for entry in entries:
        where = "" if of_one or not entry.operation_id else f", request {entry.operation_id}"
        event = text(history.name_of(entry.event, entry.detail.get("code")), style="bold")
        screen.say(when(entry.recorded_at), "  ", event, f" ({entry.actor or 'the gate'})", where)
        shown = details.shown(entry.detail, entry.actor)
        for title, found in (("", shown.plain), ("Technical details: ", shown.technical)):
            if said := "  ".join(f"{it.label} {it.text}".strip() for it in found):
                screen.item(spans([words(title + said)]), style="dim")


def needs(screen: Screen, awaited: str, can_decide: bool, operations: list[Operation]) -> None:
    you = "You can decide it." if can_decide else "Your approval would not count."
    screen.field("Needs", f"Approval from {awaited}. {you}")
    if halt := next((op.paused_by for op in operations if op.paused_by), None):
        screen.field("Halted", f"The halt {halt} is in force. What it covers waits to be sent.")


def _title(op: Operation) -> Text:
    colour = COLOURS.get(FOR_STATE[op.state], "magenta")
    state = text(vocabulary.standing(op), style=f"bold {colour}")
    return text(op.id, "  ", state, "  ", label(op.tool))


def _standing(screen: Screen, sheet: Sheet) -> None:
    op = sheet.op
    if why := op.reason:
        screen.field("Why", spans(sheet.why), text(f" ({why.code})", style="dim"))
        step = sheet.next_step or ""
        screen.field("Next", step, " Retrying can help." * (why.retry and why.next_step in step))
    else:
        screen.say(spans(sheet.why))
    if sheet.awaited and not sheet.is_outdated:
        needs(screen, sheet.awaited, sheet.review.can_decide, [op])
    screen.field("Asked", when(op.created_at))
    if op.expires_at and FOR_STATE[op.state] is Code.WAITING:
        screen.field("Expires", when(op.expires_at))
    if op.plan:
        screen.field("Plan", f"Step {op.position} of the plan {op.plan}")
    if op.undone_by:
        screen.field("Undo", f"Request {op.undone_by}")
    if op.superseded_by:
        screen.field("Now", f"Request {op.superseded_by}")


def _lines(screen: Screen, lines: list[Line]) -> None:
    width = max(len(each.label) for each in lines)
    for each in lines:
        original = f" (the original is request {each.original})" if each.original else ""
        screen.field(each.label, block(*each.spans), original, width=width)


def _record(screen: Screen, sheet: Sheet) -> None:
    for is_trusted, title in _RECORD.items():
        rows = [
            (it.name, block(it.before, *([_BECOMES, it.after] if it.after else [])), it.warning)
            for it in sheet.fields
            if it.is_trusted == is_trusted
        ]
        if rows:
            screen.heading(title)
            screen.values(rows)
    if sheet.record_note:
        screen.say()
        screen.say(sheet.record_note, style="dim")
