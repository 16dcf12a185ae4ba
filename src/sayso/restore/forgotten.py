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
from sayso.kernel import duplicates, evidence, searches
from sayso.kernel.checks import asking, concerns
from sayso.kernel.checks.policy import Question
from sayso.kernel.evidence import Comparison
from sayso.kernel.judge import Look
from sayso.kernel.lifecycle import UNSENT, State
from sayso.kernel.model.operations import FOREVER, Operation, Send
from sayso.node.runtime import Engine, Past, log, new_id
from sayso.outbox import notices
from sayso.restore import restores_sql
from sayso.restore.doubts import may_be_made
from sayso.values.documents import Document
from sayso.values.reasons import reason
from sayso.writes import claim, confirm, facts, readback, tool_code, waiting
from sayso.writes.moves import move
from sayso.writes.sql import operations_sql, reservations_sql

_BRIEF_SECONDS = 3.0  # how long a person who ends a write waits for the search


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
    since, traits = engine.past.until, engine.traits[op.tool]
    is_unsure = searches.is_unsure(op, seen.shown, op.id in engine.past.cleared)
    if seen.is_found:
        await _count_as_sent(engine, op, seen)
    elif searches.is_too_soon(op, traits, is_unsure, since, now):
        await engine.change(op, partial(_look_again, engine, 1.0))
    elif is_unsure:
        cause = f"it may have been made already, and the check for it failed: {seen.shown.detail}"
        await waiting.advance(engine, op, now, failure=cause)
        await engine.change(op, partial(_look_again, engine, searches.while_unsure(since, now)))
    else:
        # Where the source keeps no operation id, only a person can tell whose change that is.
        may_be_its_own = seen.has_lookalike and traits.reads_before
        return await waiting.advance(engine, op, now, already_there=may_be_its_own)
    return None


def _look_again(engine: Engine, seconds: float, tx: Tx, op: Operation) -> None:
    if op.state in UNSENT:
        engine.wake(tx, op.id, min(tx.now + seconds, op.due_at or FOREVER))


def keep_looking(tx: Tx, engine: Engine, op: Operation) -> None:
    """Counting its votes has cleared its due time, so bring back a search that is still owed."""
    if op.state in (State.PENDING, State.HELD) and may_be_made(engine, op):
        engine.wake(tx, op.id)


async def look_before_stop(engine: Engine, op: Operation) -> None:
    """Before a person ends it. If the source is slow, the stop goes ahead and the look follows."""
    await engine.store.read_briefly(partial(note_server, engine=engine))
    seen = None
    with suppress(TimeoutError):
        async with asyncio.timeout(_BRIEF_SECONDS):
            seen = await _search_if_old(engine, op) if op.state in UNSENT else None
    if seen and seen.is_found:
        await _count_as_sent(engine, op, seen)


async def look_after_stop(engine: Engine, op: Operation) -> None:
    """For one that was refused in doubt, or that a person found not applied. It may yet turn up."""
    seen = await _search(engine, op)
    if searches.has_turned_up(op, seen.shown):
        await _count_as_sent(engine, op, seen)
    else:
        await engine.change(op, partial(_note_search, engine, op.state, seen))


def _note_search(engine: Engine, state: State, seen: Search, tx: Tx, op: Operation) -> None:
    if op.state is not state or op.due_at is None:
        return
    if seen.is_found:
        confirm.observe(tx, op, seen.shown, seen.reader)
    was_read = bool(seen.reader) and seen.shown.verdict != "unreadable"
    pause = searches.after_its_end(tx.now - op.changed_at, was_read)
    op.due_at = None if pause is None else tx.now + pause
    operations_sql.update(tx, op)
    if op.due_at:
        engine.announce_work(tx)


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
        and await engine.store.read(partial(restores_sql.was_in_a_backup, op=op))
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
    reader = await engine.store.read(partial(reader_of, engine=engine, op=op))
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
    # Alone, so that no other write is claimed between the discovery and the reconciliation.
    await engine.store.write(partial(_record_found, engine, op.id, seen), alone=True)


def _record_found(engine: Engine, operation_id: str, seen: Search, tx: Tx) -> None:
    """The source has it, so give it the attempt that the database lost, and settle that."""
    op = operations_sql.get(tx, operation_id)
    if op.claimed_at is None:
        _stand_in_for_the_claim(tx, engine, op, seen.reader)
    elif not (op.state is State.RESOLVED and op.due_at):
        return  # another node has found it, or has only just sent it
    _reopen(tx, engine, op, seen)


def _stand_in_for_the_claim(tx: Tx, engine: Engine, op: Operation, reader: str) -> None:
    is_known = restores_sql.was_in_a_backup(tx, op) or concerns.reconciliation(halts_sql.halts(tx))
    if not is_known:
        restores_sql.discover(tx, engine.home, new_id("restore", tx.now), engine.past.until)
        engine.announce_work(tx)
        told = "The other system has %s, which is unsent in the database. %s See: sayso reconcile"
        tx.after_commit.append(partial(log.error, told, op.id, restores_sql.WENT_BACK))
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
    if op.state is not State.FAILED:
        _question_its_copies(tx, engine, op)


def _question_its_copies(tx: Tx, engine: Engine, found: Operation) -> None:
    """Whoever let one of them go ahead, a rule or a person, took this one for unmade."""
    for twin in operations_sql.twins(tx, found):
        copy = operations_sql.get(tx, twin.id)
        if copy.standing == "open":
            copy.concern = concerns.add(copy.concern, duplicates.turned_up(found, tx.now))
            operations_sql.update(tx, copy)
        if copy.state in UNSENT:
            engine.wake(tx, copy.id)
