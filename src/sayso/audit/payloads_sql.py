"""Everything that callers, people and source systems said: for receipts, and for erasing."""

from collections.abc import Sequence
from dataclasses import replace

from sayso.db.base import Tx, dump, load, marks
from sayso.kernel.lifecycle import SETTLED, State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.steps import Step
from sayso.plans import plans_sql
from sayso.runs import runs_sql
from sayso.values.reasons import ADVICE, CALLER, who
from sayso.writes.sql import observations_sql, operations_sql

ERASED = "The details were erased."

_ALL = 2**31
_SETTLED = [state.value for state in sorted(SETTLED)]


def of_operation(tx: Tx, op: Operation) -> list[bytes]:
    """As stored, so that each has the digest that its audit entry gave it."""
    proposals = tx.rows(
        "SELECT body, snapshot FROM replaced_proposals WHERE operation_id = ?"
        " UNION ALL SELECT body, snapshot FROM operations WHERE id = ?",
        *(op.id, op.id),
    )
    comments = tx.rows("SELECT comment FROM approvals WHERE operation_id = ?", op.id)
    found: list[object] = [each for proposal in proposals for each in proposal]
    found += [dump(send.snapshot) for send in op.sends]
    found += [dump(comment) for (comment,) in comments]
    found += [dump(op.reason and op.reason.message)]
    found += [
        dump({"reader": reader, "verdict": verdict, "detail": detail, "effects": effects})
        for _, reader, verdict, detail, effects in observations_sql.observations(tx, op, _ALL)
    ]
    return [each if isinstance(each, bytes) else str(each).encode() for each in found if each]


def note_old(tx: Tx, before: float, most: int) -> bool:
    """Queue what old audit entries speak of, so that writes need no index for it. True if more."""
    (through,) = tx.rows("SELECT through FROM retention")[0]
    query = "SELECT id, recorded_at, operation_id, event, detail FROM audit WHERE id > ?"
    rows, ids, last = tx.rows(f"{query} ORDER BY id LIMIT ?", through, most), set(), through
    for entry_id, recorded_at, operation_id, event, detail in rows:
        if recorded_at > before:
            break
        last = entry_id
        if event == "run_opened":
            ids.add(load(detail)["run"])
        elif operation_id and event != "erased":
            ids.add(operation_id)
    for each in sorted(ids):
        tx.run("INSERT INTO erasures (id, due_at) VALUES (?, 0) ON CONFLICT (id) DO NOTHING", each)
    if last != through:
        tx.run("UPDATE retention SET through = ?", last)
    return len(rows) == most and last == rows[-1][0]


def due(tx: Tx, most: int) -> list[str]:
    query = "SELECT id FROM erasures WHERE due_at <= ? ORDER BY due_at LIMIT ?"
    return [name for (name,) in tx.rows(query, tx.now, most)]


def put_off(tx: Tx, queued_id: str, until: float | None) -> None:
    if until is None:
        tx.run("DELETE FROM erasures WHERE id = ?", queued_id)
    else:
        tx.run("UPDATE erasures SET due_at = ? WHERE id = ?", until, queued_id)


def erase_operation(tx: Tx, op: Operation) -> None:
    """Names, codes, times, digests and the keys that find duplicates all stay."""
    if why := op.reason:
        # The next step may quote a person or a record, so it goes back to the usual one.
        step = ADVICE[why.code].next_step if why.code in ADVICE else ERASED
        step = step.replace("{Who}", who(why.responsible))
        if op.state is State.RESOLVED and not op.is_made:
            step = ERASED  # the usual one would say that it was found made
        if (why.code, why.responsible) == ("not_permitted", CALLER):
            step = ERASED  # its record was missing, and the usual one is about access
        op.reason = replace(why, message=ERASED, next_step=step, technical=None, for_staff=None)
    op.requirement = op.requirement and replace(op.requirement, message=ERASED)
    op.concern = op.concern and replace(op.concern, message=ERASED)
    op.result, op.evidence, op.origins = None, None, []
    op.sends = [
        replace(send, snapshot=None, baseline=None, refusal=None, item_id=None) for send in op.sends
    ]
    op.observation = op.observation and op.observation._replace(detail="", effects=[])
    if op.step:
        op.step = Step(op.step.plan, op.step.position, op.step.was_gathered)
        plans_sql.erase(tx, op.step.plan, ERASED)
    operations_sql.update(tx, op)
    blanks = {"target": None, "subject": op.effect_key, "body": b"", "snapshot": None}
    operations_sql.change(tx, op, {**blanks, "erased_at": tx.now})
    for change in (
        "DELETE FROM replaced_proposals",
        "UPDATE approvals SET comment = NULL",
        "UPDATE closed_items SET note = NULL",
        "UPDATE observations SET detail = '', effects = '[]'",
        "DELETE FROM messages",  # a channel's error may quote what it was sent
        "DELETE FROM notices",
    ):
        tx.run(f"{change} WHERE operation_id = ?", op.id)


def has_open_work(tx: Tx, run_id: str) -> bool:
    query = f"SELECT 1 FROM operations WHERE run_id = ? AND state NOT IN ({marks(_SETTLED)})"
    return tx.row(f"{query} LIMIT 1", run_id, *_SETTLED) is not None


def erase_runs(tx: Tx, ids: Sequence[str]) -> None:
    for run_id in ids:
        tx.run("UPDATE runs SET request = ? WHERE id = ? AND request IS NOT NULL", ERASED, run_id)
        tx.run("UPDATE runs SET messages = NULL WHERE id = ?", run_id)
        tx.run("DELETE FROM memories WHERE run_id = ?", run_id)
        for grant in runs_sql.grants(tx, run_id):
            fixed = dict.fromkeys([*grant.arguments, *grant.exactly], ERASED)
            update = "UPDATE grants SET arguments = ?, exactly = '{}' WHERE id = ?"
            tx.run(update, dump(fixed), grant.id)
