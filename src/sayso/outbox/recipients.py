"""Who hears of a notice, and when they hear of it again.

A reason names who must act, and an agent or a service stands for its owner. If nobody so named has
an address and may see the operation, the message goes to the first of these who does: the
initiator (in place of a caller), the tool's owner, the administrators. Reviewers are never replaced
in this way. What a recipient may see is checked again each time that a message is sent.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sayso.audit import audit_sql
from sayso.db.base import NEWS_IS_DUE, Tx, load
from sayso.identity import deputies_sql, principals_sql, visibility
from sayso.kernel.checks.votes import Votes
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity, Principal
from sayso.kernel.model.review import Escalation, Requirement
from sayso.node.runtime import Engine, Timing, log, new_id, whereabouts
from sayso.outbox import outbox_sql
from sayso.outbox.announcements import Announcement
from sayso.outbox.outbox_sql import Backlog, Message, Notice, Stage
from sayso.values.reasons import ADMIN, CALLER, INITIATOR
from sayso.writes import facts
from sayso.writes.sql import operations_sql

LATE_SECONDS = 300.0

_LEAST_DELAY_SECONDS = 60
_MOST_NOTICES = 16  # in one transaction, which on SQLite is one that writes wait for


@dataclass(frozen=True, slots=True)
class Recipient:
    """A person on one channel, or a shared address, such as a webhook.

    A shared address hears what goes to its `role`, and sees what that role may see. Without one it
    hears everything in its tenant that an administrator may see.
    """

    channel: str
    tenant: str
    name: str
    address: str
    is_person: bool
    role: str | None = None


def address(tx: Tx, engine: Engine, book: Mapping[str, Sequence[Recipient]]) -> bool:
    """Turn due notices into messages, and say if there were any. `book` is by tenant."""
    notices = outbox_sql.due_notices(tx, _MOST_NOTICES)
    for notice in notices:
        try:
            _address(tx, engine, notice, book)
        except (LookupError, TypeError, ValueError) as error:  # one bad row must not stop the rest
            log.error("Nobody can be told of %s: %s", notice.operation_id, whereabouts(error))
            outbox_sql.put_notice(tx, notice, tx.now + LATE_SECONDS)
    announcements = outbox_sql.take_announcements(tx, _MOST_NOTICES)
    for tenant, stored in announcements:
        _address_announcement(tx, stored, _readers(tx, tenant, book.get(tenant, ())))
    return bool(notices or announcements)


def _address_announcement(tx: Tx, stored: str, readers: Mapping[Recipient, Identity]) -> None:
    news = load(stored, Announcement)
    audience = [to for to, it in readers.items() if _is_for(news, to, it.caller)]
    for to in audience:
        whom = (to.channel, to.tenant, to.name)
        message = Message(new_id("msg"), *whom, None, news.event, tx.now, "first", tx.now)
        outbox_sql.add_message(tx, message._replace(announcement=stored))
    if audience:
        tx.broadcast(NEWS_IS_DUE)
    else:
        log.warning("[notify] reaches nobody who should hear of %s.", news.event)


def _is_for(news: Announcement, to: Recipient, principal: Principal) -> bool:
    is_named = to.name in news.people if to.is_person else to.role is None
    return is_named or any(_holds(to, principal, role) for role in news.roles)


def hears(tx: Tx, news: Announcement, to: Recipient) -> bool | None:
    """Whether it is theirs without a lapsed role. None if it is no longer theirs at all."""
    who = _readers(tx, to.tenant, [to]).get(to)
    if who is None or not _is_for(news, to, who.caller):
        return None
    return _is_for(news, to, replace(who.caller, roles=who.caller.roles - who.caller.lapsed_roles))


def _address(
    tx: Tx, engine: Engine, notice: Notice, book: Mapping[str, Sequence[Recipient]]
) -> None:
    assert engine.timing
    op = operations_sql.get(tx, notice.operation_id)
    if not is_current(op, notice, tx.now):
        outbox_sql.drop_notice(tx, op.id)
        return
    escalate_at = _escalation_time(engine.timing, op, notice)
    if notice.stage == "escalation" and op.paused_seconds and tx.now < escalate_at:
        # A halt has put off the expiry that this would warn of.
        outbox_sql.put_notice(tx, notice, max(escalate_at, tx.now + _LEAST_DELAY_SECONDS))
        return
    if notice.stage == "reminder" and op.paused_by and op.state is State.PENDING:
        # Nobody is hurried to approve what cannot be sent. The stage after this one still comes.
        later = min(tx.now + engine.timing.remind_seconds, escalate_at)
        if later > tx.now:
            outbox_sql.put_notice(tx, notice, max(later, tx.now + _LEAST_DELAY_SECONDS))
            return
    is_overtaken = notice.stage == "reminder" or (notice.stage == "first" and escalations_of(op))
    if is_overtaken and tx.now >= escalate_at:
        notice = notice._replace(stage="escalation")  # the gate was down; one message is enough
    audience = _audience(tx, engine, op, notice.stage, book.get(op.tenant, ()))
    for to in audience:
        about = (op.id, notice.state, notice.entered_at, notice.stage, tx.now)
        outbox_sql.add_message(tx, Message(new_id("msg"), to.channel, to.tenant, to.name, *about))
    if audience:
        tx.broadcast(NEWS_IS_DUE)
    elif notice.stage in ("first", "found"):
        log.warning("%s is %s, and [notify] reaches nobody responsible for it.", op.id, op.state)
    _schedule_next(tx, engine.timing, op, notice)


def is_current(op: Operation, about: Notice | Message, now: float) -> bool:
    is_unmoved = (op.state, op.changed_at) == (about.state, about.entered_at)
    return is_unmoved and not op.has_expired(now)


def _schedule_next(tx: Tx, timing: Timing, op: Operation, done: Notice) -> None:
    escalate_at = _escalation_time(timing, op, done)
    if done.stage in ("first", "found") and (op.expires_at or op.is_in_doubt):
        half = (op.expires_at - done.raised_at) / 2 if op.expires_at else timing.remind_seconds
        if escalations_of(op):  # its reviewers are reminded before anyone goes over their heads
            half = (escalate_at - done.raised_at) / 2
        due_at = min(tx.now + min(timing.remind_seconds, half), escalate_at)
        outbox_sql.put_notice(tx, done._replace(stage="reminder"), due_at)
    elif done.stage == "reminder" and op.expires_at:
        outbox_sql.put_notice(tx, done._replace(stage="escalation"), escalate_at)
    else:
        outbox_sql.drop_notice(tx, op.id)


def escalations_of(op: Operation) -> list[Escalation]:
    """Those that policy has for the stage that is being asked."""
    need = op.requirement if op.state is State.PENDING else None
    return need.escalations_of(need.turn) if need else []


def _escalation_time(timing: Timing, op: Operation, notice: Notice) -> float:
    if escalations := escalations_of(op):
        return op.changed_at + escalations[0].after_seconds
    if op.expires_at is None:
        return float("inf")
    allowed = op.expires_at - op.paused_seconds - notice.raised_at
    return op.expires_at - min(timing.escalate_seconds, allowed / 4)


def _audience(
    tx: Tx, engine: Engine, op: Operation, stage: Stage, book: Sequence[Recipient]
) -> list[Recipient]:
    assert engine.timing
    readers = {
        to: reader
        for to, reader in _readers(tx, op.tenant, book).items()
        if visibility.may_see(engine, reader, op)
    }
    votes = facts.votes_on(tx, op)

    def named(responsible: str) -> list[Recipient]:
        if responsible in (CALLER, INITIATOR):
            party = votes.people.get(op.caller if responsible == CALLER else op.initiator)
            name = party and (party.name if party.kind == "person" else party.owner)
            return [to for to in readers if to.is_person and to.name == name]
        return [to for to, it in readers.items() if _holds(to, it.caller, responsible)]

    def first_of(*responsibles: str) -> list[Recipient]:
        return next((found for each in responsibles if (found := named(each))), [])

    owner = engine.owner_of(op)
    if op.state is State.PENDING and (need := op.requirement):
        asked = _with_a_say(tx, votes, need, readers)
    else:
        responsible = op.reason.responsible if op.reason else owner
        stand_ins = (INITIATOR, owner, ADMIN) if responsible == CALLER else (owner, ADMIN)
        asked = first_of(responsible, *stand_ins)
    if stage == "found":  # also whoever closed it, and may be making the change by hand
        closings = audit_sql.of_operations(tx, [op.id], ["refused", "resolved"])
        closers = {each.actor for each in closings}
        asked += [to for to in readers if to.is_person and to.name in closers]
        asked += [to for each in (owner, INITIATOR, ADMIN) for to in named(each)]
    if stage == "escalation":
        by_policy = [to for each in escalations_of(op) for to in named(each.to)]
        asked += by_policy or first_of(engine.timing.escalate_to or owner, owner, ADMIN)
    everything = [to for to in readers if not to.is_person and to.role is None]
    return list(dict.fromkeys([*asked, *everything]))


def _with_a_say(
    tx: Tx, votes: Votes, need: Requirement, readers: Mapping[Recipient, Identity]
) -> list[Recipient]:
    missing = votes.tally(need, tx.now).asked
    return [
        to
        for to, it in readers.items()
        if (votes.seat_for(it.caller, need, tx.now) if to.is_person else to.role in missing)
    ]


def is_still_true(tx: Tx, op: Operation, message: Message, to: Recipient) -> bool:
    """Nobody is asked for a decision that has been made, or that they have given their part of."""
    if message.stage == "found":
        return True
    if not is_current(op, message, tx.now):
        return False
    need = op.requirement if op.state is State.PENDING else None
    if need is None or not (to.is_person or to.role):
        return True
    votes = facts.votes_on(tx, op)
    if message.stage == "escalation":  # which also goes to people who have no say
        return not (to.is_person and to.name in votes.tally(need, tx.now).names)
    return bool(_with_a_say(tx, votes, need, _readers(tx, to.tenant, [to])))


def _holds(to: Recipient, principal: Principal, role: str) -> bool:
    return principal.holds(role) if to.is_person else to.role == role


def _readers(tx: Tx, tenant: str, book: Sequence[Recipient]) -> dict[Recipient, Identity]:
    """As whom each recipient reads. These identities have no token, so they can change nothing."""
    names = [to.name for to in book if to.is_person]
    people = principals_sql.principals(tx, tenant, names) if names else {}
    readers = {}
    for to in book:
        shared = Principal(to.tenant, "", "service", frozenset({to.role or ADMIN}))
        it = people.get(to.name) if to.is_person else shared
        if it and not it.disabled and (it.kind == "person" or not to.is_person):
            # Roles from an expired sign-in count here: many sign in only when they are notified.
            with_lapsed = deputies_sql.with_covers(
                tx, replace(it, roles=it.roles | it.lapsed_roles)
            )
            readers[to] = Identity("", with_lapsed, it.name, tx.now)
    return readers


def reader(tx: Tx, engine: Engine, op: Operation, to: Recipient) -> tuple[Principal, bool] | None:
    """As whom to write a message, and whether they may see its operation without a lapsed role.

    None if it is no longer theirs to hear of.
    """
    who = _readers(tx, to.tenant, [to]).get(to)
    if who is None or not visibility.may_see(engine, who, op):
        return None
    it = replace(who.caller, roles=who.caller.roles - who.caller.lapsed_roles)
    return it, visibility.may_see(engine, replace(who, caller=it), op)


def backlog(tx: Tx, engine: Engine, identity: Identity) -> list[Backlog]:
    """For an administrator: the channels that are behind with their tenant's messages."""
    who = identity.caller
    return outbox_sql.backlog(tx, LATE_SECONDS, who.tenant) if who.is_admin else []
