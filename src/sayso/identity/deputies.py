"""A reviewer names a deputy for a period. The kernel's `votes` says what their yes is worth.

A deputy only approves and rejects. They get none of the reviewer's powers as an administrator or a
tool's owner, and cannot pass the appointment on to a deputy of their own. Their decision uses up
the say of both people, in every stage.
"""

from datetime import UTC, date, datetime, time, timedelta, tzinfo

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import deputies_sql, people, principals_sql, token_uses_sql
from sayso.identity.deputies_sql import Appointment
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine, new_id
from sayso.queries.views import shown
from sayso.values import durations
from sayso.values.errors import Conflict, Forbidden, InvalidInput, NotFound
from sayso.values.reasons import INVESTIGATOR
from sayso.wire import replies, requests
from sayso.writes.sql import schedule_sql

_LONGEST_DAYS = 366
_MOST_APPOINTMENTS = 20  # of one reviewer, that have not ended


async def appoint(
    engine: Engine, identity: Identity, request: requests.NewDeputy
) -> replies.Deputy:
    """Only the reviewer may: an administrator who could would hand out approvals alone."""

    def body(tx: Tx, reviewer: Principal) -> Appointment:
        _check_parties(tx, engine, reviewer, request.deputy)
        starts_at, ends_at = _period(request, tx.now, engine.policy.zone or UTC)
        standing = deputies_sql.unrevoked(tx, reviewer.tenant, tx.now)
        own = [each for each in standing if each.reviewer == reviewer.name]
        for each in own:
            is_within = each.starts_at <= starts_at and ends_at <= each.ends_at
            if each.deputy == request.deputy and is_within:
                message = f"{each.deputy} is your deputy for that whole period already."
                raise Conflict(message, code="exists", field="deputy")
        if len(own) >= _MOST_APPOINTMENTS:
            raise Conflict(f"You have named {len(own)} deputies, which is the most. Revoke one.")
        parties = (reviewer.tenant, reviewer.name, request.deputy)
        new = Appointment(new_id("deputy"), *parties, starts_at, ends_at)
        deputies_sql.add(tx, new)
        token_uses_sql.note(tx, identity.token_id, new.id)
        _record(tx, new, reviewer.name, "deputy_named")
        return new

    return shown(replies.Deputy, await people.govern(engine, identity, body))


def may_appoint(engine: Engine, person: Principal) -> bool:
    return person.kind == "person" and not person.roles.isdisjoint(engine.policy.reviewing_roles)


def _check_parties(tx: Tx, engine: Engine, reviewer: Principal, name: str) -> None:
    if not may_appoint(engine, reviewer):
        message = "Only a person who reviews in a role of their own may name a deputy."
        raise Forbidden(message, code="not_a_reviewer")
    if name == reviewer.name:
        raise InvalidInput("must be someone other than you.", field="deputy")
    deputy = principals_sql.principal(tx, reviewer.tenant, name)
    if deputy is None or deputy.kind != "person" or deputy.disabled:
        raise InvalidInput(f"no active person is named {name}.", field="deputy")


def _period(request: requests.NewDeputy, now: float, zone: tzinfo) -> tuple[float, float]:
    starts_at = max(now, _moment(request.starts, "starts", zone)) if request.starts else now
    if request.until and not request.valid_for:
        field, ends_at = "until", _moment(request.until, "until", zone)
    elif request.valid_for and not request.until:
        field, ends_at = "valid_for", starts_at + durations.seconds(request.valid_for)
    else:
        raise InvalidInput("say either when the period ends, or how long it is.", field="until")
    if ends_at <= starts_at:
        raise InvalidInput("must be in the future, and after the start.", field=field)
    if ends_at - starts_at > _LONGEST_DAYS * 86_400:
        raise InvalidInput(f"a period lasts {_LONGEST_DAYS} days at most.", field=field)
    return starts_at, ends_at


def _moment(text: str, field: str, zone: tzinfo) -> float:
    """A date stands for the whole of that day, so a period includes its last day."""
    try:
        moment = datetime.fromisoformat(text := text.strip())
        if moment.tzinfo is None:
            day = date.fromisoformat(text) + timedelta(days=field == "until")
            moment = datetime.combine(day, time(), zone)
        if moment.year < 9_000:  # a later period could end past the last date that can be shown
            return moment.timestamp()
    except (ValueError, OverflowError):
        pass
    message = "must be a date, as in 2031-07-14, or a time with its zone: 2031-07-14T17:00+02:00."
    raise InvalidInput(message, field=field)


async def listing(
    engine: Engine, identity: Identity, request: requests.Request
) -> replies.Page[replies.Deputy]:
    """Those that have not ended: one's own, or for staff all of the tenant's."""
    reader = identity.caller
    found = await engine.store.read(lambda tx: deputies_sql.unrevoked(tx, reader.tenant, tx.now))
    sees_all = reader.acts_as(INVESTIGATOR)
    items = [shown(replies.Deputy, it) for it in found if sees_all or _may_revoke(reader, it)]
    return replies.Page[replies.Deputy](items=items)


async def revoke(engine: Engine, identity: Identity, request: requests.One) -> replies.Deputy:
    def body(tx: Tx, actor: Principal) -> Appointment:
        found = deputies_sql.find(tx, request.id)
        if found is None or not _may_revoke(actor, found):
            raise NotFound("There is no such appointment of a deputy, or it is not yours.")
        return found if found.revoked_at else end(tx, engine, found, actor.name)

    return shown(replies.Deputy, await people.govern(engine, identity, body))


def _may_revoke(actor: Principal, it: Appointment) -> bool:
    return actor.tenant == it.tenant and (actor.is_admin or actor.name in (it.reviewer, it.deputy))


def end(tx: Tx, engine: Engine, it: Appointment, actor: str) -> Appointment:
    """For a write that runs alone. The approvals that were given under it stop counting."""
    deputies_sql.revoke(tx, it.id)
    schedule_sql.wake_approved_by(tx, it.tenant, it.deputy)
    engine.announce_work(tx)
    _record(tx, it, actor, "deputy_revoked")
    return it._replace(revoked_at=tx.now)


def _record(tx: Tx, it: Appointment, actor: str, event: str) -> None:
    detail = shown(replies.Deputy, it).model_dump(mode="json", exclude={"id", "revoked_at"})
    audit_sql.record(tx, it.tenant, actor, event, appointment=it.id, **detail)
