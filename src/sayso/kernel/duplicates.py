"""Whether a call is a retry, and whether its effect has been asked for before.

Calls are compared by their `Intent`. Two payments are nearly the same if the same sum goes to the
same place, whatever their notes say; `values.intents` has the rules. A call that comes with its
own idempotency key is a retry only of the operation that has that key.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sayso.kernel.lifecycle import IN_WORDS, State
from sayso.kernel.model.operations import Concern, Operation, Reading, Standing
from sayso.kernel.model.traits import Traits
from sayso.values.errors import Conflict
from sayso.values.reasons import CALLER, Reason, reason

_SAME = "has the same effect"  # stored concerns are recognised by these words


@dataclass(frozen=True, slots=True)
class Twin:
    """Another operation of the tenant with the same effect, or nearly the same."""

    id: str
    is_same_call: bool
    is_same_effect: bool
    state: State
    standing: Standing
    created_at: float
    changed_at: float
    claimed_at: float | None
    superseded_by: str | None
    may_be_undone: str | None = None  # why it may have been undone since it was applied
    is_recent: bool = True  # it is still open, or ended within the tool's window
    rejection: str | None = None  # who rejected it and why, if this caller may know
    is_edit: bool = False  # it has other values, but a person made it out of a twin

    @property
    def acted_at(self) -> float:
        """When the gate claimed it, or a person took it over. 0 if neither."""
        return self.claimed_at or (self.changed_at if self.standing == "applied" else 0.0)

    @property
    def is_with_people(self) -> bool:
        """A person took it over, or recorded a finding that does not leave it to the agent."""
        is_taken_over = self.state is State.REFUSED and self.standing == "applied"
        return is_taken_over or self.state is State.RESOLVED

    @property
    def story(self) -> str:
        start = f"Request {self.id} {_SAME}"
        if self.is_edit:
            start += " but for what a person edited"
        elif not self.is_same_effect:
            start += " but for its wording or spelling"
        if self.may_be_undone:
            advice = "Check the other system before it is made again."
            return f"{start}, and {self.may_be_undone}. {advice}"
        if self.standing == "rejected":
            return f"{start}, and a person rejected it."
        if self.standing == "superseded":
            return f"{start}, and a person edited it into request {self.superseded_by}."
        if self.state is State.RESOLVED and self.standing == "applied":
            return f"{start}, and a person found that it was made, or is making it by hand."
        if self.state is State.RESOLVED:
            return f"{start}, and a person recorded a finding. Staff may have done it by hand."
        if self.standing == "lapsed":
            return (
                f"{start}, and ended after a hold or a restore."
                " Staff may have done it by hand, or the gate before the restore."
            )
        if self.standing == "applied" and self.state is State.REFUSED:
            return f"{start}, and a person took it over."
        return f"{start}, and {IN_WORDS[self.state]}."


def relevant(twins: Sequence[Twin], tool: Traits, reading: Reading, now: float) -> list[Twin]:
    """Mark which twins are recent, and drop the applied ones that say nothing about this call."""
    found = [
        replace(t, is_recent=t.standing == "open" or now - t.changed_at < tool.window_seconds)
        for t in twins
    ]
    if tool.is_fetch:
        # A page goes stale, and fetching it again does no harm. A person's no still holds.
        found = [twin for twin in found if twin.standing not in ("applied", "lapsed")]
    if "alike" in (reading.baseline or {}).values():
        # To correct the spelling of a value is a change of its own.
        found = [twin for twin in found if twin.standing != "applied" or twin.is_same_effect]
    if reading.undone:
        # What a person took on may simply not be done yet, so a retry must not run alone.
        found = [replace(t, standing="lapsed") if t.is_with_people else t for t in found]
        # The record must have been read after the twin was applied to show that it was undone.
        found = [t for t in found if t.standing != "applied" or t.changed_at >= reading.started_at]
    return found


def check_key(op: Operation, earlier: Operation) -> None:
    """A key is answered by its first operation for ever, however that ended, and by no other."""
    if not op.is_same_call(earlier):
        message = f"was used for another call, {earlier.id}."
        raise Conflict(message, code="key_reused", field="Idempotency-Key")


def may_be_a_retry(op: Operation, has_call_id: bool) -> bool:
    """For a call whose key, if it has one, the gate has not seen.

    A client that makes up its own key for each call means each as a call of its own. So do an edit
    and an undo. But a model gives a retry a new call id, so such a key says nothing.
    """
    return (has_call_id or not op.client_key) and not (op.supersedes or op.undoes)


def retried(twins: Sequence[Twin]) -> Twin | None:
    """The operation that a call without a key is taken to be a retry of."""
    recent = [twin for twin in twins if twin.is_recent]
    # Hearing "rejected" about a copy must not hide that the original was paid.
    order = ["open", "applied", "superseded", "rejected"]
    if any(twin.may_be_undone for twin in recent):  # then an older copy may have been undone too
        order.remove("applied")
    same = [twin for twin in recent if twin.is_same_call and twin.standing in order]
    same = [twin for twin in same if not twin.may_be_undone]
    return min(same, key=lambda t: (order.index(t.standing), -t.created_at), default=None)


def within_a_plan(steps: Sequence[Operation], tools: Mapping[str, Traits], now: float) -> None:
    """Raise a concern on each step that repeats an earlier one, such as a row pasted twice."""
    seen: dict[str, tuple[int, Operation]] = {}
    last_on: dict[str, Operation] = {}
    for position, op in enumerate(steps, 1):
        assert op.intent
        for key in (op.intent.near, op.intent.core):
            at, twin = seen.get(key, (0, None))
            # To set a value, then another, then the first again, is three changes.
            if (
                twin
                and op.is_nearly(twin)
                and (tools[op.tool].is_lasting or last_on[twin.subject] is twin)
            ):
                message = f"Step {at} of its plan has the same effect, or nearly so."
                op.concern = Concern("possible_duplicate", message, now)
        seen[op.intent.near] = seen[op.intent.core] = position, op
        last_on[op.subject] = op


def earlier_no(operation: Operation, twins: Sequence[Twin]) -> Reason | None:
    """A person's no covers the effect, whoever asks next and under whatever key."""
    if operation.repeat_of:
        return None
    for twin in twins:
        if twin.created_at > operation.created_at or not (twin.is_recent and twin.is_same_effect):
            continue  # turning down a later copy, or a reworded one, says nothing about this one
        if twin.standing == "rejected":
            message = (
                f"A person rejected the same change in request {twin.id}. {twin.rejection or ''}"
            )
            return reason("rejected", message.strip(), CALLER)
        if twin.standing == "superseded" and not operation.supersedes:
            message = f"A person edited the same request, {twin.id}, into {twin.superseded_by}."
            return reason("superseded", message, CALLER)
    return None


def concern(
    operation: Operation, twins: Sequence[Twin], irreversible: bool, now: float
) -> Concern | None:
    """A cause to ask a person that has not been put to one yet.

    For a tool that is `irreversible`, twins from before its window count too.
    """
    considered = [twin for twin in twins if irreversible or twin.is_recent]
    if not operation.is_new:
        news = " ".join(twin.story for twin in considered if _is_news(twin, operation))
        return Concern("possible_duplicate", news, now) if news else None
    if operation.repeat_of:
        # The caller chooses which one to name, so the reviewer also hears of the latest.
        told = [
            f"It deliberately repeats request {operation.repeat_of}.",
            *(t.story for t in twins[:3]),
        ]
        return Concern("repeat", " ".join(told), now)
    # A reviewer must hear of a copy that was or may have been paid, whatever others there are.
    standing = [twin for twin in considered if twin.standing in ("open", "applied")]
    if acted := [twin for twin in standing if twin.acted_at]:
        made = min(acted, key=lambda twin: not twin.is_recent)
        long_ago = f"Request {made.id} had the same effect some time ago, and it cannot be undone."
        is_told_in_full = made.is_recent or made.is_edit
        return Concern("possible_duplicate", made.story if is_told_in_full else long_ago, now)
    unmade = standing or [twin for twin in considered if _was_turned_down(twin, operation)]
    lapsed = [twin for twin in considered if twin.standing == "lapsed"]
    stories = " ".join(twin.story for twin in unmade[:1] + lapsed[:1])
    code = "possible_duplicate" if unmade else "possibly_done"
    return Concern(code, stories, now) if stories else None


def turned_up(found: Operation, now: float) -> Concern:
    """For each open copy of a write that was taken for unmade, and that the source now shows."""
    message = f"Request {found.id} {_SAME}, or nearly, and has turned up in the other system."
    return Concern("possible_duplicate", message, now)


def _was_turned_down(twin: Twin, op: Operation) -> bool:
    was_edited = twin.standing == "superseded" and twin.is_recent and not op.supersedes
    return twin.standing == "rejected" or was_edited


def _is_news(twin: Twin, op: Operation) -> bool:
    """Since `op` was proposed, a later copy has overtaken it, or a person may have made the change.

    What its reviewers know is what its concern says. The concern's time does not show that, because
    any other cause moves it on.
    """
    told = op.concern.message if op.concern else ""
    if twin.is_with_people or (twin.standing == "lapsed" and not op.claimed_at):
        return twin.changed_at > op.created_at and twin.story not in told
    overtook = twin.created_at > op.created_at and twin.acted_at > 0
    return overtook and twin.standing in ("open", "applied") and f"{twin.id} {_SAME}" not in told
