"""Operations and their proposals."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from sayso.approvals import queue_sql
from sayso.db.base import Row, Tx, dump, load, marks
from sayso.kernel.checks import Neighbour
from sayso.kernel.duplicates import Twin
from sayso.kernel.lifecycle import State
from sayso.kernel.operations import (
    FOREVER,
    Concern,
    Intent,
    Observation,
    Operation,
    Send,
    is_in_doubt,
)
from sayso.kernel.principals import Identity
from sayso.kernel.proposals import Proposal, Snapshot
from sayso.kernel.review import Requirement
from sayso.values.provenance import Origin
from sayso.values.reasons import Reason

Columns = dict[str, object]

_MOST_TWINS = 200  # with more than this the newest are open, and the call waits in any case
_RECENT_ENTRIES = 1_000  # of the log, among which are the writes that ended during a reading
_MOST_ENTRIES_SEARCHED = 100_000  # for a later write. Beyond that, the gate assumes one.

_TWINS = (
    "SELECT id, state, created_at, changed_at, claimed_at, standing, superseded_by,"
    " call_key, intent_call, effect_key, intent_effect FROM operations"
    " WHERE {} AND is_write = 1 AND standing IS NOT NULL AND id <> ?"
    f" ORDER BY created_at DESC LIMIT {_MOST_TWINS}"
)
_INTENT = tuple(f"intent_{name}" for name in Intent._fields)
_COLUMNS = (
    *("id", "tenant", "initiator", "caller", "tool", "is_write", "target", "call_key"),
    *("effect_key", "client_key", "repeat_of", "supersedes", "editors", "created_at", "run_id"),
    *("root_id", "delegators", "token_id", *_INTENT, "proposal_number", "digest", "body"),
    *("snapshot", "state", "standing", "reason", "requirement", "concern", "superseded_by"),
    *("result", "evidence", "changed_at", "expires_at", "due_at", "claimed_at", "lease_until"),
    *("holds_target_until", "origins", "sends", "observation", "erased_at", "revision"),
    "body_digest",
)
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM operations o"


def insert(tx: Tx, op: Operation) -> None:
    row = _fixed(op) | _proposed(op.proposal) | _changing(op)
    tx.run(_insert(tuple(row)), *row.values())
    queue_sql.keep_up(tx, op)


def update(tx: Tx, op: Operation) -> None:
    """Save all that can change, but for the proposal. Call it on a current copy, under its lock."""
    change(tx, op, _changing(op))
    queue_sql.keep_up(tx, op)


def update_sends(tx: Tx, op: Operation) -> None:
    """Save its attempts alone, and so leave its lease to the node that is sending it."""
    change(tx, op, {"sends": dump(op.sends or None)})


def replace_proposal(tx: Tx, op: Operation, proposal: Proposal) -> None:
    """For an operation that is stored. The proposal that it had is kept for its receipt."""
    tx.run(
        "INSERT INTO proposals (operation_id, number, digest, body, snapshot)"
        " SELECT id, proposal_number, body_digest, body, snapshot FROM operations WHERE id = ?",
        op.id,
    )
    op.proposal, op.digest = proposal, proposal.digest
    change(tx, op, _proposed(proposal))


def change(tx: Tx, op: Operation, columns: Columns) -> None:
    """Set these columns of its row, as one more revision."""
    tx.run(_update(tuple(columns)), *columns.values(), op.id)
    op.revision += 1


def revision(tx: Tx, operation_id: str) -> int:
    """-1 if there is no such row, as after a failover that lost it."""
    row = tx.row("SELECT revision FROM operations WHERE id = ?", operation_id)
    return int(row[0]) if row else -1


@cache
def _insert(names: tuple[str, ...]) -> str:
    return f"INSERT INTO operations ({', '.join(names)}) VALUES ({marks(names)})"


@cache
def _update(names: tuple[str, ...]) -> str:
    settings = "".join(f"{name} = ?, " for name in names)
    return f"UPDATE operations SET {settings}revision = revision + 1 WHERE id = ?"


def _fixed(op: Operation) -> Columns:
    return {
        "id": op.id,
        "tenant": op.tenant,
        "initiator": op.initiator,
        "caller": op.caller,
        "tool": op.tool,
        "is_write": int(op.is_write),
        "target": op.target,
        "subject": op.subject,
        "call_key": op.call_key,
        "effect_key": op.effect_key,
        "client_key": op.client_key,
        "repeat_of": op.repeat_of,
        "supersedes": op.supersedes,
        "editors": dump(op.editors or None),
        "created_at": op.created_at,
        "run_id": op.run_id,
        "root_id": op.root_id,
        "delegators": dump(op.delegators or None),
        "token_id": op.token_id,
        **dict(zip(_INTENT, op.intent or (), strict=False)),
    }


def _proposed(proposal: Proposal) -> Columns:
    return {
        "proposal_number": proposal.number,
        "digest": proposal.digest,
        "body_digest": proposal.digest,
        "body": proposal.body,
        "snapshot": dump(proposal.snapshot),
    }


def _changing(op: Operation) -> Columns:
    return {
        "state": op.state.value,
        "standing": op.standing,
        "reason": dump(op.reason),
        "requirement": dump(op.requirement),
        "concern": dump(op.concern),
        "origins": dump(op.origins or None),
        "superseded_by": op.superseded_by,
        "result": dump(op.result),
        "evidence": dump(op.evidence),
        "sends": dump(op.sends or None),
        "observation": dump(op.observation),
        "changed_at": op.changed_at,
        "expires_at": op.expires_at,
        "due_at": op.due_at,
        "claimed_at": op.claimed_at,
        "lease_until": op.lease_until,
        "holds_target_until": op.holds_target_until,
    }


def _operation(row: Row) -> Operation:
    named = dict(zip(_COLUMNS, row, strict=True))
    intent = [named.pop(name) for name in _INTENT]
    number, body, snapshot = named.pop("proposal_number"), named.pop("body"), named.pop("snapshot")
    body = body.encode() if isinstance(body, str) else bytes(body)
    seen = load(named["observation"])
    named |= {
        "proposal": Proposal(number, named.pop("body_digest"), body, load(snapshot, Snapshot)),
        "intent": Intent._make(intent) if intent[0] else None,
        "is_write": bool(named["is_write"]),
        "state": State(named["state"]),
        "editors": load(named["editors"]) or [],
        "delegators": load(named["delegators"]) or [],
        "origins": [Origin(**each) for each in load(named["origins"]) or ()],
        "reason": load(named["reason"], Reason),
        "requirement": load(named["requirement"], Requirement),
        "concern": load(named["concern"], Concern),
        "result": load(named["result"]),
        "evidence": load(named["evidence"]),
        "sends": [_send(each) for each in load(named["sends"]) or ()],
        "observation": seen and Observation._make(seen),
    }
    return Operation(**named)


def _send(fields: dict[str, Any]) -> Send:
    send = Send(**fields)
    send.snapshot = fields["snapshot"] and Snapshot(**fields["snapshot"])
    send.refusal = fields["refusal"] and Reason(**fields["refusal"])
    return send


def find(tx: Tx, operation_id: str) -> Operation | None:
    row = tx.row(f"{_SELECT} WHERE o.id = ?", operation_id)
    return _operation(row) if row else None


def get(tx: Tx, operation_id: str) -> Operation:
    """For an id that the gate itself stored. Operations are never deleted."""
    return _operation(tx.rows(f"{_SELECT} WHERE o.id = ?", operation_id)[0])


def many(tx: Tx, ids: Sequence[str]) -> list[Operation]:
    """In any order."""
    rows = tx.rows(f"{_SELECT} WHERE o.id IN ({marks(ids)})", *ids) if ids else []
    return [_operation(row) for row in rows]


def by_client_key(tx: Tx, op: Operation) -> Operation | None:
    row = tx.row(
        f"{_SELECT} WHERE o.tenant = ? AND o.caller = ? AND o.initiator = ? AND o.client_key = ?",
        *(op.tenant, op.caller, op.initiator, op.client_key),
    )
    return _operation(row) if row else None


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
    tests: dict[str, object] = {"o.tenant = ?": tenant, "o.tool = ?": tool, "o.id < ?": before}
    if made_by:
        tests |= {"o.caller = ?": made_by.caller.name, "o.initiator = ?": made_by.initiator}
        tests["o.run_id = ?"] = made_by.run and made_by.run.id
    given = {test: value for test, value in tests.items() if value is not None}
    where = " AND ".join([*given, *[f"o.state IN ({marks(states)})"] * bool(states)])
    values = (*given.values(), *(state.value for state in states), size)
    return [
        _operation(row)
        for row in tx.rows(f"{_SELECT} WHERE {where} ORDER BY o.id DESC LIMIT ?", *values)
    ]


def in_state(tx: Tx, state: State) -> list[Operation]:
    return [_operation(row) for row in tx.rows(f"{_SELECT} WHERE o.state = ?", state.value)]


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
        f" UNION SELECT * FROM ({_TWINS.format(is_near)}) AS near ORDER BY 3 DESC",
        *(op.effect_key, op.id, it.core, it.near, int(it.near == it.core), op.id),
    )
    return [
        Twin(
            name,
            is_same_call=call_key == op.call_key or call == it.call,
            is_same_effect=effect_key == op.effect_key or effect == it.effect,
            state=State(state),
            standing=standing,
            created_at=created_at,
            changed_at=changed_at,
            claimed_at=claimed_at,
            superseded_by=superseded_by,
        )
        for (
            name,
            state,
            created_at,
            changed_at,
            claimed_at,
            standing,
            superseded_by,
            call_key,
            call,
            effect_key,
            effect,
        ) in rows
    ]


def under_way(tx: Tx, op: Operation, tools: Sequence[str], since: float) -> list[Neighbour]:
    """Writes of these tools that name one of its ids, and had not been confirmed by `since`."""
    names = [f"%{each}%" for each in (op.intent.names if op.intent else "").split()]
    if not (names and tools):
        return []
    rows = tx.rows(
        "SELECT id, state, holds_target_until FROM operations WHERE id IN ("
        " SELECT id FROM operations WHERE state IN ('running', 'unknown', 'mismatch')"
        " UNION SELECT operation_id FROM"
        f" (SELECT operation_id FROM audit ORDER BY id DESC LIMIT {_RECENT_ENTRIES}) AS recent)"
        f" AND holds_target_until >= ? AND id <> ? AND tenant = ? AND tool IN ({marks(tools)})"
        f" AND ({' OR '.join(['intent_names LIKE ?'] * len(names))})",
        *(since, op.id, op.tenant, *tools, *names),
    )
    # None counts as in doubt: nothing would wake a write that was held for another subject.
    return [Neighbour(name, State(state), until == FOREVER, False) for name, state, until in rows]


def was_followed(tx: Tx, op: Operation, tools: Sequence[str], neighbours: Sequence[str]) -> bool:
    """Whether one of these tools has a later write, made or not, that could concern its record.

    A write that names no record could concern any, if its tool is among the `neighbours`.
    """
    made = "event IN ('running', 'found_sent', 'refused')"  # the last, for a write taken over
    ((since, made_at, latest),) = tx.rows(
        f"SELECT MIN(id), MIN(CASE WHEN {made} THEN id END), (SELECT MAX(id) FROM audit)"
        " FROM audit WHERE operation_id = ?",
        op.id,
    )
    if since is None or latest - since > _MOST_ENTRIES_SEARCHED:
        return True
    is_later = "a.event = 'proposed' AND o.state IN ('pending', 'held', 'ready')"
    if made_at:
        is_later += f" OR {made} AND a.id > ?"
    names = [f"%{each}%" for each in (op.intent.names if op.intent else "").split()]
    tests = ["o.intent_names LIKE ?"] * len(names)
    if neighbours or not names:
        nameless = "COALESCE(o.intent_names, '') = '' AND " if names else ""
        tests.append(f"({nameless}o.tool IN ({marks(neighbours or tools)}))")
        names += neighbours or tools
    query = (
        "SELECT 1 FROM audit a CROSS JOIN operations o"  # which makes SQLite begin with the log
        f" WHERE a.id > ? AND a.tenant = ? AND o.id = a.operation_id AND ({is_later}) AND o.id <> ?"
        f" AND o.standing IN ('open', 'applied') AND o.tool IN ({marks(tools)})"
        f" AND ({' OR '.join(tests)}) AND o.effect_key <> ? LIMIT 1"
    )
    after = [made_at] * is_later.count("?")
    return tx.row(query, since, op.tenant, *after, op.id, *tools, *names, op.effect_key) is not None


def without_intent(tx: Tx, after: tuple[float, str], most: int) -> list[Operation]:
    """Oldest first, after this time and id."""
    query = (
        f"{_SELECT} WHERE o.is_write = 1 AND o.intent_core IS NULL AND o.created_at >= ?"
        " AND (o.created_at, o.id) > (?, ?) ORDER BY o.created_at, o.id LIMIT ?"
    )
    return [_operation(row) for row in tx.rows(query, after[0], *after, most)]


def set_intent(tx: Tx, op: Operation) -> None:
    assert op.intent
    change(tx, op, dict(zip(_INTENT, op.intent, strict=True)))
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
    ]
