"""One message for a whole plan. It has no buttons: people decide a plan on its page."""

from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.notify.letters import urgency
from sayso.outbox.announcements import Announcement
from sayso.outbox.outbox_sql import Stage
from sayso.presentation import vocabulary
from sayso.wire import replies

_HEADLINES = {
    "pending": "A plan needs a decision",
    "partial": "A plan was made only in part",
    "undone": "A plan failed, and was undone",
    "failed": "A plan was not made",
    "refused": "A plan was not made",
}


def speaks_for_its_plan(op: Operation, state: str) -> bool:
    """`state` raised the message. A step that is held or in doubt needs someone by itself."""
    return op.step is not None and state in (State.PENDING, State.FAILED, State.REFUSED)


def news_of(plan: replies.Plan, stage: Stage, policy_escalates: bool) -> Announcement:
    """Nothing in the title comes from an agent or a record."""
    headline = _HEADLINES.get(plan.state, "A plan has moved on")
    size = f"{len(plan.steps)} step{'s' * (len(plan.steps) != 1)}"
    money = vocabulary.sums(plan.totals) if plan.totals else ""
    who = plan.caller if plan.caller == plan.initiator else f"{plan.caller}, for {plan.initiator},"
    return Announcement(
        event=f"plan.{plan.state}",
        title=f"{urgency(stage, policy_escalates)}{headline}: {size}",
        text=f"{who} proposed {size}{money and f', of {money} in all'}. {plan.summary}"
        f' Its title, which nobody has checked: "{plan.title}"',
        path=f"/inbox/plans/{plan.id}",
    )
