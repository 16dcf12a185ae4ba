"""Runs, their grants, and their memory of what they have read."""

from collections.abc import Sequence
from dataclasses import fields, replace

from sayso.db.base import Row, Tx, dump, load, marks
from sayso.kernel.model.runs import Grant, Run
from sayso.values.documents import key
from sayso.values.provenance import Memory, Message

# For each kind of memory, so that an outsider's text cannot crowd out what is trusted.
MOST_MEMORIES = 2_000
MOST_CHARACTERS = 250_000

_RUN = tuple(field.name for field in fields(Run) if field.name != "messages")
_GRANT = tuple(field.name for field in fields(Grant))
_JSON = ("scope", "delegators", "arguments", "exactly", "at_most")


def _stored(value: Run | Grant, names: Sequence[str]) -> list[object]:
    return [dump(getattr(value, n)) if n in _JSON else getattr(value, n) for n in names]


def _loaded(row: Row, names: Sequence[str]) -> Row:
    return tuple(load(v) if n in _JSON else v for n, v in zip(names, row, strict=True))


def add_run(tx: Tx, run: Run) -> None:
    tx.run(f"INSERT INTO runs ({', '.join(_RUN)}) VALUES ({marks(_RUN)})", *_stored(run, _RUN))


def find(tx: Tx, run_id: str) -> Run | None:
    return next(iter(_runs(tx, "id = ?", run_id)), None)


def get(tx: Tx, run_id: str) -> Run:
    """For an id that the gate itself stored."""
    return _runs(tx, "id = ?", run_id)[0]


def family(tx: Tx, root_id: str) -> list[Run]:
    """Each run comes after its parent."""
    return sorted(_runs(tx, "root_id = ?", root_id), key=lambda run: len(run.delegators))


def with_those_below(tx: Tx, run: Run) -> list[Run]:
    """The run first, and then those that it handed work to, however far down."""
    found = {run.id: run}
    for each in family(tx, run.root_id):
        if each.parent_id in found:
            found[each.id] = each
    return list(found.values())


def _runs(tx: Tx, where: str, value: str) -> list[Run]:
    said = "(SELECT root.messages FROM runs AS root WHERE root.id = runs.root_id)"
    rows = tx.rows(f"SELECT {', '.join(_RUN)}, {said} FROM runs WHERE {where}", value)
    return [replace(Run(*_loaded(row[:-1], _RUN)), messages=_messages(row[-1])) for row in rows]


def _messages(stored: str | None) -> list[Message]:
    return [Message(**each) for each in load(stored) or ()]


def save_messages(tx: Tx, root_id: str, messages: Sequence[Message]) -> None:
    tx.run("UPDATE runs SET messages = ? WHERE id = ?", dump(messages), root_id)


def count_memories(tx: Tx, root_id: str) -> int:
    return int(tx.rows("SELECT COUNT(*) FROM memories WHERE run_id = ?", root_id)[0][0])


def close(tx: Tx, run_id: str) -> None:
    """Its token and its grants end with it."""
    tx.run("UPDATE runs SET closed_at = ? WHERE id = ? AND closed_at IS NULL", tx.now, run_id)
    for table in ("tokens", "grants"):
        revoke = f"UPDATE {table} SET revoked_at = ? WHERE run_id = ? AND revoked_at IS NULL"
        tx.run(revoke, tx.now, run_id)


def add_grant(tx: Tx, grant: Grant, exchanged: str | None) -> bool:
    """False if the signed token that `exchanged` stands for has been exchanged before."""
    insert = (
        f"INSERT INTO grants ({', '.join(_GRANT)}, exchanged) VALUES ({marks(_GRANT)}, ?)"
        " ON CONFLICT (exchanged) DO NOTHING"
    )
    return bool(tx.run(insert, *_stored(grant, _GRANT), exchanged).rowcount)


def grant(tx: Tx, grant_id: str) -> Grant | None:
    return next(iter(_grants(tx, "id = ?", grant_id)), None)


def grants(tx: Tx, run_id: str) -> list[Grant]:
    """Those that expire first come first."""
    return _grants(tx, "run_id = ? ORDER BY expires_at, id", run_id)


def has_grant_on(tx: Tx, run_id: str, operation_id: str) -> bool:
    query = "SELECT 1 FROM grants WHERE run_id = ? AND operation_id = ?"
    return bool(tx.rows(query, run_id, operation_id))


def _grants(tx: Tx, where: str, value: str) -> list[Grant]:
    rows = tx.rows(f"SELECT {', '.join(_GRANT)} FROM grants WHERE {where}", value)
    return [Grant(*_loaded(row, _GRANT)) for row in rows]


def spend_grant(tx: Tx, grant_id: str) -> None:
    tx.run("UPDATE grants SET used = used + 1 WHERE id = ?", grant_id)


def revoke_grant(tx: Tx, grant_id: str) -> None:
    tx.run("UPDATE grants SET revoked_at = ? WHERE id = ? AND revoked_at IS NULL", tx.now, grant_id)


def memories(tx: Tx, root_id: str) -> list[Memory]:
    query = (
        "SELECT kind, value, tool, field, operation_id FROM memories WHERE run_id = ? ORDER BY id"
    )
    return [Memory(*row) for row in tx.rows(query, root_id)]


def remember(tx: Tx, root_id: str, new: Sequence[Memory]) -> None:
    """The first sighting of a value is kept. What does not fit leaves only a mark."""
    rows = tx.rows(
        "SELECT kind, fingerprint, LENGTH(value) FROM memories WHERE run_id = ?", root_id
    )
    known = {row[1] for row in rows}
    used = {memory.kind: [0, 0] for memory in new}
    for kind, _, length in rows:
        if kind in used:
            used[kind] = [used[kind][0] + 1, used[kind][1] + length]
    for memory in new:
        count, characters = used[memory.kind]
        if _fingerprint(memory) in known:
            continue
        if count < MOST_MEMORIES and characters + len(memory.value) <= MOST_CHARACTERS:
            used[memory.kind] = [count + 1, characters + len(memory.value)]
            _add(tx, root_id, memory, known)
        else:
            _add(tx, root_id, Memory("overflow", memory.kind, "", "", memory.operation), known)


def _add(tx: Tx, root_id: str, memory: Memory, known: set[str]) -> None:
    if (fingerprint := _fingerprint(memory)) not in known:
        known.add(fingerprint)
        tx.run(
            "INSERT INTO memories (run_id, fingerprint, kind, value, tool, field, operation_id)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(root_id, fingerprint, memory.kind, memory.value, memory.tool, memory.field),
            memory.operation,
        )


def _fingerprint(memory: Memory) -> str:
    purpose = (memory.tool, memory.field) if memory.kind == "approved" else None
    return key(memory.kind, memory.value, purpose)
