"""Find writes that the source has, although the gate's records say that they were never made.

A database can be put back to an earlier state without anyone telling the gate. So a write that was
stored before this node began to use the database is looked for in the source before it is sent, and
before anyone is invited to make it. One that is found proves that the gate has forgotten things,
and begins a reconciliation.
"""

import asyncio
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from sayso.audit import audit_sql
from sayso.controls import halts_sql
from sayso.db.base import Tx
from sayso.identity import principals_sql
from sayso.kernel import evidence
from sayso.kernel.checks import asking, concerns
from sayso.kernel.checks.policy import Question
from sayso.kernel.evidence import Comparison
from sayso.kernel.judge import USUAL_LAG_SECONDS, Look
from sayso.kernel.lifecycle import UNSENT, State
from sayso.kernel.model.operations import FOREVER, Operation, Send
from sayso.kernel.timing import SOURCE_RETRY_SECONDS, backoff
from sayso.node.runtime import Engine, Past, log, new_id
from sayso.outbox import notices
from sayso.restore import restores_sql
from sayso.restore.doubts import may_be_made
from sayso.values.documents import Document
from sayso.values.reasons import reason
from sayso.writes import claim, confirm, facts, readback, tool_code, waiting
from sayso.writes.moves import move
from sayso.writes.sql import (
    operations_sql,
    reservations_sql,
    schedule_sql,
)

_LOOKING_SECONDS = 86_400  # for a write that has ended. Until then retention keeps it.
_LONGEST_PAUSE_SECONDS = 300
_PATIENCE_SECONDS = 60  # how long an approved write waits for the look before it is held
_BRIEF_SECONDS = 3.0  # how long a person waits for it


class Search(NamedTuple):
    shown: Comparison
    reader: str = ""  # empty if nobody could look
    has_lookalike: bool = False  # the source has the same change, but not under this operation's id

    @property
    def is_found(self) -> bool:
        return self.shown.verdict not in ("absent", "unreadable")


def note_server(tx: Tx, engine: Engine) -> None:
    """At start-up, and after a failover, nothing that is stored can be taken to be up to date."""
    server = restores_sql.server(tx)
    if server != engine.past.server:
        # This machine's clock may be behind the one that dated the entries.
        engine.past = Past(server, max(tx.now, restores_sql.last_entry_at(tx)))


async def advance(engine: Engine, op: Operation, now: float) -> Operation | None:
    """As `waiting.advance`, but it first looks for a write that the gate may have forgotten."""
    seen = await _search_if_old(engine, op)
    if seen is None:
        return await waiting.advance(engine, op, now)
    is_unread = seen.shown.verdict == "unreadable"
    # A restart is no cause for suspicion, so one good reading since then is enough.
    is_unsure = is_unread and (concerns.is_restored(op) or op.id not in engine.past.cleared)
    if seen.is_found:
        await _count_as_sent(engine, op, seen)
    elif _is_too_soon(engine, op, now, is_unsure):
        await engine.change(op, partial(_look_again, engine, 1.0))
    elif is_unsure:
        cause = f"it may have been made already, and the check for it failed: {seen.shown.detail}"
        await waiting.advance(engine, op, now, failure=cause)
        pause = max(backoff(now - engine.past.until, _LONGEST_PAUSE_SECONDS), SOURCE_RETRY_SECONDS)
        await engine.change(op, partial(_look_again, engine, pause))
    else:
        # Where the source keeps no operation id, only a person can tell whose change that is.
        source = engine.tools[op.tool].readback
        may_be_its_own = seen.has_lookalike and bool(source and source.reads_before)
        return await waiting.advance(engine, op, now, already_there=may_be_its_own)
    return None


def _is_too_soon(engine: Engine, op: Operation, now: float, is_unsure: bool) -> bool:
    """Whether to wait a little: for a source that lags, or for one that is starting up too."""
    tool = engine.tools[op.tool]
    source = tool.readback
    if op.state is State.PENDING or concerns.is_restored(op) or not source:
        return False
    lag = source.lag_seconds or (USUAL_LAG_SECONDS if tool.irreversible else 0.0)
    if now < engine.past.until + min(lag, _PATIENCE_SECONDS):
        return True
    # A hold can cost it its approval, because staff may make a held change by hand.
    waited = now - max(op.changed_at, engine.past.until)
    return is_unsure and op.state is State.READY and waited < _PATIENCE_SECONDS


def _look_again(engine: Engine, seconds: float, tx: Tx, op: Operation) -> None:
    if op.state in UNSENT:
        schedule_sql.set_due(tx, op.id, min(tx.now + seconds, op.due_at or FOREVER))
        engine.announce_work(tx)


def keep_looking(tx: Tx, engine: Engine, op: Operation) -> None:
    """A vote resets when the gate next looks at it. If it is yet to be searched for, look now."""
    if op.state in (State.PENDING, State.HELD) and may_be_made(engine, op):
        schedule_sql.set_due(tx, op.id, tx.now)
        engine.announce_work(tx)


async def look_before_stop(engine: Engine, op: Operation) -> None:
    """Before a person ends it. If the source is slow, the stop goes ahead and the look follows."""
    await engine.store.read_briefly(lambda tx: note_server(tx, engine))
    seen = None
    with suppress(TimeoutError):
        async with asyncio.timeout(_BRIEF_SECONDS):
            seen = await _search_if_old(engine, op) if op.state in UNSENT else None
    if seen and seen.is_found:
        await _count_as_sent(engine, op, seen)


async def look_after_stop(engine: Engine, op: Operation) -> None:
    """For one that was refused in doubt, or that a person found not applied. It may yet turn up."""
    seen = await _search(engine, op)
    # A person who records a finding has weighed whatever else the source shows.
    verdict = seen.shown.verdict
    if verdict in ("present", "pending") or (verdict == "differs" and op.state is State.REFUSED):
        await _count_as_sent(engine, op, seen)
        return

    def record(tx: Tx, current: Operation) -> None:
        if current.state is not op.state or current.due_at is None:
            return
        age, current.due_at = tx.now - current.changed_at, None
        if seen.is_found:
            confirm.observe(tx, current, seen.shown, seen.reader)
        if age < _LOOKING_SECONDS:
            is_read = seen.reader and verdict != "unreadable"
            pause = max(age, 1.0) if is_read else backoff(age, _LONGEST_PAUSE_SECONDS)
            current.due_at = tx.now + pause
            engine.announce_work(tx)
        operations_sql.update(tx, current)

    await engine.change(op, record)


async def _search_if_old(engine: Engine, op: Operation) -> Search | None:
    """None if there is no cause to look, or no way to. Call `note_server` first."""
    tool = engine.tools.get(op.tool)
    if not (tool and tool.readback and op.content):
        return None
    if waiting.misfit(tool, op):  # the new build will refuse it, and cannot read it back either
        engine.past.cleared.add(op.id)
        return None
    # `sayso restore --in-place` can also mark a database under a running node.
    if op.created_at > engine.past.until and not (
        concerns.is_restored(op)
        and await engine.store.read(lambda tx: restores_sql.was_in_a_backup(tx, op))
    ):
        return None
    past, seen = engine.past, await _search(engine, op)
    if seen.has_lookalike:
        past.cleared.discard(op.id)
    elif seen.reader and seen.shown.verdict == "absent":
        past.cleared.add(op.id)
    return seen


async def _search(engine: Engine, op: Operation) -> Search:
    tool, content = engine.tools.get(op.tool), op.content
    reader = await engine.store.read(lambda tx: reader_of(tx, engine, op))
    if not (tool and tool.readback and content and reader):
        return Search(Comparison("absent"))
    try:
        shown = await readback.effects(engine, tool, content, reader, of_all=True)
        expected = readback.expected(tool, content)
        compared = evidence.compare(shown, op.id, expected, None)
        if compared.effects:
            # Some readbacks put the id that they are asked about on whatever they find.
            made_up = content._replace(operation=new_id("op"))
            echoed = await readback.effects(engine, tool, made_up, reader)
            if any(each.operation_id for each in echoed):
                compared = Comparison("absent")
        is_alike = any(each.status != "failed" and not expected.differences(each) for each in shown)
    except tool_code.FAULTS as error:
        return Search(Comparison("unreadable", tool_code.describe(error)), reader)
    return Search(compared, reader, is_alike and not tool.readback.is_state)


def reader_of(tx: Tx, engine: Engine, op: Operation) -> str | None:
    """On whose authority a write that has no attempt is looked for."""
    tool, caller = engine.tools.get(op.tool), principals_sql.principal(tx, op.tenant, op.caller)
    if not (tool and tool.readback and op.content and caller):
        return None
    question = Question(op.content, op.proposal.snapshot, op.origins, time=tx.now)
    rules, verifier = engine.policy.tools[op.tool], facts.verifier_of(tx, engine, op)
    return asking.reader_of(engine.traits[op.tool], rules, question, caller, verifier)


async def _count_as_sent(engine: Engine, op: Operation, seen: Search) -> None:
    """The source has it, so give it the attempt that the database lost, and settle that."""

    def record(tx: Tx) -> None:
        current = operations_sql.get(tx, op.id)
        if current.claimed_at is None:
            _stand_in_for_the_claim(tx, engine, current, seen.reader)
        elif not (current.state is State.RESOLVED and current.due_at):
            return  # another node has found it, or has only just sent it
        _reopen(tx, engine, current, seen)

    # Alone, so that no other write is claimed between the discovery and the reconciliation.
    await engine.store.write(record, alone=True)


def _stand_in_for_the_claim(tx: Tx, engine: Engine, op: Operation, reader: str) -> None:
    is_known = restores_sql.was_in_a_backup(tx, op) or concerns.reconciliation(halts_sql.halts(tx))
    if not is_known:
        restores_sql.discover(tx, engine.home, new_id("restore", tx.now), engine.past.until)
        engine.announce_work(tx)
        told = "The other system has %s, which is unsent in the database. %s See: sayso reconcile"
        tx.after_commit.append(lambda: log.error(told, op.id, restores_sql.WENT_BACK))
    op.concern, op.claimed_at = concerns.with_restore(op.concern, tx.now), tx.now
    nobody: Document = {"approvers": [], "rules": [], "grant": None, "forgotten": True}
    op.sends = [Send(1, op.digest, nobody | {"reader": reader}, tx.now)]


def _reopen(tx: Tx, engine: Engine, op: Operation, seen: Search) -> None:
    """Count it against the limits, and settle it as any sent write is, by what was read."""
    if op.state not in UNSENT and op.reason:
        # The reason is about to be replaced, and it may hold what a person said.
        ending = f"It had been closed: {op.reason.message}"
        confirm.observe(tx, op, seen.shown._replace(detail=ending), seen.reader)
    audit_sql.record(tx, op.tenant, seen.reader, "found_sent", op.id, digest=op.digest)
    op.end_redemptions()
    reservations_sql.release(tx, op.id)
    claim.reserve(tx, engine, op)
    op.evidence = None
    if op.state in UNSENT:
        op.state = State.RUNNING  # the move that the gate has forgotten
    why = reason("outcome_unknown", "The other system shows that it was sent.", engine.owner_of(op))
    move(tx, engine, op, State.UNKNOWN, why)
    confirm.settle(tx, op, engine, Look(op.state, op.sends, tx.now, seen.shown))
    notices.note_found(tx, engine, op)
