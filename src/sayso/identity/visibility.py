"""Who may see an operation."""

from dataclasses import replace

from sayso.db.base import Tx
from sayso.identity import credentials
from sayso.kernel.checks import concerns
from sayso.kernel.lifecycle import UNSENT, State
from sayso.kernel.model.operations import RELEASE, Operation
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine, no_such_operation
from sayso.values import provenance
from sayso.values.errors import Forbidden
from sayso.values.reasons import ADMIN, DEPLOYER, INVESTIGATOR


def is_own(who: Identity, op: Operation) -> bool:
    # A retried write can find another run's operation. A read's result stays in its run.
    if not op.is_write and not is_in_run(who, op):
        return False
    return (who.caller.tenant, who.caller.name, who.initiator) == (
        op.tenant,
        op.caller,
        op.initiator,
    )


def is_in_run(who: Identity, op: Operation) -> bool:
    """A run's token lists and cancels nothing from outside that run's family."""
    return who.run is None or op.root_id == who.run.root_id


def usual_reviewers(engine: Engine, op: Operation) -> str:
    policy = engine.policy.tools.get(op.tool)
    return policy.reviewers if policy else ADMIN


def has_a_say(engine: Engine, principal: Principal, op: Operation) -> bool:
    seats = op.requirement.seats if op.requirement else ()
    roles = (*seats, usual_reviewers(engine, op), engine.owner_of(op), ADMIN)
    return any(principal.acts_as(role) for role in roles)


def _may_be_asked(person: Principal, op: Operation) -> bool:
    """By an escalation, or as a deputy. That lets them see it, and gives them no other say."""
    if (need := op.requirement) is None:
        return False
    escalated_to = [each.to for each in need.escalations]
    # A deputy is shown the work of their period, and not all that the reviewer ever decided.
    covered = [
        it.reviewer for it in person.covers if op.state in UNSENT or op.changed_at >= it.since
    ]
    return any(person.acts_as(role) for role in escalated_to) or any(
        reviewer.acts_as(role) for reviewer in covered for role in (*need.seats, *escalated_to)
    )


def oversees(engine: Engine, principal: Principal, op: Operation) -> bool:
    """Whether they see it as staff, and not merely as its caller."""
    if principal.tenant != op.tenant:
        return False
    if principal.acts_as(INVESTIGATOR):
        return True
    # A refused request may be an attack, or hold what it tried to leak. Those who were asked
    # about it have seen it already.
    was_shown = op.requirement is not None or op.standing is not None
    was_shown |= op.step is not None and op.changed_at > op.created_at  # its plan had begun
    if not op.is_write or (op.state is State.REFUSED and not was_shown):
        return False
    is_initiator = principal.kind == "person" and principal.name == op.initiator
    return is_initiator or has_a_say(engine, principal, op) or _may_be_asked(principal, op)


def as_staff_see(op: Operation) -> Operation:
    """A copy with the whole reason. The stored one says only what the caller may know."""
    if op.reason is None:
        return op
    message = provenance.in_full(op.reason.for_staff or op.reason.message, op.origins)
    # A pending write's reason already names a revoked token. In these states it does not.
    if op.state in (State.HELD, State.UNKNOWN):
        message = " ".join([*concerns.revocations(op), message])
    return replace(op, reason=replace(op.reason, message=message))


def as_seen_by(engine: Engine, reader: Principal, op: Operation) -> Operation:
    return as_staff_see(op) if oversees(engine, reader, op) else op


def may_see(engine: Engine, who: Identity, op: Operation) -> bool:
    return is_own(who, op) or oversees(engine, who.caller, op) or _deploys(who.caller, op)


def _deploys(principal: Principal, op: Operation) -> bool:
    return op.tool == RELEASE and principal.tenant == op.tenant and principal.acts_as(DEPLOYER)


def require(engine: Engine, who: Identity, op: Operation) -> None:
    if not may_see(engine, who, op):
        raise no_such_operation()


def person_acting(tx: Tx, engine: Engine, identity: Identity, op: Operation) -> Principal:
    """The person behind the token, with the roles that they hold inside this transaction."""
    who = credentials.current(tx, identity)
    if who.caller.kind != "person":
        raise Forbidden(f"Only a person may do this, and {who.caller.name} is not one.")
    require(engine, who, op)
    return who.caller
