"""A plan's review, laid out for a terminal. The words come from `presentation`."""

from rich.text import Text

from sayso.cli.remote.layouts import needs
from sayso.cli.screen import Screen, block, spans, text
from sayso.presentation import vocabulary
from sayso.presentation.plan_sheet import PlanSheet, StepSheet
from sayso.presentation.spans import words
from sayso.wire.replies import PlanReview

_INDENT = Text(" " * 6)  # as a str, so many spaces would be spelt out


def proposal(screen: Screen, review: PlanReview) -> None:
    """All that a decision rests on. The warnings are repeated last, where nothing scrolls them."""
    sheet, plan = PlanSheet(review), review.plan
    screen.say(
        plan.id, "  ", text(vocabulary.plan_standing(plan), style="bold"), "  ", sheet.heading
    )
    screen.say(sheet.account)
    if sheet.why:
        screen.field("Why", spans(sheet.why))
    for cause in sheet.causes:
        screen.field("Why", cause)
    if sheet.next_step:
        screen.field("Next", sheet.next_step)
    screen.say()
    for each in filter(None, (sheet.title, *sheet.context)):
        screen.hang(text(f"{each.label}: ", style="dim"), block(*each.spans))
    for flag in review.flags:
        screen.hang("! ", text(flag.message, style="yellow"))
    for title, steps in (
        ("Read these first", sheet.first),
        ("The other steps" if sheet.first else "Steps", sheet.rest),
        ("Undos that the plan added", sheet.undos),
    ):
        if steps:
            screen.heading(title)
        for step in steps:
            _step(screen, step)
    screen.heading("Technical details")
    screen.field("Digest", plan.digest)
    screen.say()
    if sheet.news:
        screen.hang("! ", text(sheet.news, style="bold yellow"))
    for caution in sheet.cautions if plan.state == "pending" else ():
        screen.hang("! ", text(caution, style="bold yellow"))
    if plan.totals:
        screen.field("Total", text(vocabulary.sums(plan.totals), style="bold"))
    if plan.made:
        screen.field("Made", vocabulary.sums(plan.made))
    if sheet.awaited:
        needs(screen, sheet.awaited, review.can_decide, plan.steps)


def _step(screen: Screen, it: StepSheet) -> None:
    screen.hang(Text(f"{it.position:>4}. "), text(spans(it.sentence), style="bold"))
    screen.hang(_INDENT, text(f"{it.op.id}  {vocabulary.standing(it.op)}", style="dim"))
    for flag in it.flags:
        screen.hang(
            text(_INDENT, "! "), text(flag.message, style="red" if flag.is_serious else "yellow")
        )
    if news := it.news:
        screen.hang(text(_INDENT, "! "), text(news.headline, style="red"))
        for move in news.moves:
            screen.hang(text(_INDENT, f"{move.label}: "), spans(move.spans))
    for earlier in it.review.rejections:
        screen.hang(text(_INDENT, "! "), spans(vocabulary.reason(earlier.message, (), "rejected")))
    if it.is_in_trouble:
        screen.hang(_INDENT, spans(it.why))
    for argument in it.unsaid:
        for row in it.rows(argument):
            screen.hang(text(_INDENT, f"{argument.name}: "), block(*row))
    for origin in it.flagged_origins:
        screen.hang(_INDENT, text(spans(origin.spans), style="yellow"))
    for field in it.changes:
        assert field.after
        screen.hang(
            text(_INDENT, f"{field.name}: "), spans([field.before, words(" -> "), field.after])
        )
    notes = [it.chain_note, it.step.existing.summary if it.step.existing else None]
    for note in filter(None, notes if it.review.build else [it.why_no_arguments]):
        screen.hang(_INDENT, text(note))
    if it.undo:
        screen.hang(text(_INDENT, f"{it.undo.label}: "), spans(it.undo.spans))
