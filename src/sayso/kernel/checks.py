"""The dispatch checks. Every write, and every redemption of one, passes `first_stop`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sayso.kernel.lifecycle import State, Stop
from sayso.kernel.operations import Operation, Reading
from sayso.kernel.policy import Answer
from sayso.kernel.principals import Halt, Principal
from sayso.kernel.review import Approval, Requesters, Requirement, describe, open_seats
from sayso.kernel.runs import Grant
from sayso.values.reasons import ADMIN, INITIATOR, INVESTIGATOR, Reason, reason


class Neighbour(NamedTuple):
    """Another write that holds the target, or held it while the record was being read."""

    id: str
    state: State
    holds_it_now: bool
    is_in_doubt: bool


@dataclass(frozen=True, slots=True)
class Votes:
    """The people's approvals of the current digest, and those people as they are now."""

    approvals: Sequence[Approval]
    people: Mapping[str, Principal]
    requesters: Requesters

    def live(self, need: Requirement, now: float) -> list[Principal]:
        return [self.people[each.approver] for each in self.approvals if each.is_live(need, now)]

    def missing(self, need: Requirement, now: float) -> list[str]:
        return open_seats(need.seats, self.live(need, now), self.requesters)

    def is_eligible(self, name: str, need: Requirement) -> bool:
        return any(self.requesters.may_fill(self.people[name], role) for role in need.seats)

    def seat_for(self, person: Principal, need: Requirement, now: float) -> str | None:
        """The role in which this person's approval would count. None if it would add nothing."""
        missing = self.missing(need, now)
        left = open_seats(need.seats, [*self.live(need, now), person], self.requesters)
        roles = (r for r in (*missing, *need.seats) if self.requesters.may_fill(person, r))
        return next(roles) if len(left) < len(missing) else None


@dataclass(frozen=True, slots=True)
class Case:
    """Everything that the checks look at, gathered inside one transaction."""

    now: float
    operation: Operation
    owner: str
    reading: Reading
    halt: Halt | None
    build_accepted: bool
    is_served: bool
    answers: Mapping[str, Answer]  # for the caller, the agents above it and the initiator
    reader: str | None  # who may read the result back
    bound_by: Reason | None
    review_error: str | None
    requirement: Requirement | None
    waived_by: Sequence[str]
    grant: Grant | None
    votes: Votes
    neighbours: Sequence[Neighbour]
    refusing_limit: str | None


Check = Callable[[Case], Stop | None]


def first_stop(case: Case, among: Sequence[Check] = ()) -> Stop | None:
    """None means: claim it."""
    stops = [stop for check in among or CHECKS if (stop := check(case))]
    # A final answer comes first, and nobody is asked about a record that is about to change.
    order = (State.REFUSED, State.HELD, State.READY, State.PENDING)
    return min(stops, key=lambda stop: order.index(stop.state), default=None)


def switched_on(case: Case) -> Stop | None:
    """1. No halt applies, and this build is accepted for this release."""
    if halt := case.halt:
        message = f"{halt.thrown_by} halted it ({halt.id}): {halt.reason}"
        return Stop(State.HELD, reason("halted", message, halt.responsible))
    if case.reading.drifted:
        step = "{Who} reviews the difference, and accepts it or restores the server."
        why = reason("build_not_accepted", f"{case.reading.failure}.", case.owner, next_step=step)
        return Stop(State.HELD, why)
    if not case.build_accepted:
        message = f"This build of {case.operation.tool} is not accepted for this release."
        return Stop(State.HELD, reason("build_not_accepted", message, case.owner))
    return None


def permitted(case: Case) -> Stop | None:
    """2. Initiator and caller both hold the permission now, on a record of their tenant."""
    operation = case.operation
    if not case.is_served:
        return _not_served(operation)
    # A stranger's record, a missing one and a missing permission must read the same.
    is_missing = case.reading.missing and not case.reading.nothing_to_remove
    if is_missing and operation.proposal.snapshot is None:
        lacking = (name for name, answer in case.answers.items() if not answer.allowed)
        return _not_permitted(operation, next(lacking, None), "not_permitted")
    for name, answer in case.answers.items():
        if answer.error:
            return Stop(State.REFUSED, reason("policy_error", answer.error, case.owner))
        if answer.forbidden_because:
            denial = reason("policy_denied", answer.forbidden_because, case.owner)
            return Stop(State.REFUSED, denial)
        if not answer.allowed:
            code = "not_permitted" if operation.is_new else "access_revoked"
            # Naming whom this record is closed to would show that it exists.
            is_discreet = operation.is_new and operation.target and not answer.outright
            return _not_permitted(operation, None if is_discreet else name, code)
    if case.reading.failure:
        message = f"The source system could not be read ({case.reading.failure})."
        return Stop(State.HELD, reason("source_unavailable", message, case.owner))
    return None


def _not_served(operation: Operation) -> Stop:
    tool, tenant = operation.tool, operation.tenant
    code = "not_permitted" if operation.is_new else "access_revoked"
    step = (
        f'If the tool keeps tenants apart, the gate\'s operator lists "{tenant}" among its'
        f" `tenants`, under [tools.{tool}] in sayso.toml."
    )
    why = reason(code, f"{tool} does not serve the tenant {tenant}.", ADMIN, next_step=step)
    return Stop(State.REFUSED, why)


def _not_permitted(operation: Operation, name: str | None, code: str) -> Stop:
    caller, initiator = operation.caller, operation.initiator
    name = name or (caller if caller == initiator else f"{caller}, acting for {initiator},")
    message = f"{name} may not call {operation.tool}"
    if code == "access_revoked":
        message = f"{name} may no longer call {operation.tool}"
    elif operation.target:
        message += f" on {operation.target}, or there is no such record"
    return Stop(State.REFUSED, reason(code, message + ".", ADMIN))


def verifiable(case: Case) -> Stop | None:
    """3. The caller or the tool's verifier may read the result back."""
    if case.reader:
        return None
    message = f"Nobody could confirm the result of {case.operation.tool}, so it was not sent."
    return Stop(State.REFUSED, reason("cannot_verify", message, case.owner))


def unchanged(case: Case) -> Stop | None:
    """4. The stored bytes match the digest, and the record is as the proposal expects."""
    operation = case.operation
    if operation.content is None:
        return altered()
    before, after = operation.proposal.snapshot, case.reading.snapshot
    if before and case.reading.missing and not case.reading.nothing_to_remove:
        message = f"{operation.target} is gone since this was proposed."
    elif before and after and (changed := after.changes_since(before)):
        message = f"{operation.target} changed after this was proposed ({', '.join(changed)})."
    else:
        return None
    return Stop(State.REFUSED, reason("record_changed", message, INITIATOR))


def out_of_scope(tool: str) -> Stop:
    message = f"{tool} is outside the scope of this run."
    return Stop(State.REFUSED, reason("out_of_scope", message, INITIATOR))


def altered() -> Stop:
    message = "The stored proposal is not the one that was hashed."
    return Stop(State.REFUSED, reason("proposal_altered", message, INVESTIGATOR))


def approved(case: Case) -> Stop | None:
    """5. Current policy is met: by a rule, a grant, or live approvals of eligible people."""
    if case.bound_by:
        return Stop(State.REFUSED, case.bound_by)
    if case.review_error:
        return Stop(State.REFUSED, reason("policy_error", case.review_error, case.owner))
    if case.requirement is None or case.grant or case.reading.nothing_to_remove:
        return None
    waiting = still_waiting(case.requirement, case.operation, case.votes, case.now)
    return Stop(State.PENDING, waiting) if waiting else None


def still_waiting(
    need: Requirement, operation: Operation, votes: Votes, now: float
) -> Reason | None:
    missing = votes.missing(need, now)
    if not missing:
        return None
    live = votes.live(need, now)
    everyone = [votes.people[approval.approver] for approval in votes.approvals]
    before, said = operation.requirement, operation.reason
    # The first look stores the new requirement, so later ones go by what was said then.
    tightened = (before and not votes.missing(before, now)) or (
        said and said.code == "policy_tightened"
    )
    code, cause = need.code, ""
    if len(open_seats(need.seats, everyone, votes.requesters)) < len(missing):
        code, cause = "approval_expired", "An approval expired before the write. "
    elif live and tightened:
        code, cause = "policy_tightened", "Policy asks for more than when this was approved. "
    elif not all(votes.is_eligible(person.name, need) for person in live):
        code, cause = "approver_ineligible", "An approver may no longer decide this. "
    message = f"{cause}{need.message} Approval is needed: {describe(missing)}."
    return reason(code, message, missing[0])


def clear_to_write(case: Case) -> Stop | None:
    """6. No other write holds the target, and no limit refuses it."""
    for other in case.neighbours:
        if other.is_in_doubt:
            message = f"{other.id} wrote to the same target, and its state is {other.state}."
            return Stop(State.HELD, reason("target_in_doubt", message, case.owner))
    for other in case.neighbours:
        message = f"It is in line behind {other.id}."
        return Stop(State.READY, reason("target_busy", message, case.owner))
    if case.refusing_limit:
        step = "Wait for the limit's window to pass. {Who} can change the limit."
        refusal = reason("limit_reached", case.refusing_limit, case.owner, next_step=step)
        return Stop(State.REFUSED, refusal)
    return None


# 7. is the claim itself: the engine spends the approvals and records the attempt.
CHECKS = (switched_on, permitted, verifiable, unchanged, approved, clear_to_write)
