"""Reading operations and the audit log."""

from sayso.approvals import approvals_sql
from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.checks.votes import Votes
from sayso.kernel.lifecycle import AWAITED, State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity, Principal
from sayso.node import follow
from sayso.node.runtime import Engine, no_such_operation
from sayso.plans import plans_sql
from sayso.queries import next_steps, views
from sayso.queries.review import previews, record_views, records_now, rejections, stages
from sayso.queries.views import shown
from sayso.restore import reconcile
from sayso.runs import runs_sql
from sayso.values.documents import Document
from sayso.values.errors import Forbidden, InvalidInput
from sayso.values.reasons import INVESTIGATOR
from sayso.wire import replies, requests
from sayso.writes import facts
from sayso.writes.sql import observations_sql, operations_sql

_MOST_SCANNED = 2_000
_MOST_OBSERVATIONS = 50
_LAST_ENTRY = 2**63 - 1


async def operation(
    engine: Engine, identity: Identity, request: requests.Follow
) -> replies.Operation:
    op = await engine.find(request.id)
    visibility.require(engine, identity, op)
    op = await follow.while_in(engine, op, AWAITED, request.wait or 0)
    return views.operation(visibility.as_seen_by(engine, identity.caller, op))


async def listing(
    engine: Engine, identity: Identity, request: requests.Listing
) -> replies.Page[replies.Operation]:
    if request.cursor and not request.cursor.startswith("op_"):
        raise InvalidInput("is not from an earlier page.", field="cursor")

    def wanted(tx: Tx, op: Operation) -> bool:
        is_listed = visibility.may_see(engine, identity, op) and visibility.is_in_run(identity, op)
        if not (is_listed and request.decidable):
            return is_listed
        # A plan is one decision, so only its first step that waits is listed.
        is_first = (
            not op.step or plans_sql.get(tx, op.step.plan).first.get("asks") == op.step.position
        )
        return is_first and can_decide(identity.caller, op, facts.votes_on(tx, op), tx.now)

    def scan(tx: Tx) -> tuple[list[Operation], str | None]:
        """A page can be short, even empty, and still have a next one: the scan is bounded."""
        found: list[Operation] = []
        cursor, size = request.cursor, max(request.limit + 1, 100)
        for _ in range(_MOST_SCANNED // size):
            batch = operations_sql.page(
                tx,
                identity.caller.tenant,
                states=request.state or [State.PENDING] * request.decidable,
                tool=request.tool,
                made_by=identity if identity.caller.kind == "agent" else None,
                before=cursor,
                size=size,
            )
            found += [op for op in batch if wanted(tx, op)]
            if len(found) > request.limit:
                return found[: request.limit], found[request.limit - 1].id
            if len(batch) < size:
                return found, None
            cursor = batch[-1].id
        return found, cursor

    found, cursor = await engine.store.read(scan)
    items = [views.operation(visibility.as_seen_by(engine, identity.caller, op)) for op in found]
    return replies.Page[replies.Operation](items=items, next=cursor)


def can_decide(person: Principal, op: Operation, cast: Votes, now: float) -> bool:
    need = op.requirement if op.state is State.PENDING else None
    return need is not None and cast.seat_for(person, need, now) is not None


async def review(engine: Engine, identity: Identity, request: requests.One) -> replies.Review:
    def read(tx: Tx) -> tuple[Operation, replies.Review]:
        op = visible(tx, engine, identity, request.id)
        return op, advised(tx, engine, identity, op)

    op, seen = await engine.store.read(read)
    checks = await records_now.of(engine, identity.caller, [op])
    return await completed(engine, identity.caller, op, seen, checks.get(op.id))


def visible(tx: Tx, engine: Engine, identity: Identity, operation_id: str) -> Operation:
    op = operations_sql.find(tx, operation_id)
    if op is None:
        raise no_such_operation()
    visibility.require(engine, identity, op)
    return op


async def completed(
    engine: Engine,
    reader: Principal,
    op: Operation,
    seen: replies.Review,
    check: replies.RecordCheck | None,
) -> replies.Review:
    """Tool code never runs in a transaction. Only those who see the record see what it becomes."""
    seen = await reconcile.with_existing(engine, reader, op, seen)
    if seen.record is None:
        return seen
    preview = await previews.expected(engine, op, op.record)
    return seen.model_copy(update={"preview": preview, "record_now": check})


def advised(tx: Tx, engine: Engine, identity: Identity, op: Operation) -> replies.Review:
    """Its review, with what this reader should do about it now."""
    advice = next_steps.advice(tx, engine, identity, op)
    return review_of(tx, engine, identity.caller, op).model_copy(update={"advice": advice})


def review_of(tx: Tx, engine: Engine, reader: Principal, op: Operation) -> replies.Review:
    """For someone who is known to be allowed to see it."""
    tool, content, cast = engine.tools.get(op.tool), op.content, facts.votes_on(tx, op)
    is_staff = visibility.oversees(engine, reader, op)
    record = op.record if is_staff else None
    seen = observations_sql.observations(tx, op, _MOST_OBSERVATIONS) if is_staff else []
    need = op.requirement if op.state is State.PENDING else None
    seat = cast.seat_for(reader, need, tx.now) if need else None
    approvals = [*approvals_sql.approvals(tx, op.id), *op.waivers]
    history = audit_sql.of_operation(tx, op.id)
    if not is_staff:
        history = [each._replace(detail=_without_records(each.detail)) for each in history]
    return replies.Review(
        operation=views.operation(visibility.as_seen_by(engine, reader, op)),
        sentence=views.sentence(engine, op),
        tool=views.tool(tx, engine, tool) if tool else None,
        build=content.build if content else None,
        expected_version=content.expected_version if content and is_staff else None,
        record=record_views.of(engine, op.tool, record) if record else None,
        writes=list(tool.writes) if tool and tool.writes is not None else None,
        run=shown(replies.Run, runs_sql.get(tx, op.run_id)) if op.run_id and is_staff else None,
        origins=views.origins(op) if is_staff else [],
        editors=op.editors,
        rejections=rejections.before(tx, engine, reader, op),
        open_seats=cast.missing(need, tx.now) if need else [],
        stages=stages.of(need, cast, tx.now) if need else [],
        can_decide=seat is not None,
        obstacle=stages.obstacle(reader, need, cast, tx.now) if need and not seat else None,
        must_sign=need is not None and cast.tally(need, tx.now).stage in need.signed,
        decides_for=seat.cover.reviewer.name if seat and seat.cover else None,
        approvals=[shown(replies.Approval, each) for each in approvals],
        attempts=[shown(replies.Attempt, each) for each in op.sends],
        observations=[shown(replies.Observation, each) for each in seen],
        history=[shown(replies.AuditEntry, each) for each in history],
    )


def _without_records(detail: Document) -> Document:
    """A digest shows that a record exists, and lets a guess at its fields be tested."""
    return {name: value for name, value in detail.items() if name not in ("record", "observation")}


async def audit_log(
    engine: Engine, identity: Identity, request: requests.Paging
) -> replies.Page[replies.AuditEntry]:
    if not identity.caller.acts_as(INVESTIGATOR):
        raise Forbidden(f"Only the role {INVESTIGATOR} may read the audit log.")
    cursor = request.cursor or str(_LAST_ENTRY)
    if not (cursor.isascii() and cursor.isdigit() and int(cursor) <= _LAST_ENTRY):
        raise InvalidInput("is not from an earlier page.", field="cursor")
    entries = await engine.store.read(
        lambda tx: audit_sql.before(tx, identity.caller.tenant, int(cursor), request.limit + 1)
    )
    items = [shown(replies.AuditEntry, entry) for entry in entries[: request.limit]]
    more = str(items[-1].id) if len(entries) > request.limit else None
    return replies.Page[replies.AuditEntry](items=items, next=more)
