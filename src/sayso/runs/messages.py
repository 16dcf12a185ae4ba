"""Whoever opened a run adds the initiator's later words to it."""

from dataclasses import replace
from functools import partial

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import credentials, token_uses_sql
from sayso.kernel.model.principals import Identity
from sayso.kernel.model.runs import Run
from sayso.node.runtime import Engine
from sayso.queries.views import shown
from sayso.runs import opening, runs_sql
from sayso.values.errors import Conflict, Forbidden
from sayso.values.provenance import Message
from sayso.wire import replies, requests

MOST_MESSAGES = 200
MOST_CHARACTERS = 100_000


async def add(engine: Engine, identity: Identity, request: requests.NewMessage) -> replies.Run:
    run = await engine.store.read(partial(_own_run, engine, identity, request.id))
    # Reads are remembered under this lock, so each one comes before the message or after it.
    run = await engine.store.write(partial(_store, engine, identity, request), [run.root_id])
    return shown(replies.Run, run)


def _own_run(engine: Engine, identity: Identity, run_id: str, tx: Tx) -> Run:
    who = credentials.current(tx, identity)
    if who.run or who.caller.kind == "agent":
        raise Forbidden("An agent may not speak for its initiator. Whoever opened the run may.")
    run = opening.visible(tx, engine, who, run_id)
    may_open_runs = who.caller.kind == "person" or opening.is_host(engine, who.caller)
    if who.caller.name != run.opened_by or not may_open_runs:
        raise Forbidden("Only the host or the person who opened a run may add a message to it.")
    if not run.is_open(tx.now):
        raise Conflict("The run has ended.", code="run_ended")
    return run


def _store(engine: Engine, identity: Identity, request: requests.NewMessage, tx: Tx) -> Run:
    run = _own_run(engine, identity, request.id, tx)
    text = request.text.replace("\r\n", "\n")  # as a browser's form sends a new line
    if run.messages and run.messages[-1].text == text:
        return run  # a retry, or an agent that is resumed in the same turn
    messages = [*run.messages, Message(text, tx.now, runs_sql.count_memories(tx, run.root_id))]
    if len(messages) > MOST_MESSAGES or sum(len(it.text) for it in messages) > MOST_CHARACTERS:
        raise Conflict(
            f"A run holds {MOST_MESSAGES} later messages, of {MOST_CHARACTERS:,} characters in"
            " all. Open another run.",
            code="too_many_messages",
        )
    runs_sql.save_messages(tx, run.root_id, messages)
    # If this token turns out to have leaked, its words must not go on vouching.
    token_uses_sql.note(tx, identity.token_id, run.root_id)
    # The log cannot be erased, and the digest of a few words would give them away.
    detail = {"run": run.root_id, "number": len(messages), "characters": len(text)}
    audit_sql.record(tx, run.tenant, identity.caller.name, "run_message_added", **detail)
    return replace(run, messages=messages)
