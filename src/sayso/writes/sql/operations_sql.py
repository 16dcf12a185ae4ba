"""Save operations and look them up. One row holds all that a write needs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from sayso.approvals import queue_sql
from sayso.controls import pauses_sql
from sayso.db.base import Row, Tx, dump, load, marks
from sayso.db.clock import LONGEST_STEP_SECONDS
from sayso.kernel.duplicates import Twin
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import FOREVER, Intent, Neighbour, Operation, is_in_doubt
from sayso.kernel.model.principals import Identity
from sayso.kernel.model.proposals import Proposal
from sayso.values.reasons import Reason
from sayso.writes.sql import columns_sql
from sayso.writes.sql.columns_sql import Columns

_MOST_TWINS = 200  # with more than this the newest are open, and the call waits in any case
_RECENT_ENTRIES = 1_000  # of the log, among which are the writes that ended during a reading
_MOST_ENTRIES_SEARCHED = 100_000  # for a later write. Beyond that, the gate assumes one.
_MADE = "'running', 'found_sent', 'refused'"  # events of the log. The last is for a takeover.
_ENDED = "'succeeded', 'unverified', 'resolved'"

_TWINS = (
    "SELECT id, state, standing, created_at, changed_at, claimed_at, superseded_by,"
    " call_key, intent_call, effect_key, intent_effect, caller, initiator, reason, plan_id"
    " FROM operations"
    " WHERE {} AND is_write = 1 AND standing IS NOT NULL AND id <> ?"
    f" ORDER BY created_at DESC LIMIT {_MOST_TWINS}"
)
_SELECT = f"SELECT {', '.join(columns_sql.LOADED)}, {pauses_sql.MAY_BE_PAUSED} FROM operations"


def insert(tx: Tx, op: Operation) -> None:
    row = columns_sql.fixed(op) | columns_sql.proposed(op.proposal) | columns_sql.changing(op)
    given = _without_nulls(row)
    tx.run(_insert(tuple(given)), *given.values())
    queue_sql.keep_up(tx, op)


def update(tx: Tx, op: Operation) -> None:
    """Save all that can change, but for the proposal. Call it on a current copy, under its lock."""
    change(tx, op, columns_sql.changing(op))
    queue_sql.keep_up(tx, op)


def update_sends(tx: Tx, op: Operation) -> None:
    """Save its attempts alone, and so leave its lease to the node that is sending it."""
    change(tx, op, {"sends": dump(op.sends or None)})


def replace_proposal(tx: Tx, op: Operation, proposal: Proposal) -> None:
    """For an operation that is stored. The proposal that it had is kept for its receipt."""
    tx.run(
        "INSERT INTO replaced_proposals (operation_id, number, digest, body, snapshot)"
        " SELECT id, proposal_number, body_digest, body, snapshot FROM operations WHERE id = ?",
        op.id,
    )
    op.proposal, op.digest = proposal, proposal.digest
    change(tx, op, columns_sql.proposed(proposal))


def change(tx: Tx, op: Operation, columns: Columns) -> None:
    """Set these columns of its row, as one more revision."""
    given = _without_nulls(columns)
    tx.run(_update(tuple(columns), tuple(given)), *given.values(), op.id)
    op.revision += 1


def is_as_claimed(tx: Tx, op: Operation) -> bool:
    """A failover can lose the claim, and then another change can take the same revision."""
    query = "SELECT 1 FROM operations WHERE id = ? AND revision = ? AND lease_until IS NOT NULL"
    return tx.row(f"{query} AND claimed_at = ?", op.id, op.revision, op.claimed_at) is not None


def _without_nulls(columns: Columns) -> Columns:
    """Half of a row is NULL, and `sqlite3` binds None much more slowly than text."""
    return {name: value for name, value in columns.items() if value is not None}


@cache
def _insert(names: tuple[str, ...]) -> str:
    return f"INSERT INTO operations ({', '.join(names)}) VALUES ({marks(names)})"


@cache
def _update(names: tuple[str, ...], given: tuple[str, ...]) -> str:
    settings = "".join(f"{name} = {'?' if name in given else 'NULL'}, " for name in names)
    return f"UPDATE operations SET {settings}revision = revision + 1 WHERE id = ?"


def select(tx: Tx, where: str, *values: object) -> list[Operation]:
    return _loaded(tx, tx.rows(f"{_SELECT} WHERE {where}", *values))


def _loaded(tx: Tx, rows: list[Row]) -> list[Operation]:
    found = [columns_sql.operation(row[:-1]) for row in rows]
    if paused := [op for op, row in zip(found, rows, strict=True) if row[-1]]:
        pauses_sql.add_to(tx, paused)
    return found


def find(tx: Tx, operation_id: str) -> Operation | None:
    return next(iter(select(tx, "id = ?", operation_id)), None)


def get(tx: Tx, operation_id: str) -> Operation:
    """For an id that the gate itself stored. Operations are never deleted."""
    return select(tx, "id = ?", operation_id)[0]


def current(tx: Tx, as_read: Operation) -> Operation:
    """As it is stored now. An unchanged proposal need not be hashed and parsed again."""
    op = get(tx, as_read.id)
    if op.proposal == as_read.proposal:
        op.proposal = as_read.proposal
    return op


def get_lightly(tx: Tx, operation_id: str, most_bytes: int) -> Operation:
    """Without its record, and with an empty body in place of a longer one. Never save it."""
    lighter = {"body": "CASE WHEN length(body) <= ? THEN body ELSE ? END", "snapshot": "NULL"}
    columns = ", ".join(lighter.get(name, name) for name in columns_sql.LOADED)
    query = f"SELECT {columns}, {pauses_sql.MAY_BE_PAUSED} FROM operations WHERE id = ?"
    return _loaded(tx, tx.rows(query, most_bytes, b"", operation_id))[0]


def many(tx: Tx, ids: Sequence[str]) -> list[Operation]:
    """In any order."""
    return select(tx, f"id IN ({marks(ids)})", *ids) if ids else []


def by_client_key(tx: Tx, op: Operation) -> Operation | None:
    where = "tenant = ? AND caller = ? AND initiator = ? AND client_key = ?"
    return next(iter(select(tx, where, op.tenant, op.caller, op.initiator, op.client_key)), None)


def page(
    tx: Tx,
    tenant: str,
    *,
    states: Sequence[State],
    tool: str | None,
    made_by: Identity | None,
    before: str | None,
    size: int,
) -> list[Operation]:
    """Newest first: ids begin with the time."""
    tests: dict[str, object] = {"tenant = ?": tenant, "tool = ?": tool, "id < ?": before}
    if made_by:
        tests |= {"caller = ?": made_by.caller.name, "initiator = ?": made_by.initiator}
        tests["run_id = ?"] = made_by.run and made_by.run.id
    given = {test: value for test, value in tests.items() if value is not None}
    where = " AND ".join([*given, *[f"state IN ({marks(states)})"] * bool(states)])
    values = (*given.values(), *(state.value for state in states), size)
    return select(tx, f"{where} ORDER BY id DESC LIMIT ?", *values)


def in_state(tx: Tx, state: State) -> list[Operation]:
    return select(tx, "state = ?", state.value)


def unsent_by_tool(tx: Tx) -> list[Row]:
    unsent = "state IN ('pending', 'held', 'ready')"
    return tx.rows(f"SELECT tool, COUNT(*) FROM operations WHERE {unsent} GROUP BY tool")


def states(tx: Tx, ids: Sequence[str]) -> dict[str, State]:
    rows = tx.rows(f"SELECT id, state FROM operations WHERE id IN ({marks(ids)})", *ids)
    return {operation_id: State(state) for operation_id, state in rows}


def twins(tx: Tx, op: Operation) -> list[Twin]:
    """Newest first. The exact key finds a twin after a new declaration has moved its intent."""
    it = op.intent or Intent(op.call_key, op.effect_key, "", "", "")
    # Of two calls that differ only in optional ids, one that gives none could mean the other.
    is_near = "intent_core = ? AND (intent_near = ? OR intent_near = intent_core OR ? = 1)"
    rows = tx.rows(
        f"SELECT * FROM ({_TWINS.format('effect_key = ?')}) AS same"
        f" UNION SELECT * FROM ({_TWINS.format(is_near)}) AS near ORDER BY created_at DESC",
        *(op.effect_key, op.id, it.core, it.near, int(it.near == it.core), op.id),
    )
    # The steps of one plan were compared when it was proposed, and are decided together.
    found = [_twin(op, it, row[:-1]) for row in rows if not op.step or row[-1] != op.step.plan]
    return found + _edits(tx, op, found)


def _edits(tx: Tx, op: Operation, twins: Sequence[Twin]) -> list[Twin]:
    """What people have edited it, or these, into. With another amount it is still that payment."""
    known, found = {op.id, *(twin.id for twin in twins)}, []
    for name in (op.superseded_by, *(twin.superseded_by for twin in twins)):
        while name and name not in known and (edit := find(tx, name)):
            known.add(name)
            name = edit.superseded_by
            is_in_its_plan = op.step and edit.step and op.step.plan == edit.step.plan
            if edit.standing in ("open", "applied", "lapsed") and not is_in_its_plan:
                times = (edit.created_at, edit.changed_at, edit.claimed_at)
                twin = Twin(edit.id, False, False, edit.state, edit.standing, *times, None)
                found.append(replace(twin, is_edit=True))
    return found


def _twin(op: Operation, intent: Intent, row: Row) -> Twin:
    name, state, standing, created_at, changed_at, claimed_at, superseded_by, *keys = row
    call_key, intent_call, effect_key, intent_effect, caller, initiator, why = keys
    # What a reviewer told one agent is not for another, which may not see that operation.
    may_hear = standing == "rejected" and (caller, initiator) == (op.caller, op.initiator)
    return Twin(
        name,
        is_same_call=call_key == op.call_key or intent_call == intent.call,
        is_same_effect=effect_key == op.effect_key or intent_effect == intent.effect,
        state=State(state),
        standing=standing,
        created_at=created_at,
        changed_at=changed_at,
        claimed_at=claimed_at,
        superseded_by=superseded_by,
        rejection=load(why)["message"] if may_hear and why else None,
    )


def _could_concern(op: Operation, tools: Sequence[str] = ()) -> tuple[str, list[str]]:
    """A test for writes that could concern its record, and the test's values.

    They name one of its ids. Or they are writes of `tools`, and either they or it name none.
    """
    values = [f"%{each}%" for each in (op.intent.names if op.intent else "").split()]
    tests = ["intent_names LIKE ?"] * len(values)
    if tools:
        nameless = "COALESCE(intent_names, '') = '' AND " if values else ""
        tests.append(f"{nameless}tool IN ({marks(tools)})")
    return " OR ".join(tests), [*values, *tools]


def under_way(tx: Tx, op: Operation, tools: Sequence[str], since: float) -> list[Neighbour]:
    """Writes of these tools that name one of its ids, and had not been confirmed by `since`."""
    concerns_it, names = _could_concern(op)
    if not (names and tools):
        return []
    rows = tx.rows(
        "SELECT id, state, holds_target_until FROM operations WHERE id IN ("
        " SELECT id FROM operations WHERE state IN ('running', 'unknown', 'mismatch')"
        " UNION SELECT operation_id FROM"
        f" (SELECT operation_id FROM audit ORDER BY id DESC LIMIT {_RECENT_ENTRIES}) AS recent)"
        f" AND holds_target_until >= ? AND id <> ? AND tenant = ? AND tool IN ({marks(tools)})"
        f" AND ({concerns_it})",
        *(since, op.id, op.tenant, *tools, *names),
    )
    # None counts as in doubt: nothing would wake a write that was held for another subject.
    return [Neighbour(name, State(state), until == FOREVER, False) for name, state, until in rows]


def was_followed(tx: Tx, op: Operation, tools: Sequence[str], neighbours: Sequence[str]) -> bool:
    """Whether a write of these tools that could concern its record may land after it, or did.

    That is one which was proposed later, and also an earlier one that was slow to arrive. A write
    that names no record could concern any, if its tool is among the `neighbours`.
    """
    ((since, made_at, latest),) = tx.rows(
        f"SELECT MIN(id), MIN(CASE WHEN event IN ({_MADE}) THEN id END),"
        " (SELECT MAX(id) FROM audit) FROM audit WHERE operation_id = ?",
        op.id,
    )
    if since is None or latest - since > _MOST_ENTRIES_SEARCHED:
        return True
    has_names = op.intent and op.intent.names
    concerns_it, names = _could_concern(op, neighbours if has_names else neighbours or tools)
    is_rival = (
        f"o.tenant = ? AND o.id <> ? AND o.effect_key <> ? AND o.tool IN ({marks(tools)})"
        f" AND o.standing IN ('open', 'applied') AND ({concerns_it})"
    )
    rival = (op.tenant, op.id, op.effect_key, *tools, *names)
    unsettled = "SELECT 1 FROM operations o WHERE o.state IN ('running', 'unknown', 'mismatch')"
    if made_at and tx.row(f"{unsettled} AND {is_rival} LIMIT 1", *rival):
        return True
    query = (
        "SELECT 1 FROM audit a CROSS JOIN operations o"  # which makes SQLite begin with the log
        f" WHERE a.id > ? AND o.id = a.operation_id AND {is_rival}"
        " AND (a.event = 'proposed' AND o.state IN ('pending', 'held', 'ready')"
        f" OR a.event IN ({_MADE}, {_ENDED}) AND a.id > ?) LIMIT 1"
    )
    return tx.row(query, since, *rival, made_at or latest) is not None


def without_intent(tx: Tx, after: tuple[float, str], most: int) -> list[Operation]:
    """Oldest first, after this time and id."""
    where = "is_write = 1 AND intent_core IS NULL AND created_at >= ? AND (created_at, id) > (?, ?)"
    return select(tx, f"{where} ORDER BY created_at, id LIMIT ?", after[0], *after, most)


def set_intent(tx: Tx, op: Operation) -> None:
    assert op.intent
    change(tx, op, columns_sql.intended(op))
    # Two spellings of one target may both be running, and only one write can hold a subject.
    tx.run(
        "UPDATE operations SET subject = ? WHERE id = ? AND NOT (state = 'running' AND EXISTS"
        " (SELECT 1 FROM operations WHERE subject = ? AND state = 'running' AND is_write = 1))",
        *(op.subject, op.id, op.subject),
    )


def neighbours(tx: Tx, op: Operation, since: float) -> list[Neighbour]:
    rows = tx.rows(
        "SELECT id, state, holds_target_until, reason FROM operations"
        " WHERE subject = ? AND holds_target_until >= ? AND id <> ?",
        *(op.subject, since, op.id),
    )
    return [
        Neighbour(
            name, State(state), until == FOREVER, is_in_doubt(State(state), load(why, Reason))
        )
        for name, state, until, why in rows
        # One that ended under a wrong date would otherwise be waited for until that date.
        if not tx.now + LONGEST_STEP_SECONDS < until < FOREVER
    ]
