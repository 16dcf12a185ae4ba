"""The dispatch checks. Every send, resend and redemption is decided by `authorize`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sayso.kernel import duplicates
from sayso.kernel.checks import asking, changes, concerns, differences, votes, windows
from sayso.kernel.checks.policy import Answer, Question, Review
from sayso.kernel.checks.votes import Votes
from sayso.kernel.facts import Facts
from sayso.kernel.lifecycle import IN_WORDS, State, Stop
from sayso.kernel.model.operations import Concern, Operation
from sayso.kernel.model.proposals import readable
from sayso.kernel.model.review import Demand, Requirement
from sayso.kernel.model.runs import Grant
from sayso.kernel.planning import plans
from sayso.values.errors import InvalidInput
from sayso.values.reasons import ADMIN, CALLER, INITIATOR, INVESTIGATOR, Reason, reason
from sayso.values.text.sentences import action, capitalised

# Where several checks stop a write, the most final answer is given. And nobody is asked to approve
# a change to a record that another write is about to alter.
_PRECEDENCE = (State.REFUSED, State.HELD, State.READY, State.PENDING)


class Decision(NamedTuple):
    stop: Stop | None  # None: send it
    votes: Votes
    concern: Concern | None
    requirement: Requirement | None = None  # who must approve. None if nobody need be asked.
    waived_by: Sequence[str] = ()  # the rules that let it run alone
    grant: Grant | None = None  # which stands in for the missing approval
    reader: str | None = None  # on whose authority the result is read back
    demands: Sequence[Demand] = ()  # its own causes for review, without those of its plan


def authorize(facts: Facts) -> Decision:
    """May this be sent now? Only if it passes all of these:

    1. No halt covers it, and its build is accepted.
    2. The caller, any agent above it and the initiator all have the permission, on a record of
       their own tenant that the gate could read.
    3. Somebody may read the result back.
    4. The stored bytes are those that were hashed, and the record has not changed since.
    5. Nobody has rejected it, and a rule, a grant or enough live approvals say yes.
    6. No other write holds its target, and no limit refuses it. Its window, if any, is open.
       If it is a step of a plan, it is its turn.

    Step 7 is the claim, which spends the approvals in the transaction that read these facts.
    """
    op, content = facts.operation, facts.operation.content
    concern = concerns.during_reconciliation(op, facts.halts, facts.now)
    concern = changes.with_news(op, concern, facts.changes, facts.now)
    counted = votes.count(op, concern, facts.approvals, facts.people)
    if content is None:  # from check 4: there is nothing to put to the others
        return Decision(altered(), counted, concern)

    # Ask the policy. Until the record has been read, a rule about the record has no answer.
    time = windows.time_of_sending(op, facts.sent_at or facts.now)
    ages = changes.ages(facts.changes, facts.now) if facts.changes else {}
    question = Question(content, facts.reading.snapshot, op.origins, time=time, since_change=ages)
    is_askable = facts.reading.snapshot is not None or not facts.tool.has_record
    denial = asking.access(facts, question if is_askable else None)
    is_allowed = is_askable and denial is None
    review, refusing_limit = Review(), None
    reader: str | None = op.caller
    if is_allowed:
        caller = facts.people[op.caller]
        reader = asking.reader_of(facts.tool, facts.rules, question, caller, facts.verifier)
    if is_allowed and op.is_write:
        review, refusing_limit = asking.review(facts, question, concern)
    # What was once put to people stays with people, however policy is loosened.
    shared = op.step.demands if op.step and is_allowed else ()
    demands = plans.with_shared(review.demands, shared) if shared else review.demands
    need = Requirement.of(demands) if demands else op.requirement
    need = need and counted.with_turn(need, facts.now)
    may_be_granted = is_allowed and not (concern or shared)
    grant = asking.covering_grant(facts, need, counted) if may_be_granted else None
    approval = approved(facts, review, need, counted, grant)

    stops = (
        switched_on(facts, content.build),
        permitted(facts, denial),
        verifiable(facts, reader),
        unchanged(facts),
        approval,
        clear_to_write(facts, refusing_limit, concern),
    )
    stop = min(filter(None, stops), key=lambda it: _PRECEDENCE.index(it.state), default=None)
    if stop and stop.state is State.HELD:
        # Without the record, no rule was asked whether it may run alone.
        is_approved = approval is None and (is_allowed or need is not None)
        stop = _held(facts, stop.reason, is_approved=is_approved)
    closed = windows.closed(facts.rules.window, time, facts.tool.owner)
    if stop is None or (closed and _could_wait_for_the_window(facts, stops)):
        stop = plans.in_turn(op, facts.plan) or closed
    waived_by = () if need else review.waived_by
    return Decision(stop, counted, concern, need, waived_by, grant, reader, review.demands)


def switched_on(facts: Facts, build: str) -> Stop | None:
    op, owner = facts.operation, facts.tool.owner
    for halt in facts.halts:
        if halt.covers(op.tenant, op.tool, build, op.parties):
            message = f"{halt.thrown_by} halted it ({halt.id}): {halt.reason}"
            return Stop(State.HELD, reason("halted", message, halt.responsible))
    if facts.reading.drifted:
        step = "{Who} reviews the difference, and accepts it or restores the server."
        why = reason("build_not_accepted", f"{facts.reading.failure}.", owner, next_step=step)
        return Stop(State.HELD, why)
    if not facts.is_accepted:
        message = f"This version of {action(op.tool)} has not been accepted yet."
        return Stop(State.HELD, reason("build_not_accepted", message, owner))
    return None


def permitted(facts: Facts, denial: tuple[str, Answer] | None) -> Stop | None:
    op, reading, owner = facts.operation, facts.reading, facts.tool.owner
    code = "not_permitted" if op.is_new else "access_revoked"
    if not facts.rules.serves(op.tenant):
        message = f"{action(op.tool)} does not serve the organisation {op.tenant}."
        step = (
            f'If the action keeps organisations apart, whoever runs the gate lists "{op.tenant}"'
            f" among its `tenants`, under [tools.{op.tool}] in sayso.toml."
        )
        return Stop(State.REFUSED, reason(code, message, ADMIN, next_step=step))
    # A missing record, another tenant's and one that is closed to the caller must read the same.
    # So even a removal is refused for a missing record, where some records are closed to callers.
    is_missing = reading.missing if facts.rules.is_per_record else reading.lacks_record
    if is_missing and op.proposal.snapshot is None:
        return _not_permitted(op, denial[0], "not_permitted") if denial else _no_record(facts)
    if denial:
        name, answer = denial
        # To name the person to whom this record is closed, or the rule that broke on it, would
        # show that it exists.
        if op.target and answer.is_closed and (op.is_new or op.proposal.snapshot is None):
            return _closed_or_missing(op, answer.error)
        if answer.error:
            return Stop(State.REFUSED, reason("policy_error", answer.error, owner))
        if answer.forbidden_because:
            return Stop(State.REFUSED, reason("policy_denied", answer.forbidden_because, owner))
        return _not_permitted(op, name, code)
    if reading.failure:
        message = f"The other system could not be read ({reading.failure})."
        return Stop(State.HELD, reason("source_unavailable", message, owner))
    return None


def verifiable(facts: Facts, reader: str | None) -> Stop | None:
    if reader:
        return None
    name = action(facts.operation.tool)
    message = f"Nobody could confirm the result of {name}, so it was not sent."
    return Stop(State.REFUSED, reason("cannot_verify", message, facts.tool.owner))


def unchanged(facts: Facts) -> Stop | None:
    op = facts.operation
    before, after = op.record, facts.reading.snapshot
    record, for_staff = capitalised(readable(op.target)), None
    if facts.original and not facts.original.is_made:
        message = f"It would undo the change {facts.original.id}, which no longer counts as made."
    elif before and facts.reading.lacks_record:
        message = f"{record} is gone since this was proposed."
    elif before and after and after.changes_since(before):
        message = f"{record} changed after this was proposed{differences.fields(before, after)}."
        for_staff = f"{record} changed after this was proposed{differences.values(before, after)}."
    else:
        return None
    return Stop(State.REFUSED, reason("record_changed", message, INITIATOR, for_staff=for_staff))


def approved(
    facts: Facts, review: Review, need: Requirement | None, counted: Votes, grant: Grant | None
) -> Stop | None:
    op, owner = facts.operation, facts.tool.owner
    if no := duplicates.earlier_no(op, facts.twins):
        return Stop(State.REFUSED, no)
    initiator = facts.people.get(op.initiator)
    if need and INITIATOR in need.seats and initiator and initiator.kind != "person":
        message = f"Whoever it is for must approve it, and {initiator.name} is not a person."
        step = "Call with a token that acts for a person. {Who} can name other reviewers."
        return Stop(State.REFUSED, reason("policy_denied", message, owner, next_step=step))
    if review.error:
        return Stop(State.REFUSED, reason("policy_error", review.error, owner))
    # To remove what is gone already, nothing is sent, so there is nothing to approve.
    if need is None or grant or facts.reading.nothing_to_remove:
        return None
    waiting = votes.still_waiting(need, op, counted, facts.now)
    return Stop(State.PENDING, waiting) if waiting else None


def clear_to_write(
    facts: Facts, refusing_limit: str | None, concern: Concern | None
) -> Stop | None:
    owner = facts.tool.owner
    for other in facts.neighbours:
        if other.is_in_doubt:
            message = f"Request {other.id} is for the same record, and {IN_WORDS[other.state]}."
            return Stop(State.HELD, reason("target_in_doubt", message, owner))
    if facts.neighbours:
        message = f"It is in line behind request {facts.neighbours[0].id}."
        return Stop(State.READY, reason("target_busy", message, owner))
    if refusing_limit:
        # What filled the limit may be this very change, and the caller must not take it for unmade.
        message = f"{refusing_limit} {concern.message}" if concern else refusing_limit
        step = "Waiting helps only if earlier changes fill the limit. {Who} can change it."
        return Stop(State.REFUSED, reason("limit_reached", message, owner, next_step=step))
    return None


def _could_wait_for_the_window(facts: Facts, stops: Sequence[Stop | None]) -> bool:
    """Only once nothing else stops it, so that people can review while the window is closed.

    A source that is down at the weekend is no cause for alarm. But a write that was never put to
    the rules, or that staff were told is stuck, stays held for the source.
    """
    op = facts.operation
    was_asked = op.proposal.snapshot is not None or not facts.tool.has_record
    may_be_down = was_asked and not op.is_stuck
    return all(
        stop is None or (may_be_down and stop.reason.code == "source_unavailable") for stop in stops
    )


# How a stop is worded.


def _not_permitted(op: Operation, name: str, code: str) -> Stop:
    may_not = "may no longer" if code == "access_revoked" else "may not"
    message = f"{name} {may_not} use {action(op.tool)}."
    step = (
        "{Who} decides whether to grant access. The agent and the person it acts for both need a"
        " role that may use this action, as under `callers` in sayso.toml."
    )
    return Stop(State.REFUSED, reason(code, message, ADMIN, next_step=step))


def _no_record(facts: Facts) -> Stop:
    """Only those to whom no record is closed hear that this one does not exist.

    The code stays `not_permitted`, which is what programs look for when a record is missing.
    """
    op = facts.operation
    parties = (facts.people[name] for name in (*op.agents, op.initiator))
    if facts.reading.is_unread or not all(map(facts.rules.opens_every_record, parties)):
        return _closed_or_missing(op)
    message, step = f"There is no {readable(op.target)}.", "{Who} checks the id for a mistake."
    return Stop(State.REFUSED, reason("not_permitted", message, CALLER, next_step=step))


def _closed_or_missing(op: Operation, error: str | None = None) -> Stop:
    parties = op.caller if op.caller == op.initiator else f"{op.caller}, acting for {op.initiator},"
    message = (
        f"{parties} may not use {action(op.tool)} on {readable(op.target)},"
        " or there is no such record."
    )
    step = "Check the id. If it is right, someone with the role admin can grant access."
    why = reason("not_permitted", message, ADMIN, next_step=step, for_staff=error)
    return Stop(State.REFUSED, why)


def _held(facts: Facts, why: Reason, *, is_approved: bool) -> Stop:
    if not facts.operation.is_write:
        # Nobody comes back for a read's answer, so it is not kept waiting.
        return Stop(State.REFUSED, replace(why, retry=True))
    if manual := facts.tool.manual:
        then = "then" if is_approved else "gets the approval that it still lacks, and only then"
        step = f"{why.next_step} Or a person takes it over, {then} does it by hand: {manual}"
        why = replace(why, next_step=step)
    return Stop(State.HELD, why)


# Stops that come before the checks.


def out_of_scope(tool: str) -> Stop:
    message = f"{action(tool)} is outside the scope of this task."
    return Stop(State.REFUSED, reason("out_of_scope", message, INITIATOR))


def altered() -> Stop:
    message = "The request was altered in the gate's database."
    return Stop(State.REFUSED, reason("proposal_altered", message, INVESTIGATOR))


def void(op: Operation, now: float) -> Stop | None:
    """For a stored operation that was tampered with, or has waited too long."""
    if op.content is None:
        return altered()
    if op.has_expired(now):
        message = (
            f"It {'was on hold' if op.state is State.HELD else 'waited'} too long, and did not run."
        )
        return Stop(State.REFUSED, reason("request_expired", message, CALLER))
    return None


def no_longer_fits(error: InvalidInput) -> Stop:
    message = f"Its details no longer fit the action or its record ({error})"
    return Stop(State.REFUSED, reason("tool_changed", message, CALLER))


def tool_is_gone(tool: str) -> Stop:
    message = f"The gate no longer has the action {action(tool)}."
    step = "{Who} restores the action, or cancels the request."
    return Stop(State.HELD, reason("build_not_accepted", message, ADMIN, next_step=step))
